//! A turn: one message, and the steps that answer it.

use serde_json::Value;

use crate::{
    Call, CallId, Change, Channel, ContentId, Ending, Failure, Format, Message, MessageId, Millis, ModelId, Reply,
    StepId, Usage,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub message: Message,
    pub accepted_at: Millis,
    pub accepted_seq: u64,
    pub started: bool,
    pub ending: Option<Ending>,
    pub finished_at: Option<Millis>,
    /// No other turn was due when it finished.
    pub left_idle: bool,
    /// The answer, once one has fitted the message's schema.
    pub structured: Option<Value>,
    /// The provider refused to force a call, so the turn goes on without.
    pub unforced: bool,
    pub(crate) declined: bool,
    /// Its process died, and it waits for its caller.
    pub held: bool,
    /// Why it was last held, if not for a crash.
    pub obstacle: Option<String>,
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
    Discarded {
        at_seq: u64,
    },
}

/// One model request, with its retries and its calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub model: ModelId,
    pub started_at: Millis,
    pub started_seq: u64,
    pub replied_at: Option<Millis>,
    /// What has been streamed of a reply that is not complete yet.
    pub draft: Draft,
    pub retries: u32,
    /// The last failed attempt, and when the next one is due.
    pub retry: Option<(Failure, Millis)>,
    pub reply: Option<Reply>,
    pub calls: Vec<Call>,
    /// Why its text was not accepted as the answer.
    pub correction: Option<String>,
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

    /// It ran commands whose changes could not be tracked.
    pub fn has_untracked_changes(&self) -> bool {
        self.calls().filter_map(Call::outcome).any(|outcome| outcome.untracked)
    }

    /// Whether this step holds the user's own call instead of a model's reply.
    pub fn is_opening(&self, step: &Step) -> bool {
        self.message.extras.opening.is_some() && self.steps.first().is_some_and(|first| first.id == step.id)
    }

    /// The place of the step that made the call, and the call's place in that step.
    pub fn place_of(&self, call: &CallId) -> Option<(usize, usize)> {
        let mut steps = self.steps.iter().enumerate().rev();
        steps.find_map(|(at, step)| Some((at, step.calls.iter().position(|other| other.id == *call)?)))
    }

    /// A person must answer before it can go on.
    pub fn is_asking(&self) -> bool {
        self.open_calls().any(|call| call.waits_until().is_some() || !call.relayed.is_empty())
    }

    /// How many answers have not fitted the schema.
    pub(crate) fn wrong_answers(&self) -> usize {
        let is_wrong =
            |step: &&Step| step.correction.is_some() || step.calls.iter().any(|call| call.tool == Format::TOOL);
        self.steps.iter().filter(is_wrong).count()
    }
}
