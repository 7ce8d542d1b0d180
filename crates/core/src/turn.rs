//! A turn: one message, and the steps that answer it.

use crate::{
    Call, CallId, CallState, Change, Channel, ContentId, Ending, Failure, Message, MessageId, Millis, ModelId, Reply,
    StepId, Usage,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub message: Message,
    pub accepted_at: Millis,
    pub started: bool,
    pub ending: Option<Ending>,
    /// Its process died, and it waits for its caller.
    pub held: bool,
    pub cancelled: bool,
    pub standing: Standing,
    pub steps: Vec<Step>,
    pub(crate) resumes_without_progress: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InEffect,
    /// Taken back; a redo restores it.
    Undone,
    /// Taken back, and a later turn has started.
    Discarded,
}

/// One model request, with its retries and its calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub model: ModelId,
    pub started_at: Millis,
    /// What has been streamed of a reply that is not complete yet.
    pub draft: Draft,
    pub retries: u32,
    /// The last failed attempt, and when the next one is due.
    pub retry: Option<(Failure, Millis)>,
    pub reply: Option<Reply>,
    pub calls: Vec<Call>,
    /// How many contexts the session had had when the reply came.
    pub(crate) context_count: usize,
    /// The same for steps that make the same calls; `None` without calls.
    pub(crate) fingerprint: Option<ContentId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    reasoning: String,
    text: String,
}

impl Draft {
    pub fn on(&self, channel: Channel) -> &str {
        match channel {
            Channel::Reasoning => &self.reasoning,
            Channel::Text => &self.text,
        }
    }

    /// Adds the part of `text` that is new, and returns it. Nothing is added after a gap.
    pub fn extend<'t>(&mut self, channel: Channel, offset: usize, text: &'t str) -> &'t str {
        let written = match channel {
            Channel::Reasoning => &mut self.reasoning,
            Channel::Text => &mut self.text,
        };
        let new = written.len().checked_sub(offset).and_then(|known| text.get(known..)).unwrap_or_default();
        written.push_str(new);
        new
    }
}

impl Step {
    /// The reply's words on one channel, or as many of them as have been streamed.
    pub fn written(&self, channel: Channel) -> String {
        self.reply.as_ref().map_or_else(|| self.draft.on(channel).to_owned(), |reply| reply.written(channel))
    }
}

impl Turn {
    pub fn id(&self) -> &MessageId {
        &self.message.id
    }

    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    /// Some process should be working on it.
    pub fn is_due(&self) -> bool {
        self.is_open() && !self.held
    }

    /// The text of the last reply.
    pub fn answer(&self) -> String {
        self.steps.last().map(|step| step.written(Channel::Text)).unwrap_or_default()
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.steps.iter().filter_map(|step| step.reply.as_ref()).for_each(|reply| usage += reply.usage);
        usage
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    /// Only the last step can have any.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.last().into_iter().flat_map(|step| &step.calls).filter(|call| call.outcome().is_none())
    }

    pub fn open_call(&self, id: &CallId) -> Option<&Call> {
        self.open_calls().find(|call| call.id == *id)
    }

    /// The step whose reply has not come yet.
    pub fn open_step(&self) -> Option<&Step> {
        self.steps.last().filter(|step| step.reply.is_none())
    }

    /// What each call changed, oldest first.
    pub fn changes(&self) -> impl Iterator<Item = &[Change]> {
        self.calls().filter_map(Call::outcome).map(|outcome| &*outcome.changes).filter(|changes| !changes.is_empty())
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.open_calls().any(|call| matches!(call.state, CallState::Asking(_)))
    }
}
