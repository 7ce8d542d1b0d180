//! Finished turns as plain values, and the shortest log that recreates them under new ids. Forks, imports and a host's
//! history all use it.

use serde_json::Value;
use sprag_core::{
    Author, Call, CallId, Cause, Charge, Compaction, Correction, Ending, Event, Intent, Message, MessageId, Millis,
    ModelId, Outcome, Reply, Step, StepId, ToolDetail, Turn, UndoState,
};

use crate::clock;

/// Events, each with the time at which it happened.
pub type Timeline = Vec<(Millis, Event)>;

#[derive(Clone, Debug)]
pub struct PastTurn {
    pub message: Message,
    pub undo_state: UndoState,
    pub accepted_at: Millis,
    /// `None` if it ended in the queue, so that the model never saw it.
    pub started_at: Option<Millis>,
    pub steps: Vec<PastStep>,
    pub charges: Vec<Charge>,
    pub structured: Option<Value>,
    pub ending: Ending,
    pub finished_at: Millis,
}

#[derive(Clone, Debug)]
pub struct PastStep {
    pub model: ModelId,
    pub author: Author,
    pub started_at: Millis,
    pub reply: Reply,
    pub replied_at: Millis,
    pub cost_usd: Option<f64>,
    /// One for each of the reply's proposals.
    pub calls: Vec<PastCall>,
    pub compaction: Option<Compaction>,
    pub correction: Option<Correction>,
}

#[derive(Clone, Debug, Default)]
pub struct PastCall {
    /// `None` if it was refused.
    pub start: Option<(Millis, Intent)>,
    pub outcome: Outcome,
    pub finished_at: Millis,
}

impl PastTurn {
    /// `None` while the turn is open. Steps that got no reply are left out.
    pub fn of(turn: &Turn) -> Option<Self> {
        let (message, steps) = history_of(turn);
        Some(Self {
            ending: turn.ending.clone()?,
            finished_at: turn.finished_at?,
            message,
            undo_state: turn.undo_state,
            accepted_at: turn.accepted_at,
            started_at: turn.started_at,
            steps,
            charges: turn.charges.clone(),
            structured: turn.structured.clone(),
        })
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut PastCall> {
        self.steps.iter_mut().flat_map(|step| &mut step.calls)
    }

    /// Returns the turn's new id. Whatever its undo state, the turn is left in effect.
    pub fn append_to(self, timeline: &mut Timeline) -> MessageId {
        let id = MessageId::new(clock::id_seed());
        timeline.push((self.accepted_at, Event::MessageAccepted(Box::new(Message { id: id.clone(), ..self.message }))));
        timeline.extend(self.started_at.map(|at| (at, Event::TurnStarted { message: id.clone() })));
        self.steps.into_iter().for_each(|step| step.append_to(timeline));
        let charged = |charge| (self.finished_at, Event::Charged { message: id.clone(), charge });
        timeline.extend(self.charges.into_iter().map(charged));
        timeline.extend(self.structured.map(|value| (self.finished_at, Event::AnswerAccepted { value })));
        timeline.push((self.finished_at, Event::TurnFinished { message: id.clone(), ending: self.ending }));
        id
    }
}

/// A copy has no jobs or hooks, so the report of one becomes a note on whatever the model saw before it.
fn history_of(turn: &Turn) -> (Message, Vec<PastStep>) {
    let (mut message, mut steps) = (turn.message.clone(), Vec::<PastStep>::new());
    for (step, past) in turn.steps.iter().filter_map(|step| Some((step, PastStep::of(step)?))) {
        for report in step.reports() {
            match steps.iter_mut().rfind(|step| step.author != Author::Summary).map(|step| &mut step.correction) {
                Some(Some(correction)) => correction.text.extend(["\n\n", report]),
                Some(none) => *none = Some(Correction { cause: Cause::Provider, text: report.into() }),
                None => message.options.notes.push(report.into()),
            }
        }
        steps.push(past);
    }
    (message, steps)
}

impl PastStep {
    /// A reply of the model's that took no time and cost nothing.
    pub fn new(model: ModelId, reply: Reply, calls: Vec<PastCall>, at: Millis) -> Self {
        let (author, cost_usd, compaction, correction) = (Author::Model, Some(0.0), None, None);
        Self { model, author, started_at: at, reply, replied_at: at, cost_usd, calls, compaction, correction }
    }

    fn of(step: &Step) -> Option<Self> {
        Some(Self {
            reply: step.reply.clone()?,
            replied_at: step.replied_at?,
            model: step.model.clone(),
            author: step.author,
            started_at: step.started_at,
            cost_usd: step.cost_usd,
            calls: step.calls.iter().map(PastCall::of).collect::<Option<_>>()?,
            compaction: step.compaction.clone(),
            correction: step.correction.clone(),
        })
    }

    pub(crate) fn append_to(self, timeline: &mut Timeline) {
        let Self { model, author, started_at, reply, replied_at, cost_usd, calls, compaction, correction } = self;
        let step = StepId::new(clock::id_seed());
        timeline.push((started_at, Event::StepStarted { step: step.clone(), model, author }));
        timeline.push((replied_at, Event::StepFinished { step: step.clone(), reply, cost_usd }));
        timeline.extend(compaction.map(|compaction| (replied_at, Event::Compacted(compaction))));
        for (ordinal, PastCall { start, outcome, finished_at }) in calls.into_iter().enumerate() {
            let call = CallId::of(&step, ordinal);
            timeline.extend(start.map(|(at, intent)| (at, Event::CallStarted { call: call.clone(), intent })));
            timeline.push((finished_at, Event::CallFinished { call, outcome }));
        }
        timeline.extend(correction.map(|correction| (replied_at, Event::AnswerRejected { step, correction })));
    }
}

impl PastCall {
    fn of(call: &Call) -> Option<Self> {
        let start = call.started_at.zip(call.intent.clone());
        let mut outcome = call.outcome()?.clone();
        // A job stays with the session that started it.
        match outcome.detail {
            ToolDetail::Job => (outcome.detail, outcome.files.untracked) = (ToolDetail::None, true),
            ToolDetail::CommandWithJob(exit) => outcome.detail = exit.into(),
            _ => {}
        }
        Some(Self { start, outcome, finished_at: call.finished_at? })
    }
}
