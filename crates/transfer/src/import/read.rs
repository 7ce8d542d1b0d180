//! Recognises an export, and hands it to the reader of its format.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::{MAX_EXPORT_BYTES, ReadError};
use super::session::PastSession;
use super::{opencode, sprag};
use crate::format::FORMAT;

/// A byte order mark or a line of progress may come before the JSON.
const MAX_PREAMBLE_BYTES: usize = 4096;

/// Enough of an export to tell whose it is.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    format: Option<&'a RawValue>,
    #[serde(borrow)]
    info: Option<&'a RawValue>,
    messages: Option<IgnoredAny>,
}

/// The sessions in an export, each after its parent.
pub fn parse(mut json: Vec<u8>) -> Result<Vec<PastSession>, ReadError> {
    if json.len() as u64 > MAX_EXPORT_BYTES {
        return Err(ReadError::TooLarge);
    }
    if json.starts_with(b"\xff\xfe") || json.starts_with(b"\xfe\xff") {
        return Err(ReadError::Utf16);
    }
    let start =
        json.iter().take(MAX_PREAMBLE_BYTES + 1).position(|byte| *byte == b'{').ok_or(ReadError::NotAnExport)?;
    // Blanked, not cut, so that an error names the right line.
    json[..start].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    sprag_core::repair_surrogates(&mut json);
    let parsed = |raw: &RawValue| sprag_core::parse_json::<Value>(raw.get().as_bytes()).unwrap_or_default();
    match serde_json::from_slice(&json) {
        Ok(Outline { format: Some(format), .. }) if parsed(format) == FORMAT => sprag::read(&json),
        Ok(Outline { info: Some(info), messages: Some(_), .. }) if parsed(info)["location"].is_object() => {
            Ok(vec![opencode::v2::read(&json)?])
        }
        Ok(Outline { info: Some(_), messages: Some(_), .. }) => Ok(vec![opencode::read(&json)?]),
        Ok(_) => Err(ReadError::NotAnExport),
        Err(error) if error.is_eof() => Err(ReadError::CutOff(error)),
        Err(error) => Err(ReadError::NotJson(error)),
    }
}
