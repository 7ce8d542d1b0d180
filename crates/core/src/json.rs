//! Checks JSON from outside: how deep it nests, and how many values it holds.

use serde::Deserialize;
use serde_json::Value;

/// How deep a model's JSON may nest. Only 128 levels can be read back, and the event takes some for itself.
pub const MAX_JSON_DEPTH: usize = 100;

/// How many arrays and objects lie around the innermost value.
pub fn json_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(json_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(json_depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A parsed value takes a hundred bytes or more, where its text may take two, so a limit on bytes does not bound memory.
pub const MAX_JSON_VALUES: usize = 500_000;

/// Completes a sentence such as "the answer holds …".
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("over {MAX_JSON_VALUES} JSON values")]
pub struct TooManyValues;

/// Parses JSON from outside, unless it holds over [`MAX_JSON_VALUES`].
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    if has_too_many_values(json) {
        return Err(serde::de::Error::custom(format_args!("it holds {TooManyValues}")));
    }
    serde_json::from_slice(json)
}

/// Whether a byte outside strings comes before a value of an array or an object.
pub fn begins_json_value(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b'{')
}

/// How many values the arrays and objects in a text hold. An empty one counts as holding one.
pub fn json_values(json: &[u8]) -> usize {
    unquoted(json).filter(|(_, byte)| begins_json_value(*byte)).count()
}

/// Whether a text holds over [`MAX_JSON_VALUES`].
pub fn has_too_many_values(json: &[u8]) -> bool {
    json.len() > MAX_JSON_VALUES && json_values(json) > MAX_JSON_VALUES
}

/// The bytes outside JSON strings, with their places.
pub fn unquoted(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut quotes = JsonQuotes::default();
    text.iter().copied().enumerate().filter(move |&(_, byte)| !quotes.encloses(byte))
}

/// Follows a text into and out of JSON strings. A stray quote in prose reaches no further than its line.
#[derive(Default)]
pub struct JsonQuotes {
    is_quoted: bool,
    is_escaped: bool,
}

impl JsonQuotes {
    /// Takes the text's next byte, and says whether a string is open after it.
    #[inline]
    pub fn encloses(&mut self, byte: u8) -> bool {
        self.is_quoted = byte != b'\n' && self.is_quoted != (byte == b'"' && !self.is_escaped);
        self.is_escaped = self.is_quoted && !self.is_escaped && byte == b'\\';
        self.is_quoted
    }
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
