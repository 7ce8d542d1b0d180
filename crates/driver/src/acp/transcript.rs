//! Folds what an agent says into an answer, or into a failure with its evidence.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    PermissionOptionKind, RequestPermissionRequest, SelectedPermissionOutcome, SessionId, StopReason,
};
use serde_json::{Value, json};
use sprag_core::EXTERNAL;

use super::end::End;
use crate::program::one_line;
use crate::retry::{AttemptError, Cause, Evidence};
use crate::{Answer, MAX_MESSAGE_BYTES, OnProgress, Oversized, Progress, Task, call_line, refusal_line};

pub(super) struct Transcript<'t, 'p> {
    task: &'t Task,
    on_progress: &'t mut OnProgress<'p>,
    /// Set when the prompt is sent. What comes before is a session's old history.
    pub(super) session: Option<SessionId>,
    /// The latest message, which is the answer if nothing follows.
    text: String,
    /// The id, perhaps `null`, of the message that further text would continue.
    message: Option<Value>,
    calls: HashSet<String>,
    /// A request was refused, and the agent has said nothing since.
    was_refused: bool,
    /// A line could not be read, and it may have been a call.
    pub(super) has_gap: Arc<AtomicBool>,
}

impl<'t, 'p> Transcript<'t, 'p> {
    pub(super) fn new(task: &'t Task, on_progress: &'t mut OnProgress<'p>) -> Self {
        let (session, text, message, calls, has_gap) = Default::default();
        Self { task, on_progress, session, text, message, calls, was_refused: false, has_gap }
    }

    pub(super) fn push(&mut self, notification: &Value) {
        let Some(session) = &self.session else { return };
        let update = &notification["update"];
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if notification["sessionId"] == *session.0 => {
                self.say(&update["messageId"], update["content"]["text"].as_str().unwrap_or_default());
            }
            Some("tool_call" | "tool_call_update") => {
                let text = |key: &str| update[key].as_str().unwrap_or_default();
                self.see_call(text("toolCallId"), text("title"));
            }
            Some(_) => {}
            None => self.has_gap.store(true, Ordering::Relaxed),
        }
    }

    fn say(&mut self, message: &Value, words: &str) {
        if words.is_empty() || self.is_too_long() {
            return;
        }
        if self.message.replace(message.clone()).as_ref() != Some(message) && !std::mem::take(&mut self.text).is_empty()
        {
            (self.on_progress)(Progress::Text("\n\n"));
        }
        self.was_refused = false;
        self.text += words;
        (self.on_progress)(Progress::Text(words));
    }

    fn see_call(&mut self, id: &str, title: &str) {
        if self.calls.insert(id.into()) {
            self.message = None;
            (self.on_progress)(Progress::Call(&line_of(title)));
        }
    }

    /// Never picks an option that the agent would remember. `None` if no other fits.
    pub(super) fn decide(&mut self, request: &RequestPermissionRequest) -> Option<SelectedPermissionOutcome> {
        let call = &request.tool_call.fields;
        let title = call.title.as_deref().unwrap_or_default();
        self.see_call(&request.tool_call.tool_call_id.0, title);
        // Sprag says what it asks for. Of another agent, only the places that it names are known.
        let facts = request.meta.as_ref().and_then(|meta| meta.get("sprag")).unwrap_or(&Value::Null);
        let mut needs: Vec<_> =
            facts["permissions"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        if facts.is_null() && call.locations.iter().flatten().any(|place| !self.is_inside(&place.path)) {
            needs.push(EXTERNAL);
        }
        let kind = match self.task.approval().objection(&needs, facts["mightBeDenied"] == true) {
            None => PermissionOptionKind::AllowOnce,
            Some(objection) => {
                (self.on_progress)(Progress::Note(&refusal_line(&line_of(title), &objection)));
                self.was_refused = true;
                PermissionOptionKind::RejectOnce
            }
        };
        let option = request.options.iter().find(|option| option.kind == kind)?;
        Some(SelectedPermissionOutcome::new(option.option_id.clone()))
    }

    fn is_inside(&self, path: &Path) -> bool {
        let (directory, path) = (&self.task.directory, self.task.directory.join(path));
        // The file may not exist yet, so the nearest folder that does is resolved.
        let real = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        real.zip(directory.canonicalize().ok()).is_some_and(|(real, directory)| real.starts_with(directory))
            && !path.components().any(|part| part == Component::ParentDir)
    }

    pub(super) fn is_too_long(&self) -> bool {
        self.text.len() > MAX_MESSAGE_BYTES
    }

    pub(super) fn finish(self, name: &str, end: End, stderr: &str) -> Result<Answer, AttemptError> {
        let is_whole = matches!(end, End::Stopped(_) | End::Failed(_)) && !self.has_gap.load(Ordering::Relaxed);
        let evidence = match self.session {
            _ if !self.calls.is_empty() => Evidence::Ran,
            Some(_) if !is_whole => Evidence::Unknown,
            _ => Evidence::None,
        };
        let mut retry_after = None;
        let (cause, message) = match end {
            End::Stopped(StopReason::EndTurn) if self.was_refused => {
                (Cause::BadResult, format!("{name} stopped at a refused request; allow it in the agent's settings"))
            }
            _ if self.is_too_long() => {
                (Cause::BadResult, format!("the answer of {name} is over {} MiB", MAX_MESSAGE_BYTES >> 20))
            }
            End::Stopped(StopReason::EndTurn) => return Ok(Answer { text: self.text, ..Answer::default() }),
            End::Stopped(reason) => {
                (Cause::BadResult, format!("{name} stopped early, with the reason {}", json!(reason)))
            }
            End::LongLine => (Cause::Permanent, format!("{name} sent a line of {Oversized}")),
            End::Cancelled => (Cause::Cancelled, "cancelled".into()),
            End::Unsupported(why) => (Cause::Permanent, format!("{name} cannot take the task: {why}")),
            End::Failed(error) => {
                let (data, words) = (error.data.clone().unwrap_or_default(), words_of(&error));
                let status = data["status"].as_u64().and_then(|status| u16::try_from(status).ok());
                retry_after = data["retry_after_ms"].as_u64().map(std::time::Duration::from_millis);
                (Cause::of(data["retryable"].as_bool(), status, &words), format!("{name} failed: {words}"))
            }
            End::Lost(error) => {
                let why = Some(one_line(stderr)).filter(|why| !why.is_empty()).or(error.as_ref().map(words_of));
                let why = why.unwrap_or_else(|| "it gave no reason".into());
                // One that went before it had the prompt would do so again.
                let cause = if self.session.is_some() { Cause::Transient } else { Cause::Permanent };
                (cause, format!("{name} ended without an answer: {why}"))
            }
        };
        let error = AttemptError::new(cause, evidence, message);
        let (session, retry_after) = (self.session.map(|id| id.to_string()), retry_after.or(error.retry_after));
        Err(AttemptError { session, retry_after, ..error })
    }
}

fn line_of(title: &str) -> String {
    let (tool, about) = title.split_once(char::is_whitespace).unwrap_or((title, ""));
    call_line(if tool.is_empty() { "call" } else { tool }, about)
}

/// The official SDKs put the cause of an "Internal error" in its data.
fn words_of(error: &Error) -> String {
    let details = error.data.as_ref().and_then(|data| data.as_str().or(data["details"].as_str()));
    one_line(&details.map_or_else(|| error.message.clone(), |details| format!("{}: {details}", error.message)))
}
