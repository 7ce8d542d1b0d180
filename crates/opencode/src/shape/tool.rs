//! Tool parts. The TUI picks a renderer by the tool's name, and draws from `input` and `metadata`.

use serde_json::{Map, Value, json};
use sprag_core::{Call, CallId, CallState, CallStatus, Intent, Outcome, Step, Turn, Version};
use sprag_engine::title_of;

use super::diff::{file_diff, patches, status_of};
use super::fields::without_nulls;
use super::part::{FIRST_CALL, part};
use super::view::View;

/// A call is shown as it was when an event happened, or as it is now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Pending,
    Running,
    Now,
}

pub struct CallAt<'a> {
    pub view: &'a View<'a>,
    pub turn: &'a Turn,
    pub step: &'a Step,
    pub(super) ordinal: usize,
}

impl<'a> View<'a> {
    pub fn find_call(&'a self, id: &CallId) -> Option<CallAt<'a>> {
        let (turn, (step, ordinal)) =
            self.session.turns.iter().rev().find_map(|turn| Some((turn, turn.place_of(id)?)))?;
        Some(self.call_at(turn, step, ordinal))
    }

    pub fn call_at(&'a self, turn: &'a Turn, step: usize, ordinal: usize) -> CallAt<'a> {
        CallAt { view: self, turn, step: &turn.steps[step], ordinal }
    }
}

impl CallAt<'_> {
    pub fn call(&self) -> &Call {
        &self.step.calls[self.ordinal]
    }

    pub fn input(&self) -> Map<String, Value> {
        serde_json::from_str(&self.call().arguments).unwrap_or_default()
    }

    pub(crate) fn part(&self, phase: Phase) -> Value {
        let call = self.call();
        let fields = json!({"type": "tool", "tool": call.tool, "callID": call.id, "state": self.state(phase)});
        part(&self.view.session.id, &self.step.id, FIRST_CALL + self.ordinal, fields)
    }

    fn state(&self, phase: Phase) -> Value {
        let (call, input) = (self.call(), self.input());
        let start = call.started_at.or(self.step.replied_at).unwrap_or(self.step.started_at);
        let time = json!({"start": start, "end": call.finished_at.unwrap_or(start)});
        let failed = |error: &str, metadata| json!({"status": "error", "input": input, "error": error, "metadata": metadata, "time": time});
        match (phase, call.outcome()) {
            (Phase::Now, Some(outcome)) if outcome.status == CallStatus::Completed => json!({
                "status": "completed", "input": input, "output": outcome.text, "title": self.title(),
                "metadata": self.metadata(Some(outcome)), "time": time,
            }),
            // The TUI draws a command's output from the metadata, and would draw it again as the error.
            (Phase::Now, Some(outcome)) if matches!(call.intent, Some(Intent::Command { .. })) => {
                failed(outcome.text.lines().next_back().unwrap_or_default(), self.metadata(Some(outcome)))
            }
            (Phase::Now, Some(outcome)) => failed(&outcome.text, self.metadata(Some(outcome))),
            (Phase::Now, None) if self.turn.held && !self.turn.is_asking() => {
                failed("The server stopped during this call. It is not run again.", json!({"interrupted": true}))
            }
            _ if phase == Phase::Pending || (phase == Phase::Now && call.state == CallState::Proposed) => {
                json!({"status": "pending", "input": input, "raw": ""})
            }
            _ => {
                json!({"status": "running", "input": input, "title": self.title(), "metadata": self.metadata(None), "time": {"start": start}})
            }
        }
    }

    fn title(&self) -> String {
        let title = title_of(&self.call().tool, &self.call().arguments).unwrap_or_default();
        let relative = title.strip_prefix(&self.view.folder.directory).and_then(|rest| rest.strip_prefix('/'));
        relative.filter(|_| self.call().tool != "bash").map_or_else(|| title.clone(), Into::into)
    }

    fn metadata(&self, outcome: Option<&Outcome>) -> Value {
        let mut metadata = match (&self.call().intent, outcome) {
            (Some(Intent::Task { session, .. }), _) => {
                let model = json!({"providerID": self.step.model.provider, "modelID": self.step.model.name});
                json!({"sessionId": session, "parentSessionId": self.view.session.id, "model": model})
            }
            (Some(Intent::Command { .. }), None) => json!({"output": ""}),
            (_, None) => json!({}),
            (_, Some(outcome)) => self.result_metadata(outcome),
        };
        if let Some(outcome) = outcome {
            metadata["truncated"] = outcome.output_artifact.is_some().into();
            if matches!(outcome.status, CallStatus::Cancelled | CallStatus::Unknown) {
                metadata["interrupted"] = true.into();
            }
        }
        metadata
    }

    fn result_metadata(&self, outcome: &Outcome) -> Value {
        let (diff, first) = (outcome.files.diff.as_deref(), outcome.files.changes.first());
        without_nulls(match &*self.call().tool {
            "bash" if self.call().intent.is_some() => {
                let output = outcome.text.strip_suffix("[Exit code 0]").unwrap_or(&outcome.text);
                return json!({"output": output, "exit": outcome.exit().code});
            }
            _ if outcome.status != CallStatus::Completed => json!({}),
            "read" => json!({"loaded": outcome.loaded()}),
            "grep" => json!({"matches": outcome.found()}),
            "glob" => json!({"count": outcome.found()}),
            "todowrite" => json!({"todos": outcome.todos()}),
            "question" => json!({"answers": outcome.answers()}),
            "skill" => json!({"name": self.title()}),
            "StructuredOutput" => json!({"valid": true}),
            "edit" => {
                let file =
                    first.map(|it| file_diff(&self.view.absolute(&it.path), status_of(it), diff.unwrap_or_default()));
                json!({"diff": diff, "filediff": file, "diagnostics": {}})
            }
            "write" => json!({
                "filepath": first.map(|change| self.view.absolute(&change.path)),
                "exists": first.is_none_or(|change| change.before != Version::Absent),
                "diagnostics": {},
            }),
            "apply_patch" => json!({"diff": diff, "files": self.patched_files(outcome), "diagnostics": {}}),
            _ => json!({}),
        })
    }

    fn patched_files(&self, outcome: &Outcome) -> Vec<Value> {
        let patches = patches(&outcome.files.changes, outcome.files.diff.as_deref());
        let files = outcome.files.changes.iter().zip(patches).map(|(change, mut file)| {
            file["type"] = match change.verb() {
                "created" => "add",
                "deleted" => "delete",
                _ => "update",
            }
            .into();
            (file["filePath"], file["relativePath"]) =
                (self.view.absolute(&change.path).into(), change.path.clone().into());
            file
        });
        files.collect()
    }
}
