//! Turns a user's bytes into text.

use std::borrow::Cow;

/// UTF-8, or UTF-16 if a byte order mark says so. The mark is dropped, and whatever is malformed becomes U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
