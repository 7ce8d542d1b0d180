//! The events of a session's log. Their JSON is the stored format: see `EVENT_VERSION`.

use serde::{Deserialize, Serialize};

use crate::{
    Answer, Baseline, CallId, Change, Channel, Intent, MessageId, Millis, Mode, ModelId, Outcome, ProjectId, Reply,
    Request, RequestId, Rule, SessionId, StepId, ToolSpec,
};

/// Stored with every event. Raise it, and migrate, when an older event would no longer read the same.
pub const EVENT_VERSION: u32 = 1;

/// An event at its place in a log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    pub session_id: SessionId,
    /// Starts at one and rises by one.
    pub seq: u64,
    #[serde(flatten)]
    pub event: Event,
    pub created_at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
pub enum Event {
    SessionCreated(Setup),
    /// The system prompt and tools of every request from here on.
    ContextFixed(Context),
    MessageAccepted(Message),
    TurnStarted {
        message: MessageId,
    },
    /// The turn's process died, and it waits for its caller to resume it.
    TurnHeld {
        message: MessageId,
    },
    /// Any text of an unfinished reply is withdrawn.
    TurnResumed {
        message: MessageId,
        delivery: Delivery,
    },
    /// Every turn accepted so far is to end.
    CancelRequested {},
    TurnFinished {
        message: MessageId,
        ending: Ending,
    },
    StepStarted {
        step: StepId,
        model: ModelId,
    },
    /// A batch of a reply in progress. `offset` counts the bytes that came before it on its channel.
    TextStreamed {
        step: StepId,
        channel: Channel,
        offset: usize,
        text: String,
    },
    /// The attempt failed. Its text is withdrawn, and the request is sent again at `retry_at`.
    StepRetrying {
        step: StepId,
        failure: Failure,
        retry_at: Millis,
    },
    StepFinished {
        step: StepId,
        reply: Reply,
    },
    PermissionAsked(Request),
    PermissionAnswered {
        request: RequestId,
        #[serde(flatten)]
        answer: Answer,
    },
    CallStarted {
        call: CallId,
        intent: Intent,
    },
    CallFinished {
        call: CallId,
        outcome: Outcome,
    },
    /// Files are about to be changed by an undo or a redo.
    RewindStarted(Rewind),
    RewindFinished {
        refusal: Option<Refusal>,
    },
}

/// Sent to live subscribers only, and never stored.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
pub enum Live {
    /// Tokens as they arrive; `Event::TextStreamed` and `Event::StepFinished` repeat them.
    TextDelta { step: StepId, channel: Channel, offset: usize, text: String },
    /// More output of a running command.
    CallOutput { call: CallId, text: String },
}

/// What a session is made with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub project_id: ProjectId,
    /// The workspace: an absolute path without symlinks.
    pub directory: String,
    pub mode: Mode,
    /// `None` leaves the choice to the settings.
    pub model: Option<ModelId>,
    pub baseline: Baseline,
    pub rules: Vec<Rule>,
    pub limits: Limits,
    /// The name of the token that made the session.
    pub holder: Option<String>,
}

/// Limits on each turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub max_steps: Option<u32>,
    pub max_tool_calls: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub text: String,
    pub mode: Mode,
    pub model: ModelId,
    pub delivery: Delivery,
}

/// What the sender was promised, which decides who resumes the turn after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The sender was told "accepted" and left, so the next server resumes it.
    Acknowledged,
    /// The sender waits for the answer. It sees a crash and may retry elsewhere, so only it may resume.
    Awaited,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ending {
    Answered,
    Cancelled,
    /// It was held, and a newer message took its place.
    Superseded,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    /// For a person: what went wrong and what to do. Never holds a key.
    pub message: String,
    /// Whether the same request could succeed later.
    pub retryable: bool,
    /// The provider's HTTP status.
    pub status: Option<u16>,
    /// The provider's id for the request.
    pub request_id: Option<String>,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), retryable: false, status: None, request_id: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The provider or the way to it failed.
    Provider,
    /// The provider refused the key.
    Auth,
    ContextOverflow,
    /// The provider does not accept `Prompt::force_tool` for this model.
    ForcedToolRefused,
    /// The model or a content filter declined to answer.
    Refusal,
    /// The answer was cut at the model's output limit.
    OutputLimit,
    /// The settings, the model or the workspace cannot be used.
    Setup,
    /// One of the turn's `Limits` was reached.
    Limit,
    /// The model repeated the same calls without end.
    Repetition,
    /// The process died again and again without progress.
    Crashes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// The first turn that is undone afterwards; `None` when everything is redone.
    pub undone_from: Option<MessageId>,
    pub changes: Vec<Change>,
}

/// Why an undo or a redo changed nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The files that are in the way.
    pub files: Vec<String>,
}
