//! Reports a turn's progress from its events and its stored messages, each thing once. Knows nothing of HTTP.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use sprag_core::{Millis, Spend, UserNotice};

use super::history::{History, parts_of};
use crate::server::reported::Reported;
use crate::server::transcript::{spend_of, text_of};
use crate::{OnProgress, Progress, call_line};

#[derive(Default)]
pub(super) struct Transcript {
    reported: Reported,
    /// The texts of which nothing has been missed, so that a delta continues them.
    streaming: HashSet<String>,
    /// By message.
    spent: HashMap<String, Spend>,
    /// The tool of each call, by the call's key.
    tools: HashMap<String, String>,
    /// The ids of the commands that the turn has started.
    pub(super) commands: HashSet<String>,
}

impl Transcript {
    pub(super) fn has_calls(&self) -> bool {
        !self.tools.is_empty()
    }

    pub(super) fn spend(&self) -> Spend {
        let mut sum = Spend::default();
        self.spent.values().for_each(|spend| sum += *spend);
        sum
    }

    pub(super) fn note_gap(&mut self) {
        self.streaming.clear();
    }

    pub(super) fn take_event(&mut self, kind: &str, data: &Value, on_progress: &mut OnProgress<'_>) {
        let message = text_of(&data["assistantMessageID"]);
        let (text, call) = (format!("{message} {}", data["ordinal"]), format!("{message} {}", data["id"]));
        self.commands.extend(data["metadata"]["shellID"].as_str().map(Into::into));
        match kind {
            "session.text.started" => drop(self.streaming.insert(text)),
            "session.text.delta" if self.streaming.contains(&text) => {
                self.reported.append(&text, text_of(&data["delta"]), on_progress);
            }
            "session.text.ended" => drop(self.reported.replace(&text, text_of(&data["text"]), on_progress)),
            "session.tool.input.started" => drop(self.tools.insert(call, text_of(&data["name"]).into())),
            "session.tool.called" => self.take_call(call, &data["input"], on_progress),
            "session.step.ended" | "session.step.failed" => self.take_spend(message, data, on_progress),
            "session.compaction.ended" => on_progress(Progress::Note(&UserNotice::Compacted.to_string())),
            "session.retry.scheduled" => {
                let cause = text_of(&data["error"]["message"]);
                on_progress(Progress::Note(&format!("Asking the model again: {cause}")));
                if let Some(at) = data["at"].as_f64() {
                    on_progress(Progress::Waiting { cause, until: Millis(at as u64) });
                }
            }
            _ => {}
        }
    }

    pub(super) fn take_history(&mut self, history: &History, on_progress: &mut OnProgress<'_>) {
        // Deltas that are still on their way would repeat what the history has.
        self.note_gap();
        for message in history.messages() {
            let (id, mut texts) = (text_of(&message["id"]), 0);
            for part in parts_of(message) {
                if part["type"] == "text" {
                    self.reported.replace(&format!("{id} {texts}"), text_of(&part["text"]), on_progress);
                    texts += 1;
                } else if part["type"] == "tool" {
                    let (call, state) = (format!("{id} {}", part["id"]), &part["state"]);
                    self.commands.extend(state["metadata"]["shellID"].as_str().map(Into::into));
                    self.tools.insert(call.clone(), text_of(&part["name"]).into());
                    self.take_call(call, &state["input"], on_progress);
                }
            }
            self.take_spend(id, message, on_progress);
        }
    }

    fn take_call(&mut self, call: String, input: &Value, on_progress: &mut OnProgress<'_>) {
        // If the stream has missed the tool's name, the history will have it.
        let tool = self.tools.entry(call.clone()).or_default();
        if !tool.is_empty() && self.reported.calls.insert(call) {
            let about = ["command", "pattern", "path", "url", "description"].iter().find_map(|key| input[key].as_str());
            on_progress(Progress::Call(&call_line(tool, about.unwrap_or_default())));
        }
    }

    fn take_spend(&mut self, message: &str, reply: &Value, on_progress: &mut OnProgress<'_>) {
        let spend = spend_of(reply);
        if reply["tokens"].is_object() && self.spent.insert(message.into(), spend) != Some(spend) {
            on_progress(Progress::Spent(self.spend()));
        }
    }
}
