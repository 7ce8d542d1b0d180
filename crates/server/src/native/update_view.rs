//! An update as the native API sends it.

use serde::Serialize;
use sprag_core::{MessageId, SessionId, Update, UserNotice};
use utoipa::ToSchema;

use super::enums::{Author, Channel};
use super::view::{Call, Failure, PermissionRequest, TurnState, Usage};

#[derive(Serialize, ToSchema)]
#[schema(as = Update)]
pub(super) struct UpdateView {
    session_id: String,
    /// The message whose turn it is about. Null for `rewound`.
    message_id: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    kind: Kind,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    /// The message has joined the queue.
    MessageAccepted {
        text: String,
        /// Sprag has written it, as when a landing sends a task back or a job's end wakes the session.
        is_automatic: bool,
    },
    TurnStarted {
        resumed: bool,
    },
    /// The step's text starts here, empty. It comes again for the step in progress when a stream begins.
    StepStarted {
        step_id: String,
        author: Author,
    },
    /// Append it to the step's text on this channel.
    Text {
        step_id: String,
        channel: Channel,
        text: String,
    },
    /// Discard the step's text on both channels. Another attempt may follow.
    TextWithdrawn {
        step_id: String,
    },
    /// The model is still writing its call number `index`.
    CallProgress {
        index: usize,
        tool: String,
        argument_chars: usize,
    },
    /// The step's text is complete. If it has calls, they follow.
    ReplyFinished {
        step_id: String,
        model: String,
        usage: Usage,
        has_calls: bool,
    },
    /// The call as it is now. It replaces any earlier one with this id.
    Call {
        author: Author,
        call: Call,
    },
    /// More output of a running command. It is live, so a client that reconnects may miss some.
    CallOutput {
        call_id: String,
        text: String,
    },
    /// A call of the session or of a subagent needs permission.
    RequestOpened {
        request: PermissionRequest,
    },
    RequestClosed {
        request_id: String,
    },
    /// Sprag's own words for the person.
    Notice {
        kind: NoticeKind,
        text: String,
    },
    /// A model request has failed, and is sent again at `until`, in milliseconds since the Unix epoch.
    Waiting {
        failure: Failure,
        until: u64,
    },
    /// The turn has stopped without ending, and waits to be resumed.
    TurnHeld {
        reason: Option<String>,
    },
    TurnFinished {
        state: TurnState,
        failure: Option<Failure>,
    },
    /// An undo or a redo has finished. The turns from `undone_from` on are now undone.
    Rewound {
        undone_from: Option<String>,
    },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NoticeKind {
    Warning,
    Fallback,
    Compacted,
    AnswerRejected,
    JobEnded,
}

impl UpdateView {
    pub(super) fn new(session: &SessionId, message: Option<&MessageId>, update: Update) -> Self {
        Self { session_id: session.to_string(), message_id: message.map(ToString::to_string), kind: update.into() }
    }
}

impl From<Update> for Kind {
    fn from(update: Update) -> Self {
        match update {
            Update::MessageAccepted(message) => Self::MessageAccepted {
                is_automatic: message.options.woken_by.is_some()
                    || message.id.is_of_landing()
                    || message.id.is_of_hook(),
                text: message.text,
            },
            Update::TurnStarted { is_resumed } => Self::TurnStarted { resumed: is_resumed },
            Update::StepStarted { step, author } => {
                Self::StepStarted { step_id: step.to_string(), author: author.into() }
            }
            Update::Text { step, channel, text } => {
                Self::Text { step_id: step.to_string(), channel: channel.into(), text }
            }
            Update::TextWithdrawn { step } => Self::TextWithdrawn { step_id: step.to_string() },
            Update::CallProgress { index, tool, argument_chars } => Self::CallProgress { index, tool, argument_chars },
            Update::ReplyFinished { step, model, usage, has_calls } => {
                Self::ReplyFinished { step_id: step.to_string(), model: model.into(), usage: usage.into(), has_calls }
            }
            Update::Call { author, call } => Self::Call { author: author.into(), call: Call::of(&call) },
            Update::CallOutput { call, text } => Self::CallOutput { call_id: call.to_string(), text },
            Update::RequestOpened(ask) => Self::RequestOpened { request: PermissionRequest::of(*ask) },
            Update::RequestClosed(id) => Self::RequestClosed { request_id: id.to_string() },
            Update::Notice(notice) => {
                let kind = match notice {
                    UserNotice::Warning(_) => NoticeKind::Warning,
                    UserNotice::Fallback { .. } => NoticeKind::Fallback,
                    UserNotice::JobEnded { .. } => NoticeKind::JobEnded,
                    UserNotice::Compacted => NoticeKind::Compacted,
                    UserNotice::AnswerRejected { .. } => NoticeKind::AnswerRejected,
                };
                Self::Notice { kind, text: notice.to_string() }
            }
            Update::Waiting { failure, until, .. } => Self::Waiting { failure: failure.into(), until: until.0 },
            Update::TurnHeld { reason } => Self::TurnHeld { reason },
            Update::TurnFinished(ending) => {
                let (state, failure) = TurnState::of(ending);
                Self::TurnFinished { state, failure }
            }
            Update::Rewound { undone_from } => Self::Rewound { undone_from: undone_from.map(|id| id.to_string()) },
        }
    }
}
