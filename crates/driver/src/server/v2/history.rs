//! The stored messages that follow a prompt, and what they say of its turn. Knows nothing of HTTP.

use std::time::Duration;

use serde_json::Value;
use sprag_core::shortened;

use crate::retry::{AttemptError, Cause, Evidence};
use crate::server::transcript::text_of;

/// The errors that a later request may not have. They outrank the status, which is 200 for a reply that broke off.
const TRANSIENT: [&str; 5] = ["rate-limit", "internal", "transport", "timeout", "invalid-output"];
const MAX_ERROR_CHARS: usize = 2000;

/// Oldest first.
pub(super) struct History(Vec<Value>);

/// A call that went on in the background, and whose end the model has not been told.
pub(super) enum Unreported<'a> {
    Command(&'a str),
    Subagent,
}

pub(super) fn parts_of(message: &Value) -> impl Iterator<Item = &Value> {
    message["content"].as_array().into_iter().flatten()
}

fn is_answer(message: &Value) -> bool {
    message["type"] == "assistant" && message["finish"] == "stop"
}

impl History {
    /// Leaves out the turns of other prompts. One that steered is a part of ours.
    pub(super) fn new(mut messages: Vec<Value>) -> Self {
        let is_next_turn =
            |pair: &[Value]| pair[1]["type"] == "user" && (pair[0]["type"] == "idle" || is_answer(&pair[0]));
        if let Some(last) = messages.windows(2).position(is_next_turn) {
            messages.truncate(last + 1);
        }
        Self(messages)
    }

    pub(super) fn messages(&self) -> &[Value] {
        &self.0
    }

    /// The turn's last message, if the server has recorded its end. A queued prompt follows an answer without a pause.
    fn end(&self) -> Option<&Value> {
        let last = self.0.iter().rfind(|it| ["user", "synthetic", "assistant", "idle"].contains(&text_of(&it["type"])));
        last.filter(|last| last["type"] == "idle" || is_answer(last))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end().is_some()
    }

    pub(super) fn unreported(&self) -> Vec<Unreported<'_>> {
        let mut unreported: Vec<(&Value, Unreported<'_>)> = Vec::new();
        for message in &self.0 {
            let about = &message["metadata"];
            if message["type"] == "synthetic" {
                unreported.retain(|(id, _)| **id != about["shellID"] && **id != about["childID"]);
            }
            for state in parts_of(message).map(|part| &part["state"]).filter(|it| it["metadata"]["status"] == "running")
            {
                let (shell, child) = (&state["metadata"]["shellID"], &state["metadata"]["sessionID"]);
                if shell.is_string() {
                    unreported.push((shell, Unreported::Command(text_of(&state["input"]["command"]))));
                } else if child.is_string() {
                    unreported.push((child, Unreported::Subagent));
                }
            }
        }
        unreported.into_iter().map(|(_, call)| call).collect()
    }

    /// The words of the last reply, or why there are none. `has_calls` is whether any tool was called.
    pub(super) fn result(&self, has_calls: bool) -> Result<String, AttemptError> {
        let evidence = |otherwise| if has_calls { Evidence::Ran } else { otherwise };
        let Some(end) = self.end() else {
            let why = "the server has lost the turn, as it does when it is restarted";
            return Err(AttemptError::new(Cause::Transient, evidence(Evidence::Unknown), why));
        };
        let unusable = |why: &str| Err(AttemptError::new(Cause::BadResult, evidence(Evidence::None), why));
        let reply = self.0.iter().rfind(|message| message["type"] == "assistant").unwrap_or(&Value::Null);
        match (text_of(&end["outcome"]), text_of(&reply["finish"])) {
            ("failed", _) => {
                let error = end.get("error").unwrap_or(&reply["error"]);
                let why = shortened(error["message"].as_str().unwrap_or("the turn failed"), MAX_ERROR_CHARS);
                let failure = AttemptError::new(cause_of(error), evidence(Evidence::None), why);
                let stated_wait = error["retryAfterMs"].as_u64().map(Duration::from_millis);
                Err(AttemptError { retry_after: stated_wait.or(failure.retry_after), ..failure })
            }
            ("interrupted", _) => unusable("the turn was interrupted on the server"),
            (_, "length") => unusable("the answer was cut at the model's output limit"),
            (_, "stop" | "unknown") => Ok(words_of(reply)),
            _ => unusable("the turn ended without an answer"),
        }
    }
}

fn cause_of(error: &Value) -> Cause {
    match text_of(&error["type"]).trim_start_matches("provider.") {
        "aborted" | "content-filter" | "permission.rejected" => Cause::BadResult,
        kind if TRANSIENT.contains(&kind) => Cause::Transient,
        "unknown" => {
            let status = error["status"].as_u64().and_then(|status| status.try_into().ok());
            Cause::of(None, status, text_of(&error["message"]))
        }
        _ => Cause::Permanent,
    }
}

/// A reply's words: those marked as the final answer, if any are.
fn words_of(reply: &Value) -> String {
    let texts = || parts_of(reply).filter(|part| part["type"] == "text");
    let is_final = |part: &&Value| part["native"]["phase"] == "final_answer";
    let has_final = texts().any(|part| is_final(&part));
    let chosen = texts().filter(|part| !has_final || is_final(part)).map(|part| text_of(&part["text"]));
    chosen.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(text: &str, finish: &str) -> Value {
        json!({"type": "assistant", "finish": finish, "content": [{"type": "text", "text": text}]})
    }

    fn idle(outcome: &str) -> Value {
        json!({"type": "idle", "outcome": outcome})
    }

    fn failed(kind: &str, status: u16) -> Value {
        json!({"type": "idle", "outcome": "failed", "error": {"type": kind, "status": status, "message": "no"}})
    }

    #[test]
    fn only_a_recorded_end_proves_that_no_tool_ran() {
        let user = || json!({"type": "user"});
        for (messages, expected) in [
            (vec![], Err((Cause::Transient, Evidence::Unknown))),
            (
                vec![reply("a", "stop"), idle("succeeded"), json!({"type": "synthetic"})],
                Err((Cause::Transient, Evidence::Unknown)),
            ),
            (vec![reply("a", "stop"), idle("succeeded")], Ok("a")),
            (vec![reply("a", "stop"), user(), reply("theirs", "stop"), idle("failed")], Ok("a")),
            (vec![reply("a", "tool-calls"), user(), reply("steered", "stop"), idle("succeeded")], Ok("steered")),
            (vec![reply("a", "length"), idle("succeeded")], Err((Cause::BadResult, Evidence::None))),
            (vec![reply("a", "error"), idle("interrupted")], Err((Cause::BadResult, Evidence::None))),
            (vec![failed("provider.invalid-output", 200)], Err((Cause::Transient, Evidence::None))),
            (vec![failed("provider.unknown", 529)], Err((Cause::Transient, Evidence::None))),
            (vec![failed("provider.quota", 429)], Err((Cause::Permanent, Evidence::None))),
        ] {
            let result = History::new(messages.clone()).result(false);
            assert_eq!(result.as_deref().map_err(|it| (it.cause, it.evidence)), expected, "{messages:?}");
        }
    }
}
