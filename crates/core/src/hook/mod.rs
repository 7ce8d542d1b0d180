//! Hooks as the log knows them: what set them off, which ones ran, and what they decided together.

mod fold;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CallId, Change, Delivery, JobPolicy, Mask, MessageId, Session, UndoState, is_default};

/// Spelled as in Claude Code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    Notification,
    Stop,
    SubagentStart,
    SubagentStop,
    PreCompact,
    PostCompact,
    SessionEnd,
}

impl HookEvent {
    pub const ALL: [Self; 13] = [
        Self::SessionStart,
        Self::UserPromptSubmit,
        Self::PreToolUse,
        Self::PermissionRequest,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::Notification,
        Self::Stop,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::PreCompact,
        Self::PostCompact,
        Self::SessionEnd,
    ];

    /// Whether its hooks decide if a prompt or a call may go ahead.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::UserPromptSubmit | Self::PreToolUse | Self::PermissionRequest)
    }

    pub fn is_about_tool(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PermissionRequest | Self::PostToolUse | Self::PostToolUseFailure)
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One occurrence of a [`HookEvent`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookTrigger {
    /// The same in any process that comes to this point.
    pub id: CallId,
    pub event: HookEvent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<MessageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// No turn waits for its hooks, and their verdict decides nothing. The model gets it with a later request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_async: bool,
    /// Its hooks are async, and an objection of theirs wakes an idle session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wakes: bool,
}

impl HookTrigger {
    /// `subject` tells it from the session's other occurrences of the event.
    pub fn new(event: HookEvent, subject: impl fmt::Display) -> Self {
        let id = CallId::of_hooks(&format!("{event} {subject}"));
        Self { id, event, message: None, call: None, is_async: false, wakes: false }
    }

    /// The same occurrence, for its hooks that nothing waits for.
    pub fn to_async(&self) -> Self {
        Self { id: CallId::of_hooks(self.id.as_str()), is_async: true, ..self.clone() }
    }

    /// The same occurrence, for its hooks that can wake the session.
    pub fn to_waking(&self) -> Self {
        Self { id: CallId::of_hooks(&format!("waking {}", self.id)), is_async: true, wakes: true, ..self.clone() }
    }
}

/// One hook, given one input. A patch is one input for each of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    /// It runs at most once under this id.
    pub id: CallId,
    /// The fingerprint by which the hook is found in the settings.
    pub hook: String,
    pub name: String,
    pub input: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookVerdict {
    /// Why the prompt, call, answer or compaction is refused. After a call, feedback for the model.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Option<String>,
    /// Why the turn must end.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Option<String>,
    /// Why a person must approve the call.
    #[serde(skip_serializing_if = "is_default")]
    pub ask: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allow: bool,
    /// They replace the call's.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Option<String>,
    /// For the model.
    #[serde(skip_serializing_if = "is_default")]
    pub context: Option<String>,
    /// For people: failures, and the hooks' own messages.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// What the hooks did to the files that the call had edited. Undo takes it back with the edit.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
}

impl HookVerdict {
    pub(crate) fn hide(&mut self, mask: &Mask) {
        let Self { block, stop, ask, context, warnings, .. } = self;
        mask.hide_all([block, stop, ask, context].into_iter().flatten().chain(warnings));
    }
}

/// The hooks that a trigger has started.
#[derive(Clone, Debug, PartialEq)]
pub struct StartedHooks {
    pub trigger: HookTrigger,
    pub runs: Vec<HookRun>,
    /// `None` until all have ended.
    pub verdict: Option<HookVerdict>,
}

/// What the model is told of an async verdict.
#[derive(Clone, Debug, PartialEq)]
pub struct HookReport {
    pub wakes: bool,
    pub(crate) seq: u64,
    pub(crate) text: String,
    /// The turn in which the hooks started.
    turn: MessageId,
}

impl StartedHooks {
    pub fn is_open_notification(&self) -> bool {
        self.trigger.event == HookEvent::Notification && self.verdict.is_none()
    }
}

impl Session {
    pub fn started_hooks(&self, trigger: &CallId) -> Option<&StartedHooks> {
        self.hooks.iter().rfind(|hooks| hooks.trigger.id == *trigger)
    }

    /// The running hooks that a server must collect, whichever one started them, since they may wake the session.
    pub fn hooks_to_watch(&self) -> impl Iterator<Item = &HookTrigger> {
        let open = self.hooks.iter().filter(|it| it.trigger.wakes && it.verdict.is_none()).map(|it| &it.trigger);
        open.filter(|trigger| {
            trigger.message.as_ref().and_then(|id| self.turn(id)).is_some_and(|turn| {
                turn.message.delivery == Delivery::Acknowledged && self.job_policy(turn) == JobPolicy::Wake
            })
        })
    }

    /// What async hooks have said that the model is still to hear: not that about a turn which has been undone.
    pub fn hook_reports_in_effect(&self) -> impl Iterator<Item = &HookReport> {
        let is_in_effect = |id: &MessageId| self.turn(id).is_some_and(|turn| turn.undo_state == UndoState::InEffect);
        self.hook_reports.iter().filter(move |report| is_in_effect(&report.turn))
    }

    /// What the guards have said about a call.
    pub fn verdicts_on<'a>(&'a self, call: &'a CallId) -> impl Iterator<Item = &'a HookVerdict> {
        let guards = self.hooks.iter().filter(|it| it.trigger.event.is_guard() && !it.trigger.is_async);
        guards.filter(move |it| it.trigger.call.as_ref() == Some(call)).filter_map(|it| it.verdict.as_ref())
    }

    /// The last one that hooks have given since the latest turn started.
    pub fn hook_warning(&self) -> Option<&String> {
        self.hooks.iter().rev().find_map(|it| it.verdict.as_ref()?.warnings.last())
    }

    /// Whether a hook has been started under this id, and its result is not in the log yet.
    pub fn awaits_hook(&self, id: &CallId) -> bool {
        self.hooks.iter().any(|it| it.verdict.is_none() && it.runs.iter().any(|run| run.id == *id))
    }
}
