//! Checks the images and PDFs that enter a history. One that a provider refuses would stay in every later request.

mod image;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sprag_core::Media;

pub use self::image::is_oversized_image;

/// The largest image that is read. What a model is sent is far smaller.
pub const MAX_IMAGE_FILE_BYTES: usize = 32 << 20;
/// The smallest limit among the vendors.
const MAX_PDF_BYTES: usize = 5 << 20;
const PDF: &str = "application/pdf";

/// Why a file cannot be shown to a model. Each message is a clause about "it".
#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    #[error("it is not a PNG, JPEG, GIF or WebP image, or a PDF")]
    UnknownFormat,
    #[error("its base64 is damaged: {0}")]
    Base64(#[from] base64::DecodeError),
    #[error("it is over {} MiB; use a smaller copy", .0 >> 20)]
    TooManyBytes(usize),
    #[error("it has {0}×{1} pixels, which is too many to decode; use a smaller copy")]
    TooManyPixels(u32, u32),
    #[error("the image is cut short; make or fetch it again")]
    Truncated,
    #[error("the image is damaged ({:.200}); make or fetch it again", .0.to_string().trim_end())]
    Damaged(#[from] ::image::ImageError),
}

/// A file in a form that every vendor takes.
#[derive(Debug)]
pub struct CheckedMedia {
    pub media: Media,
    /// What the model must know about how it differs from the file.
    pub note: Option<String>,
}

impl CheckedMedia {
    /// The type is taken from the bytes, whatever the name or the sender says. Blocks.
    pub fn new(name: &str, bytes: Vec<u8>) -> Result<Self, MediaError> {
        let mime = media_type(&bytes).ok_or(MediaError::UnknownFormat)?;
        let limit = if mime == PDF { MAX_PDF_BYTES } else { MAX_IMAGE_FILE_BYTES };
        if bytes.len() > limit {
            return Err(MediaError::TooManyBytes(limit));
        }
        let (bytes, note) = if mime == PDF { (bytes, None) } else { image::fit(bytes)? };
        let mime = media_type(&bytes).unwrap_or(mime).into();
        Ok(Self { media: Media { mime, name: name.into(), base64: BASE64_STANDARD.encode(bytes) }, note })
    }

    /// Blocks.
    pub fn from_base64(name: &str, base64: &str) -> Result<Self, MediaError> {
        Self::new(name, BASE64_STANDARD.decode(base64)?)
    }

    /// What the model is told about it, under the name `subject`.
    pub fn announcement(&self, subject: &str) -> String {
        attached(subject) + &self.note.as_ref().map(|note| format!(" {note}")).unwrap_or_default()
    }
}

/// All that is said about a file that is shown as it is.
pub fn attached(subject: &str) -> String {
    format!("{subject} is attached.")
}

/// The formats that can be shown to a model.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => PDF,
        _ => return None,
    })
}
