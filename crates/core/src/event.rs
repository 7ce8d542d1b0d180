//! The events of a session's log. Their JSON is the stored format: see `EVENT_VERSION`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Amendment, Answer, Ask, Author, CallId, CallStatus, Change, Channel, Charge, Compaction, Context, Correction,
    Delivery, ElicitationAnswer, Ending, Failure, Intent, Message, MessageId, Millis, ModelId, Outcome, Question,
    QuestionId, Repair, Reply, Request, RequestId, Retry, SessionId, Setup, StepId, TaskEvent,
};

/// The highest [`Event::version`]. Raise it, and migrate, when an older event would no longer read the same. Raise
/// it for a new kind of event too, or an older Sprag reports the log as damaged instead of as newer.
pub const EVENT_VERSION: u32 = 3;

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
    SessionCreated(Box<Setup>),
    SessionAmended(Amendment),
    /// All before this happened elsewhere, in the session `origin`. It is never resumed, and chooses no model or agent.
    SessionImported {
        origin: SessionId,
    },
    /// The system prompt and tools of every request from here on.
    ContextFixed(Context),
    MessageAccepted(Box<Message>),
    TurnStarted {
        message: MessageId,
    },
    /// The turn is paused until somebody resumes it: after a crash, for a host's results, or for a stated reason.
    TurnHeld {
        message: MessageId,
        /// Set when its settings or its folder cannot be used, or the turn ahead of it has failed.
        #[serde(rename = "obstacle")]
        reason: Option<String>,
    },
    /// Any text of an unfinished reply is withdrawn.
    TurnResumed {
        message: MessageId,
        delivery: Delivery,
        /// The model that it goes on with, if a later message has chosen another.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<ModelId>,
    },
    /// One turn is to end, or else every turn accepted so far.
    CancelRequested {
        message: Option<MessageId>,
    },
    /// The current turn has run out of time, and is to end like a cancelled one.
    TurnStopped {
        failure: Failure,
    },
    TurnFinished {
        message: MessageId,
        ending: Ending,
    },
    StepStarted {
        step: StepId,
        model: ModelId,
        author: Author,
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
        /// How the request is changed, if the provider refused it. That is not a wait, and uses up no retry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repair: Option<Repair>,
    },
    StepFinished {
        step: StepId,
        reply: Reply,
        /// `None` if the price or the usage is unknown.
        cost_usd: Option<f64>,
    },
    /// A request of the turn was paid for and made no step: a failed attempt, or a title.
    Charged {
        message: MessageId,
        #[serde(flatten)]
        charge: Charge,
    },
    /// Committed together with its summary, which is the last step.
    Compacted(Compaction),
    /// The turn's model has failed for good, and this one goes on. Any text of an unfinished reply is withdrawn.
    ModelReplaced {
        model: ModelId,
        failure: Failure,
    },
    /// The turn's answer, which fits its schema.
    AnswerAccepted {
        value: Value,
    },
    /// The answer is not good enough, and the model is told why.
    AnswerRejected {
        step: StepId,
        correction: Correction,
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
    /// The pending permission requests of the call's subagent and of those below it. They replace the earlier list.
    AsksRelayed {
        call: CallId,
        asks: Vec<Ask>,
        /// Set while one of them waits for its provider.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        waiting: Option<Box<Retry>>,
    },
    /// The MCP server of a running call has questions for the user. The call's result closes them too.
    ElicitationOpened {
        call: CallId,
        id: QuestionId,
        questions: Vec<Question>,
    },
    ElicitationClosed {
        call: CallId,
        id: QuestionId,
        #[serde(flatten)]
        answer: ElicitationAnswer,
    },
    CallFinished {
        call: CallId,
        outcome: Outcome,
    },
    /// A command that went on after its call had returned is over. `outcome` has its last output and all its changes.
    JobEnded {
        job: u32,
        outcome: Outcome,
    },
    /// Files are about to be changed by an undo or a redo.
    RewindStarted(Rewind),
    RewindFinished {
        refusal: Option<RewindRefusal>,
    },
    /// Each of these runs at most once, whichever process collects it.
    HooksStarted {
        #[serde(flatten)]
        trigger: crate::HookTrigger,
        runs: Vec<crate::HookRun>,
    },
    HooksFinished {
        #[serde(flatten)]
        trigger: crate::HookTrigger,
        verdict: Box<crate::HookVerdict>,
    },
    Task(TaskEvent),
}

impl Event {
    /// The first format that has this kind of event. It is stored with the event.
    pub fn version(&self) -> u32 {
        match self {
            Self::Task(_) => 3,
            // An older Sprag would run it as a plain session.
            Self::SessionCreated(setup) if setup.task.is_some() => 3,
            Self::JobEnded { .. } | Self::ElicitationOpened { .. } | Self::ElicitationClosed { .. } => 3,
            Self::HooksStarted { .. }
            | Self::HooksFinished { .. }
            | Self::AnswerRejected { correction: Correction { cause: crate::Cause::Hook, .. }, .. }
            | Self::TurnFinished { ending: Ending::Failed(Failure { cause: crate::Cause::Hook, .. }), .. } => 3,
            Self::Charged { .. } => 2,
            _ => 1,
        }
    }

    /// Whether the text that has been streamed of an unfinished reply no longer counts.
    pub fn withdraws_text(&self) -> bool {
        matches!(
            self,
            Self::StepStarted { .. }
                | Self::StepRetrying { .. }
                | Self::ModelReplaced { .. }
                | Self::TurnHeld { .. }
                | Self::TurnResumed { .. }
                | Self::TurnFinished { .. }
        )
    }

    /// True for what a caller has been told is recorded, and for the start of a call with an effect. Any other event
    /// that is lost is worked out again.
    pub fn must_survive_power_loss(&self) -> bool {
        match self {
            Self::CallStarted { intent, .. } => !matches!(intent, Intent::Read { .. } | Intent::Internal),
            // A person has answered or dismissed a question.
            Self::CallFinished { outcome, .. } => outcome.answers().is_some() || outcome.status == CallStatus::Denied,
            Self::Task(event) => event.must_survive_power_loss(),
            Self::MessageAccepted(_)
            | Self::SessionAmended(_)
            | Self::SessionImported { .. }
            | Self::TurnResumed { .. }
            | Self::TurnStopped { .. }
            | Self::HooksStarted { .. }
            | Self::CancelRequested { .. }
            | Self::PermissionAnswered { .. }
            | Self::ElicitationClosed { .. }
            | Self::TurnFinished { .. }
            | Self::RewindStarted(_)
            | Self::RewindFinished { .. } => true,
            _ => false,
        }
    }
}

/// Sent to live subscribers only, and never stored.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
pub enum Live {
    /// Tokens as they arrive; `Event::TextStreamed` and `Event::StepFinished` repeat them.
    TextDelta { step: StepId, channel: Channel, offset: usize, text: String },
    /// The model is still writing its call number `index`.
    CallProgress { step: StepId, index: usize, tool: String, argument_chars: usize },
    /// More output of a running command.
    CallOutput { call: CallId, text: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    /// The first turn that is undone afterwards; `None` when everything is redone.
    pub undone_from: Option<MessageId>,
    pub changes: Vec<Change>,
    /// If set, it holds all the changes. `changes` then leaves out folders, git's own files, and `unlisted` others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<crate::JournalId>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub unlisted: u64,
    /// The git branch that the workspace is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

/// Why an undo or a redo changed nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RewindRefusal {
    pub message: String,
    /// The files that are in the way.
    pub files: Vec<String>,
}
