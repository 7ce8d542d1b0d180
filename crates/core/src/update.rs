//! What a front end shows of a session. The [`Interpreter`](crate::Interpreter) makes these from events.

use std::fmt;
use std::sync::Arc;

use crate::{
    Ask, Author, Call, CallId, CallStatus, Channel, Ending, Failure, Message, MessageId, Millis, ModelId, Record,
    RequestId, Retry, Session, Step, StepId, Turn, Usage,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// A message has joined the queue.
    MessageAccepted(Box<Message>),
    /// A turn starts, or goes on after it was held or had failed.
    TurnStarted {
        is_resumed: bool,
    },
    /// A step's text starts here, empty. A client that reconnects gets it again for the step in progress.
    StepStarted {
        step: StepId,
        author: Author,
    },
    /// More of the model's reply. Append it: nothing comes twice, and a compaction's summary never comes.
    Text {
        step: StepId,
        channel: Channel,
        text: String,
    },
    /// The step's text so far, on both channels, no longer counts. Another attempt may follow.
    TextWithdrawn {
        step: StepId,
    },
    /// The model is still writing its call number `index`.
    CallProgress {
        index: usize,
        tool: String,
        argument_chars: usize,
    },
    /// The step's text is complete. Its calls follow.
    ReplyFinished {
        step: StepId,
        model: ModelId,
        usage: Usage,
        has_calls: bool,
    },
    /// A call has been proposed, is asking, has started or has finished. Its approval shows as `RequestClosed`.
    /// A started call comes again when its MCP server asks the user something, and when that is answered.
    Call {
        author: Author,
        call: Box<Call>,
    },
    /// More output of a running command.
    CallOutput {
        call: CallId,
        text: String,
    },
    /// A call of the session or of one of its subagents needs permission.
    RequestOpened(Box<Ask>),
    RequestClosed(RequestId),
    Notice(UserNotice),
    /// A model request has failed, and is sent again at `until`.
    Waiting {
        failure: Failure,
        since: Millis,
        until: Millis,
    },
    /// The turn has stopped without ending. It needs its caller, its host or a mended setting to go on.
    TurnHeld {
        reason: Option<String>,
    },
    TurnFinished(Ending),
    /// An undo or a redo has finished. `undone_from` is the first turn that is now undone.
    Rewound {
        undone_from: Option<MessageId>,
    },
}

/// The updates that one event or live frame makes.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The message whose turn they are about. An undo is about none.
    pub turn: Option<MessageId>,
    pub updates: Vec<Update>,
    /// The event that made them, if they come from the log.
    pub record: Option<Arc<Record>>,
}

/// What Sprag itself has to say, apart from the model.
#[derive(Clone, Debug, PartialEq)]
pub enum UserNotice {
    Warning(String),
    Fallback { model: ModelId, failure: Failure },
    Compacted,
    AnswerRejected { reason: String },
    JobEnded { job: u32, status: CallStatus, code: Option<i32> },
}

impl fmt::Display for UserNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warning(warning) => write!(f, "warning: {warning}"),
            Self::Fallback { model, failure } => write!(f, "Going on with {model}. The last model: {failure}"),
            Self::JobEnded { job, code: Some(code), .. } => write!(f, "Job {job} ended with exit code {code}."),
            Self::JobEnded { job, status: CallStatus::Unknown, .. } => {
                write!(f, "Job {job} was lost, and its outcome is unknown.")
            }
            Self::JobEnded { job, .. } => write!(f, "Job {job} was stopped."),
            Self::Compacted => write!(f, "Compacted the history."),
            Self::AnswerRejected { reason } => write!(f, "The answer was sent back. {reason}"),
        }
    }
}

impl Update {
    /// For a front end that cannot take text back.
    pub const WITHDRAWN: &str = "The unfinished reply above is withdrawn.";

    /// The update as a sentence, for front ends that only append lines. `None` for those that they draw, or leave out.
    pub fn note(&self) -> Option<String> {
        match self {
            Self::TextWithdrawn { .. } => Some(Self::WITHDRAWN.into()),
            Self::Notice(notice) => Some(notice.to_string()),
            Self::Waiting { failure, since, until } => {
                let seconds = until.since(*since).as_secs_f64();
                Some(format!("Trying again in {seconds:.1} s. The last attempt: {failure}"))
            }
            _ => None,
        }
    }
}

impl From<Retry> for Update {
    fn from(Retry { failure, since, until }: Retry) -> Self {
        Self::Waiting { failure, since, until }
    }
}

impl Step {
    /// The step as it is now, for a front end that did not see it happen. Each call comes once, in its latest state.
    pub fn updates(&self) -> Vec<Update> {
        let mut updates = vec![Update::StepStarted { step: self.id.clone(), author: self.author }];
        if self.author == Author::Model {
            let texts = Channel::ALL.map(|channel| (channel, self.written(channel)));
            let text = |(channel, text)| Update::Text { step: self.id.clone(), channel, text };
            updates.extend(texts.into_iter().filter(|(_, text)| !text.is_empty()).map(text));
            updates.extend(self.reply.as_ref().map(|reply| Update::ReplyFinished {
                step: self.id.clone(),
                model: self.model.clone(),
                usage: reply.usage,
                has_calls: !self.calls.is_empty(),
            }));
        }
        updates.extend(self.calls.iter().map(|call| Update::Call { author: self.author, call: call.clone().into() }));
        updates.extend(self.compaction.as_ref().map(|_| Update::Notice(UserNotice::Compacted)));
        updates
    }
}

impl Session {
    /// What is in progress, for a front end that joins now: the reply so far or the wait, and what is open.
    pub fn in_progress(&self) -> Batch {
        let turn = self.current_turn();
        let mut updates = match turn.and_then(|turn| turn.steps.last()) {
            Some(step) if step.reply.is_none() => step.updates(),
            Some(step) => {
                let open = step.calls.iter().filter(|call| call.outcome().is_none());
                open.map(|call| Update::Call { author: step.author, call: call.clone().into() }).collect()
            }
            None => Vec::new(),
        };
        updates.extend(turn.and_then(Turn::waiting).cloned().map(Update::from));
        updates.extend(self.asks().into_iter().map(|ask| Update::RequestOpened(ask.into())));
        Batch { turn: turn.map(|turn| turn.id().clone()), updates, record: None }
    }
}
