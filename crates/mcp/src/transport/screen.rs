//! Checks and repairs a server's message before the protocol library parses it.

use std::borrow::Cow;

use rmcp::model::{ErrorCode, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use sprag_core::{MAX_JSON_DEPTH, MAX_JSON_VALUES, has_too_many_values, unquoted, with_surrogates_repaired};

/// The same as the protocol library's own limit on a line.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// For the error that stands in for an answer past the limits. No specification uses this number.
pub(crate) const PAST_LIMITS: ErrorCode = ErrorCode(-39_001);

#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
    method: Option<IgnoredAny>,
}

/// One half of an emoji is mended, since it would cost the whole message. An answer that is past the limits becomes an
/// error, so that its request does not wait for the timeout, and any other such message becomes nothing.
pub(crate) fn screened(message: &str) -> Cow<'_, str> {
    let excess = if has_too_many_values(message.as_bytes()) {
        format!("holds over {MAX_JSON_VALUES} values; ask for less")
    } else if is_too_deep(message.as_bytes()) {
        format!("nests over {MAX_JSON_DEPTH} levels deep")
    } else {
        return with_surrogates_repaired(message);
    };
    let Ok(Envelope { id, method: None }) = serde_json::from_str(message) else { return "".into() };
    let error = json!({"code": PAST_LIMITS, "message": format!("its answer {excess}")});
    json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string().into()
}

fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0usize;
    unquoted(json).any(|(_, byte)| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_JSON_DEPTH
    })
}
