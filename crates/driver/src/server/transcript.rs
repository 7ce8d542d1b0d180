//! What is known of one turn, from its events and from its stored messages. Knows nothing of HTTP.
//!
//! Fields are read one by one, so that an odd one never costs the rest of an event.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use sprag_core::{Format, Millis, Spend, Usage, UserNotice};

use super::reported::Reported;
use crate::retry::Evidence;
use crate::{OnProgress, Progress, call_line};

#[derive(Default)]
pub(super) struct Transcript {
    session: String,
    /// By assistant message: the latest count.
    usage: HashMap<String, Spend>,
    /// The assistant messages that are a compaction's summary, whose text is for the model.
    summaries: HashSet<String>,
    pub(super) reported: Reported,
    /// The text parts of which nothing has been missed, so that a delta continues them.
    streaming: HashSet<String>,
    has_calls: bool,
    has_begun: bool,
    has_gap: bool,
    is_idle: bool,
    has_history: bool,
    /// The latest `session.error`.
    pub(super) error: Option<Value>,
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The permissions that a request asks for. Sprag asks once for all that a call needs, and lists them in `metadata`.
pub(super) fn needs_of<'a>(name: &'a Value, metadata: &'a Value) -> Vec<&'a str> {
    let listed = metadata["permissions"].as_array().filter(|listed| !listed.is_empty());
    listed.map_or_else(|| vec![text_of(name)], |listed| listed.iter().map(text_of).collect())
}

/// What a reply's `tokens` and `cost` say.
pub(super) fn spend_of(reply: &Value) -> Spend {
    let count = |pointer| reply["tokens"].pointer(pointer).and_then(Value::as_f64).unwrap_or_default() as u64;
    let [input, output, reasoning, cache_read, cache_write] =
        ["/input", "/output", "/reasoning", "/cache/read", "/cache/write"].map(count);
    crate::cost::stated(Usage { input, output, reasoning, cache_read, cache_write }, reply["cost"].as_f64())
}

impl Transcript {
    pub(super) fn new(session: &str, reported: Reported) -> Self {
        Self { session: session.into(), reported, ..Self::default() }
    }

    pub(super) fn take_event(&mut self, event: &Value, on_progress: &mut OnProgress<'_>) {
        let fields = &event["properties"];
        let owners = [&fields["sessionID"], &fields["info"]["sessionID"], &fields["part"]["sessionID"]];
        if !owners.iter().any(|owner| **owner == self.session) {
            return;
        }
        let part = text_of(&fields["partID"]);
        match (text_of(&event["type"]), text_of(&fields["status"]["type"])) {
            ("message.updated", _) => self.take_message(&fields["info"], on_progress),
            ("message.part.updated", _) => self.take_part(&fields["part"], on_progress),
            ("message.part.delta", _) if fields["field"] == "text" && self.streaming.contains(part) => {
                self.reported.append(part, text_of(&fields["delta"]), on_progress);
            }
            ("message.part.removed", _) => self.reported.withdraw(part, on_progress),
            ("session.compacted", _) => on_progress(Progress::Note(&UserNotice::Compacted.to_string())),
            ("session.error", _) => self.error = Some(fields["error"].clone()),
            ("session.idle", _) | ("session.status", "idle") => self.is_idle = self.has_begun,
            ("session.status", "retry") => {
                let cause = text_of(&fields["status"]["message"]);
                on_progress(Progress::Note(&format!("Asking the model again: {cause}")));
                if let Some(next) = fields["status"]["next"].as_f64() {
                    on_progress(Progress::Waiting { cause, until: Millis(next as u64) });
                }
            }
            ("session.status", _) => (self.has_begun, self.is_idle) = (true, false),
            _ => {}
        }
    }

    /// A stored message with its parts.
    pub(super) fn take_entry(&mut self, entry: &Value, on_progress: &mut OnProgress<'_>) {
        self.take_message(&entry["info"], on_progress);
        entry["parts"].as_array().into_iter().flatten().for_each(|part| self.take_part(part, on_progress));
    }

    /// All the messages of a turn that has ended.
    pub(super) fn take_history(&mut self, entries: &[Value], on_progress: &mut OnProgress<'_>) {
        entries.iter().for_each(|entry| self.take_entry(entry, on_progress));
        self.has_history = true;
    }

    pub(super) fn note_gap(&mut self) {
        self.has_gap |= !self.is_idle;
        self.streaming.clear();
    }

    /// The stream is whole so far, and has more to say.
    pub(super) fn awaits_idle(&self) -> bool {
        !self.has_gap && !self.is_idle
    }

    pub(super) fn is_complete(&self) -> bool {
        self.has_history || (self.is_idle && !self.has_gap)
    }

    pub(super) fn evidence(&self) -> Evidence {
        match (self.has_calls, self.is_complete()) {
            (true, _) => Evidence::Ran,
            (false, true) => Evidence::None,
            (false, false) => Evidence::Unknown,
        }
    }

    pub(super) fn usage(&self) -> Usage {
        self.spend().usage
    }

    fn spend(&self) -> Spend {
        let mut sum = Spend::default();
        self.usage.values().for_each(|spend| sum += *spend);
        sum
    }

