//! The reply in progress, as one connection's client has it.
//!
//! Every reply of the model's opens one reasoning and one text at its start, and the history has both from then on.
//! Tokens reach the log later than the stream, so a client that fetched the history between the two would otherwise
//! lack the item that they are to be added to.

use serde_json::{Value, json};
use sprag_core::{Channel, PartialReply, SessionId, Step, StepId, Turn};

use crate::frame::Frame;
use crate::shape;

pub(crate) struct Reply {
    session: SessionId,
    pub(crate) step: StepId,
    shown: PartialReply,
    /// The client has the reasoning of an attempt that failed, which only the end of the reasoning replaces.
    has_stale_reasoning: bool,
    /// Takes the notice of a retry off the screen, once the next attempt has begun to answer.
    restart: Option<Frame>,
}

impl Reply {
    pub(crate) fn open(session: &SessionId, step: &StepId, out: &mut Vec<Frame>) -> Self {
        let reply = Self::at(session, step, PartialReply::default());
        out.extend(["session.reasoning.started", "session.text.started"].map(|kind| reply.frame(kind, json!({}))));
        reply
    }

    /// For a client that has connected in the middle, and has fetched what there is so far.
    pub(crate) fn join(session: &SessionId, turn: &Turn, step: &Step) -> Self {
        let restart = (step.retries > 0).then(|| step_started(session, turn, step));
        Self { restart, ..Self::at(session, &step.id, step.partial.clone()) }
    }

    fn at(session: &SessionId, step: &StepId, shown: PartialReply) -> Self {
        let (session, step) = (session.clone(), step.clone());
        Self { session, step, shown, has_stale_reasoning: false, restart: None }
    }

    fn frame(&self, kind: &'static str, mut data: Value) -> Frame {
        (data["assistantMessageID"], data["ordinal"]) = (self.step.as_str().into(), 0.into());
        Frame::about(&self.session, kind, data)
    }

    /// Sends what is new of `text`. After a gap nothing is, until the log fills it.
    pub(crate) fn extend(&mut self, channel: Channel, offset: usize, text: &str, out: &mut Vec<Frame>) {
        let new = self.shown.extend(channel, offset, text);
        if new.is_empty() {
            return;
        }
        out.extend(self.restart.take());
        if channel == Channel::Text {
            out.push(self.frame("session.text.delta", json!({"delta": new})));
        } else if !self.has_stale_reasoning {
            out.push(self.frame("session.reasoning.delta", json!({"delta": new})));
        }
    }

    /// No event removes text, but an end replaces it, and clients go on adding to it afterwards.
    pub(crate) fn withdraw(&mut self, restart: Option<Frame>, out: &mut Vec<Frame>) {
        let shown = std::mem::take(&mut self.shown);
        self.has_stale_reasoning |= !shown.on(Channel::Reasoning).is_empty();
        self.restart = restart.or(self.restart.take());
        if !shown.on(Channel::Text).is_empty() {
            out.push(self.frame("session.text.ended", json!({"text": ""})));
        }
    }

    /// Replaces whatever has been shown with what the log has of the step, which is nothing if no reply came.
    pub(crate) fn finish(mut self, step: &Step, out: &mut Vec<Frame>) {
        let [reasoning, text] = Channel::ALL.map(|channel| step.written(channel));
        out.extend(self.restart.take());
        // Reasoning can be ended only once, so that waits until no other attempt can follow.
        if !reasoning.is_empty() || self.has_stale_reasoning || !self.shown.on(Channel::Reasoning).is_empty() {
            out.push(self.frame("session.reasoning.ended", json!({"text": reasoning})));
        }
        if !text.is_empty() || !self.shown.on(Channel::Text).is_empty() {
            out.push(self.frame("session.text.ended", json!({"text": text})));
        }
    }
}

/// Sent again for a step, it clears the step's error or its notice of a retry.
pub(crate) fn step_started(session: &SessionId, turn: &Turn, step: &Step) -> Frame {
    let (agent, model) = (shape::agent(turn), shape::step_model(turn, step));
    let data = json!({"assistantMessageID": step.id, "agent": agent, "model": model, "started": step.started_at});
    Frame::about(session, "session.step.started", data)
}
