//! Makes an image an upright PNG or JPEG of a size that every vendor takes.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bstr::ByteSlice;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, GenericImageView, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};
use parking_lot::Mutex;
use sprag_core::Media;

use super::MediaError;

/// Anthropic's limit once a request holds more than 20 images.
const MAX_SIDE: u32 = 2000;
/// Groq's limit of 4 MB, which counts base64.
const MAX_SENT_BYTES: usize = 3_000_000;
/// A PNG that comes out larger is a photograph, which JPEG suits better.
const MAX_PNG_BYTES: usize = 1 << 20;
/// A small file can claim any size. This allows a photograph of 130 million pixels.
const MAX_DECODED_BYTES: u64 = 384 << 20;
/// Larger images are decoded one at a time, so that many reads at once cannot use up the memory.
const MAX_PARALLEL_BYTES: u64 = 32 << 20;

static DECODING_LARGE: Mutex<()> = Mutex::new(());

/// The bytes to send, and a note if they show less than the file. An image that needs no change keeps its bytes.
pub(super) fn fit(bytes: Vec<u8>) -> Result<(Vec<u8>, Option<String>), MediaError> {
    let format = image::guess_format(&bytes)?;
    if format == ImageFormat::Jpeg && !is_whole_jpeg(&bytes) {
        return Err(MediaError::Truncated);
    }
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    if decoder.total_bytes() > MAX_DECODED_BYTES {
        let (width, height) = decoder.dimensions();
        return Err(MediaError::TooManyPixels(width, height));
    }
    let _alone = (decoder.total_bytes() > MAX_PARALLEL_BYTES).then(|| DECODING_LARGE.lock());
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Only decoding all of it shows that it is whole.
    let image = DynamicImage::from_decoder(decoder)?;
    let (width, height) = image.dimensions();
    // Some servers read no WebP, and others no GIF or no animated one. Not all of them turn an image as its EXIF says.
    let is_portable =
        matches!(format, ImageFormat::Png | ImageFormat::Jpeg) && orientation == Orientation::NoTransforms;
    if is_portable && width.max(height) <= MAX_SIDE && bytes.len() <= MAX_SENT_BYTES {
        return Ok((bytes, None));
    }
    let mut image = scale_down(image);
    image.apply_orientation(orientation);
    let note = (width.max(height) > MAX_SIDE).then(|| {
        let is_turned = (image.width() > image.height()) != (width > height);
        let (width, height) = if is_turned { (height, width) } else { (width, height) };
        let (new_width, new_height) = image.dimensions();
        format!(
            "It was scaled down from {width}×{height} to {new_width}×{new_height} pixels. To see small details, crop a \
             copy and read that."
        )
    });
    Ok((encode(&image, format)?, note))
}

/// Whether a stored image is larger than [`fit`] would have left it. Only its header is decoded.
pub fn is_oversized_image(media: &Media) -> bool {
    let Ok(bytes) = BASE64_STANDARD.decode(&media.base64) else { return false };
    let size =
        ImageReader::new(Cursor::new(&bytes)).with_guessed_format().ok().and_then(|it| it.into_dimensions().ok());
    size.is_some_and(|(width, height)| width.max(height) > MAX_SIDE || bytes.len() > MAX_SENT_BYTES)
}

/// The decoder paints a missing end grey instead of failing, so the marker that ends the image is looked for.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // The segments before the scan are skipped, since a thumbnail in one of them has an end of its own.
    let mut rest = bytes.get(2..).unwrap_or_default();
    while let [0xff, marker @ 0xc0..=0xfe, high, low, ..] = rest
        && *marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default();
    }
    rest.contains_str(END_OF_IMAGE)
}

fn scale_down(image: DynamicImage) -> DynamicImage {
    match image.width().max(image.height()) {
        ..=MAX_SIDE => image,
        // Averaging blocks of pixels needs no large buffer, but makes text uneven when the blocks are small.
        side if side >= 2 * MAX_SIDE => image.thumbnail(MAX_SIDE, MAX_SIDE),
        _ => image.resize(MAX_SIDE, MAX_SIDE, FilterType::Triangle),
    }
}

fn encode(image: &DynamicImage, source: ImageFormat) -> Result<Vec<u8>, ImageError> {
    let mut bytes = Vec::new();
    if source != ImageFormat::Jpeg {
        image.write_with_encoder(PngEncoder::new(&mut bytes))?;
        if bytes.len() <= MAX_PNG_BYTES {
            return Ok(bytes);
        }
    }
    let opaque = on_white(image);
    // The lowest quality brings even noise of the largest size under the limit.
    for quality in [85, 60, 30] {
        bytes.clear();
        opaque.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality))?;
        if bytes.len() <= MAX_SENT_BYTES {
            break;
        }
    }
    Ok(bytes)
}

/// JPEG has no transparency, and what lies under a transparent pixel is usually black, like the text around it.
fn on_white(image: &DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.to_rgb8();
    }
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8))
    })
}