    fn take_message(&mut self, info: &Value, on_progress: &mut OnProgress<'_>) {
        self.has_begun = true;
        if info["role"] == "assistant" {
            self.summaries.extend((info["summary"] == true).then(|| text_of(&info["id"]).into()));
            let spend = spend_of(info);
            if self.usage.insert(text_of(&info["id"]).into(), spend) != Some(spend) {
                on_progress(Progress::Spent(self.spend()));
            }
        }
    }

    fn take_part(&mut self, part: &Value, on_progress: &mut OnProgress<'_>) {
        let (id, kind, message) = (text_of(&part["id"]), text_of(&part["type"]), text_of(&part["messageID"]));
        if kind == "text" && self.usage.contains_key(message) && !self.summaries.contains(message) {
            if self.reported.replace(id, text_of(&part["text"]), on_progress) {
                self.streaming.insert(id.into());
            }
        } else if kind.starts_with("tool") && part["tool"] != Format::TOOL {
            self.has_calls = true;
            if part["state"]["status"] != "pending" && self.reported.calls.insert(id.into()) {
                let input = &part["state"]["input"];
                let about =
                    ["command", "filePath", "pattern", "description"].iter().find_map(|key| input[key].as_str());
                on_progress(Progress::Call(&call_line(text_of(&part["tool"]), about.unwrap_or_default())));
            }
        }
    }
}

/// A reply's words: those marked as the final answer, if any are.
pub(super) fn words_of(entry: &Value) -> String {
    let texts = || entry["parts"].as_array().into_iter().flatten().filter(|part| part["type"] == "text");
    let is_final = |part: &&Value| part["metadata"]["openai"]["phase"] == "final_answer";
    let has_final = texts().any(|part| is_final(&part));
    let chosen = texts().filter(|part| !has_final || is_final(part)).map(|part| text_of(&part["text"]));
    chosen.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn event(kind: &str, mut fields: Value) -> Option<Value> {
        fields["sessionID"] = fields.get("sessionID").cloned().unwrap_or("ours".into());
        Some(json!({"type": kind, "properties": fields}))
    }

    fn message(id: &str, role: &str, tokens: Value) -> Option<Value> {
        event("message.updated", json!({"info": {"id": id, "role": role, "tokens": tokens}}))
    }

    fn text(id: &str, message: &str, text: &str) -> Option<Value> {
        event("message.part.updated", json!({"part": {"id": id, "messageID": message, "type": "text", "text": text}}))
    }

    /// `None` is a gap.
    fn run(events: &[Option<Value>]) -> (Transcript, String) {
        let (mut transcript, mut reported_text) = (Transcript::new("ours", Reported::default()), String::new());
        for event in events {
            let Some(event) = event else {
                transcript.note_gap();
                continue;
            };
            transcript.take_event(event, &mut |progress| {
                if let Progress::Text(text) = progress {
                    reported_text += text;
                }
            });
        }
        (transcript, reported_text)
    }

    #[test]
    fn only_a_whole_stream_proves_that_no_tool_ran() {
        let (user, idle) = (|| message("u", "user", json!(null)), || event("session.idle", json!({})));
        let tool = |session: &str, tool: &str| {
            event("message.part.updated", json!({"sessionID": session, "part": {"type": "tool", "tool": tool}}))
        };
        for (events, evidence) in [
            (vec![], Evidence::Unknown),
            (vec![user()], Evidence::Unknown),
            (vec![idle(), user()], Evidence::Unknown),
            (vec![user(), None, idle()], Evidence::Unknown),
            (vec![user(), event("session.idle", json!({"sessionID": "theirs"}))], Evidence::Unknown),
            (vec![user(), idle(), None], Evidence::None),
            (vec![user(), tool("theirs", "bash"), tool("ours", Format::TOOL), idle()], Evidence::None),
            (vec![user(), tool("ours", "read"), None], Evidence::Ran),
        ] {
            assert_eq!(run(&events).0.evidence(), evidence, "{events:?}");
        }
    }

    #[test]
    fn the_assistants_words_are_said_once_and_in_order_across_a_gap() {
        let delta = |part: &str, delta: &str| {
            event("message.part.delta", json!({"partID": part, "field": "text", "delta": delta}))
        };
        let (_, reported_text) = run(&[
            message("u", "user", json!(null)),
            text("p0", "u", "the prompt"),
            message("a", "assistant", json!(null)),
            delta("reasoning", "hmm"),
            text("p1", "a", ""),
            delta("p1", "one "),
            None,
            delta("p1", "three"),
            text("p1", "a", "one two three"),
        ]);
        assert_eq!(reported_text, "one two three");
    }

    #[test]
    fn the_latest_count_of_each_message_is_added_up() {
        let tokens = |n: f64| json!({"input": n, "output": 1, "cache": {"read": 2, "write": 3}});
        let counts = [("a", 0.0), ("a", 10.0), ("b", 5.5)].map(|(id, n)| message(id, "assistant", tokens(n)));
        assert_eq!(run(&counts).0.usage(), Usage { input: 15, output: 2, reasoning: 0, cache_read: 4, cache_write: 6 });
    }
}
