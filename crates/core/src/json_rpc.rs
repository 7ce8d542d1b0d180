//! Checks and repairs a JSON-RPC message before a protocol library parses it.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{MAX_JSON_DEPTH, TooManyValues, has_too_many_values, unquoted, with_surrogates_repaired};

/// The error code for a message that is past the limits. No specification uses this number.
pub const RPC_PAST_LIMITS: i32 = -39_001;
/// The method of a request that stands in for one past the limits. Its `params` are the error to answer it with.
pub const RPC_REFUSED_METHOD: &str = "$/sprag/refused";
/// An id is written back, and may be any JSON.
const MAX_ID_BYTES: usize = 1024;

/// What to do with a message. Neither side is left waiting for an answer.
#[derive(Debug, PartialEq, Eq)]
pub enum Screened<'a> {
    /// Parse this. It is the message, or an error that stands in for an answer past the limits.
    Pass(Cow<'a, str>),
    /// It is a request past the limits. Send this error back.
    Refuse(String),
    /// It is past the limits, and has no id.
    Ignore,
}

impl<'a> Screened<'a> {
    /// What to parse, for a reader that cannot write. A refused request becomes one for [`RPC_REFUSED_METHOD`], so that
    /// the protocol library sends the answer.
    pub fn into_input(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Pass(message) => Some(message),
            Self::Refuse(failure) => {
                let failure: Value = serde_json::from_str(&failure).ok()?;
                let (id, params) = (&failure["id"], &failure["error"]);
                let request = json!({"jsonrpc": "2.0", "id": id, "method": RPC_REFUSED_METHOD, "params": params});
                Some(request.to_string().into())
            }
            Self::Ignore => None,
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: Option<IgnoredAny>,
}

#[derive(Serialize)]
struct Failure<'a> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    error: Value,
}

/// One half of an emoji is mended, since it would cost the whole message.
pub fn screen_rpc(message: &str) -> Screened<'_> {
    let excess = if has_too_many_values(message.as_bytes()) {
        format!("holds {TooManyValues}")
    } else if is_too_deep(message.as_bytes()) {
        format!("nests over {MAX_JSON_DEPTH} levels deep")
    } else {
        return Screened::Pass(with_surrogates_repaired(message));
    };
    let envelope = serde_json::from_str::<Envelope<'_>>(message).ok().filter(|it| it.id.get().len() <= MAX_ID_BYTES);
    let Some(Envelope { id, method }) = envelope else { return Screened::Ignore };
    let failure = |message: String| {
        let error = json!({"code": RPC_PAST_LIMITS, "message": message});
        serde_json::to_string(&Failure { jsonrpc: "2.0", id, error }).expect("it holds nothing but JSON")
    };
    match method {
        Some(_) => Screened::Refuse(failure(format!("the request {excess}; send less"))),
        None => Screened::Pass(failure(format!("its answer {excess}; ask for less")).into()),
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_JSON_VALUES;

    #[test]
    fn nobody_is_left_waiting_for_a_message_past_the_limits() {
        let wide = format!("[{}0]", "0,".repeat(MAX_JSON_VALUES));
        let deep = "[".repeat(MAX_JSON_DEPTH) + &"]".repeat(MAX_JSON_DEPTH);
        let is_error = |it: &str| it.starts_with(r#"{"jsonrpc":"2.0","id":"a","error":{"code":-39001,"#);
        for excess in [wide, deep] {
            let answer = format!(r#"{{"result":{excess},"id":"a"}}"#);
            assert!(matches!(screen_rpc(&answer), Screened::Pass(error) if is_error(&error)));
            let request = format!(r#"{{"method":"m","params":{excess},"id":"a"}}"#);
            assert!(matches!(screen_rpc(&request), Screened::Refuse(error) if is_error(&error)));
            let stand_in = r#"{"jsonrpc":"2.0","id":"a","method":"$/sprag/refused","params":{"code":-39001,"#;
            assert!(screen_rpc(&request).into_input().is_some_and(|it| it.starts_with(stand_in)));
            assert_eq!(screen_rpc(&format!(r#"{{"method":"m","params":{excess}}}"#)), Screened::Ignore);
            let quoted = format!(r#"{{"result":"{excess}","id":"a"}}"#);
            assert!(screen_rpc(&quoted) == Screened::Pass(quoted.as_str().into()));
        }
    }
}
