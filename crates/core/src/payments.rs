//! The requests that a session has paid for, one by one. Its subagents' are in their own sessions.

use crate::{Author, Charge, Millis, Session, Step, Stop, Turn};

impl Session {
    /// A fork starts with copies of finished turns, which happened in the original.
    pub fn own_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| turn.finished_at != Some(self.created_at))
    }

    /// Each with its time. A request that made no step has the time of its turn's end.
    pub fn payments(&self) -> impl Iterator<Item = (Millis, Charge)> {
        self.own_turns().flat_map(|turn| {
            let end = turn.finished_at.unwrap_or(self.updated_at);
            let steps = turn.steps.iter().filter_map(|step| step.replied_at.zip(step.payment()));
            steps.chain(turn.charges.iter().map(move |charge| (end, charge.clone())))
        })
    }
}

impl Step {
    /// `None` unless a model has replied.
    pub fn payment(&self) -> Option<Charge> {
        let reply = self.reply.as_ref().filter(|_| matches!(self.author, Author::Model | Author::Summary))?;
        // A reply that was cut short reports no usage, and says nothing about the price.
        let cost_usd = self.cost_usd.or((reply.stop == Stop::Cancelled).then_some(0.0));
        Some(Charge { model: self.model.clone(), usage: reply.usage, cost_usd })
    }
}
