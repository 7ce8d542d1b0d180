//! Checks JSON from outside: how deep it nests, and how many values it holds.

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

/// How many values the arrays and objects in a text hold. An empty one counts as holding one.
pub fn json_values(json: &[u8]) -> usize {
    unquoted(json).filter(|(_, byte)| matches!(byte, b',' | b'[' | b'{')).count()
}

/// Whether a text holds over [`MAX_JSON_VALUES`].
pub fn has_too_many_values(json: &[u8]) -> bool {
    json.len() > MAX_JSON_VALUES && json_values(json) > MAX_JSON_VALUES
}

/// The bytes outside JSON strings, with their places. A stray quote in prose reaches no further than its line.
pub fn unquoted(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.iter().copied().enumerate().filter(move |&(_, byte)| {
        is_quoted = byte != b'\n' && is_quoted != (byte == b'"' && !is_escaped);
        is_escaped = is_quoted && !is_escaped && byte == b'\\';
        !is_quoted
    })
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
