//! A turn: one message, and the steps that answer it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Call, CallId, CallStatus, Cause, Change, Channel, Charge, Compaction, ContentId, Ending, Format, Intent, Message,
    MessageId, Millis, ModelId, Outage, Repair, Reply, Retry, Rule, RuleSet, Spend, StepId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub message: Message,
    pub accepted_at: Millis,
    pub accepted_seq: u64,
    pub started_at: Option<Millis>,
    /// For how long its task has been parked, which does not count against its limit on time.
    pub parked: Duration,
    /// With its subagents.
    pub spend: Spend,
    /// The part of `spend` that is neither a step's nor a subagent's.
    pub charges: Vec<Charge>,
    /// The rules that it was accepted under. Logs of format 1 do not have them.
    pub rules: Option<Arc<RuleSet>>,
    /// The session's own rules, as they were then.
    pub session_rules: Arc<[Rule]>,
    pub ending: Option<Ending>,
    pub finished_at: Option<Millis>,
    /// The message whose turn took over, if it ended as `Ending::Steered`.
    pub steered_by: Option<MessageId>,
    /// What the turns that it took over from had changed, which counts for its contract.
    pub(crate) inherited_changes: Vec<Change>,
    /// No other turn was due when it finished.
    pub left_idle: bool,
    /// The answer, once one has fitted the message's schema.
    pub structured: Option<Value>,
    /// The model that has taken over from the message's own.
    pub fallback: Option<ModelId>,
    /// The models that have failed and been replaced.
    pub(crate) replaced: Vec<ModelId>,
    pub outage: Option<Outage>,
    /// Set once it has been cancelled, declined or stopped. It ends so when its open calls are closed.
    pub pending_ending: Option<Ending>,
    /// Its process died, and it waits for its caller.
    pub held: bool,
    /// Why it was last held, if not for a crash.
    pub hold_reason: Option<String>,
    /// It has been resumed, and has made no progress since.
    pub is_just_resumed: bool,
    pub undo_state: UndoState,
    pub steps: Vec<Step>,
    /// How many steps it had when it was last resumed after failing.
    pub(crate) steps_before_resume: usize,
    /// How often its process has died since it last made progress.
    pub resumes_without_progress: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UndoState {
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
    pub author: Author,
    pub cost_usd: Option<f64>,
    pub replied_at: Option<Millis>,
    /// What has been streamed of a reply that is not complete yet.
    pub partial: PartialReply,
    pub retries: u32,
    /// Those of the retries that were not due to an outage.
    pub(crate) bad_replies: u32,
    /// The last failed attempt, and when the next one is due.
    pub retry: Option<Retry>,
    /// What has been tried to make the provider take the request, oldest first.
    pub repairs: Vec<Repair>,
    pub reply: Option<Reply>,
    pub calls: Vec<Call>,
    pub correction: Option<Correction>,
    /// Set for a summary, unless that was discarded.
    pub compaction: Option<Compaction>,
    /// How often a new context or a compaction had changed the prompt's prefix when the reply came.
    pub(crate) prefix_generation: usize,
    /// The same for steps that make the same calls; `None` without calls.
    pub(crate) fingerprint: Option<ContentId>,
    /// The ends of jobs, which its request carries after the history.
    pub job_reports: Vec<crate::JobReport>,
    /// The same for what async hooks have said.
    pub hook_reports: Vec<crate::HookReport>,
}

/// Who wrote a step. Only the model's calls need permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Model,
    /// The step holds the message's opening call.
    User,
    /// The step runs the contract's command.
    Check,
    /// The step's text sums up the history before it. It is empty if the summary failed, and only its cost is left.
    Summary,
}

/// Why an answer was sent back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    /// `Cause::Schema`, `Cause::Contract`, `Cause::Hook`, or `Cause::Provider` for a reply that answers nothing.
    pub cause: Cause,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartialReply {
    reasoning: String,
    text: String,
}

impl PartialReply {
    pub fn is_empty(&self) -> bool {
        self.reasoning.is_empty() && self.text.is_empty()
    }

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
        let new = unseen_text(written.len(), offset, text);
        written.push_str(new);
        new
    }
}

