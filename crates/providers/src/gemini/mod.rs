//! Google's Gemini API.

mod decode;
mod encode;
mod schema;

use std::borrow::Cow;

pub(crate) use decode::GeminiDecoder;
pub(crate) use encode::Body;

/// In the `replay` of a call, of a thought, or of an empty reasoning block that follows a text.
const SIGNATURE: &str = "thought_signature";
/// Beside a text's signature: how much of the text's end came in the part that was signed.
const SIGNED_BYTES: &str = "signed_bytes";

/// Gemini accepts this in place of the signature of a call that has none.
pub(crate) const NO_SIGNATURE: &str = "skip_thought_signature_validator";

/// A name must start with a letter or `_`. Names that look escaped are escaped too, so that no two collide.
fn needs_escape(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(|c: char| !c.is_ascii_alphabetic())
}

fn escape(name: Cow<'_, str>) -> Cow<'_, str> {
    if needs_escape(&name) { format!("_{name}").into() } else { name }
}

fn unescape(name: &str) -> &str {
    name.strip_prefix('_').filter(|name| needs_escape(name)).unwrap_or(name)
}