/// The part of a streamed piece that is new to whoever has `known_bytes` of its channel. After a gap, nothing is.
pub fn unseen_text(known_bytes: usize, offset: usize, text: &str) -> &str {
    known_bytes.checked_sub(offset).and_then(|known| text.get(known..)).unwrap_or_default()
}

impl Step {
    /// What its request tells the model of work in the background.
    pub fn reports(&self) -> impl Iterator<Item = &str> {
        let of_jobs = self.job_reports.iter().map(|report| &*report.text);
        of_jobs.chain(self.hook_reports.iter().map(|report| &*report.text))
    }

    /// In the order in which they happened, which among subagents is not the order of the calls.
    pub fn timed_changes(&self) -> Vec<(Millis, &Change)> {
        let mut changes: Vec<_> = self.calls.iter().flat_map(Call::timed_changes).collect();
        if self.calls.iter().filter_map(Call::outcome).filter(|outcome| !outcome.files.changed_at.is_empty()).count()
            > 1
        {
            changes.sort_by_key(|(at, _)| *at);
        }
        changes
    }

    /// The reply's words on one channel, or as many of them as have been streamed.
    pub fn written(&self, channel: Channel) -> String {
        self.reply.as_ref().map_or_else(|| self.partial.on(channel).to_owned(), |reply| reply.written(channel))
    }
}

impl Turn {
    pub fn id(&self) -> &MessageId {
        &self.message.id
    }

    pub fn model(&self) -> &ModelId {
        self.fallback.as_ref().unwrap_or(&self.message.model)
    }

    /// The summaries that the present model has finished since it last replied.
    pub fn summaries_since_reply(&self) -> usize {
        self.steps
            .iter()
            .rev()
            .filter(|step| step.reply.is_some())
            .take_while(|it| it.author == Author::Summary && it.model == *self.model())
            .filter(|step| !step.written(Channel::Text).is_empty())
            .count()
    }

    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    /// Some process should be working on it.
    pub fn is_due(&self) -> bool {
        self.is_open() && !self.held
    }

    pub fn is_started(&self) -> bool {
        self.started_at.is_some()
    }

    pub fn is_cancelled(&self) -> bool {
        self.pending_ending == Some(Ending::Cancelled)
    }

    pub fn model_steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(|step| step.author == Author::Model)
    }

    /// The text of the model's last reply.
    pub fn answer(&self) -> String {
        self.model_steps().next_back().map(|step| step.written(Channel::Text)).unwrap_or_default()
    }

    /// Whether it is held until a host reports on its calls.
    pub fn waits_for_host(&self) -> bool {
        self.held && self.open_calls().any(|call| matches!(call.running(), Some(Intent::Host { .. })))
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

    /// What its calls changed, oldest first.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().flat_map(Step::timed_changes).map(|(_, change)| change)
    }

    /// It ran commands whose changes could not be tracked.
    pub fn has_untracked_changes(&self) -> bool {
        self.calls().filter_map(Call::outcome).any(|outcome| outcome.files.untracked)
    }

    /// The place of the step that made the call, and the call's place in that step.
    pub fn place_of(&self, call: &CallId) -> Option<(usize, usize)> {
        let mut steps = self.steps.iter().enumerate().rev();
        steps.find_map(|(at, step)| Some((at, step.calls.iter().position(|other| other.id == *call)?)))
    }

    /// A person must answer before it can go on.
    pub fn is_asking(&self) -> bool {
        let asks = |call: &Call| call.waits_until().is_some() || call.open_elicitation().is_some();
        self.open_calls().any(|call| asks(call) || !call.relayed.is_empty())
    }

    /// How many answers have been sent back for this cause.
    pub fn corrections(&self, cause: Cause) -> usize {
        let is_refused =
            |call: &Call| call.tool == Format::TOOL && call.outcome().is_some_and(|it| it.status == CallStatus::Failed);
        let is_corrected = |step: &&Step| {
            step.correction.as_ref().is_some_and(|it| it.cause == cause)
                || (cause == Cause::Schema && step.calls.iter().any(is_refused))
        };
        self.steps.iter().filter(is_corrected).count()
    }
}
