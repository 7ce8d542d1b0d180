//! Applies events to a session.

use std::collections::HashMap;

use crate::{
    Answer, Call, CallId, CallState, ContentId, Draft, Event, Message, MessageId, Millis, ModelId, Outcome, Record,
    Reply, RequestId, Rewind, Session, SessionId, Standing, Step, StepId, Turn, Usage, Version,
};

/// An event that cannot follow the ones before it.
#[derive(Debug, thiserror::Error)]
#[error("event {seq} of session {session} does not fit the events before it")]
pub struct BrokenLog {
    pub session: SessionId,
    pub seq: u64,
}

impl BrokenLog {
    fn at(record: &Record) -> Self {
        Self { session: record.session_id.clone(), seq: record.seq }
    }
}

impl Session {
    /// The session that a log's first record creates.
    pub fn begin(record: &Record) -> Result<Self, BrokenLog> {
        let (1, Event::SessionCreated(setup)) = (record.seq, &record.event) else { return Err(BrokenLog::at(record)) };
        Ok(Self {
            id: record.session_id.clone(),
            setup: setup.clone(),
            seq: 1,
            created_at: record.created_at,
            updated_at: record.created_at,
            mode: setup.mode,
            model: setup.model.clone(),
            context: None,
            turns: Vec::new(),
            remembered: Vec::new(),
            usage: Usage::default(),
            undos: Vec::new(),
            rewinding: None,
            rewind_refusal: None,
            seen: HashMap::new(),
            answers: HashMap::new(),
            context_count: 0,
        })
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), BrokenLog> {
        if record.seq != self.seq + 1 || self.fold(&record.event, record.created_at).is_none() {
            return Err(BrokenLog::at(record));
        }
        self.seq = record.seq;
        self.updated_at = record.created_at;
        Ok(())
    }

    /// `None` if the event names something that is not there.
    fn fold(&mut self, event: &Event, at: Millis) -> Option<()> {
        match event {
            Event::SessionCreated(_) => return None,
            Event::ContextFixed(context) => {
                self.context = Some(context.clone());
                self.context_count += 1;
            }
            Event::MessageAccepted(message) => self.accept(message, at),
            Event::TurnStarted { message } => {
                self.turn_mut(message)?.started = true;
                self.discard_undone();
            }
            Event::TurnHeld { message } => {
                let turn = self.turn_mut(message)?;
                turn.held = true;
                withdraw_draft(turn);
            }
            Event::TurnResumed { message, delivery } => {
                let turn = self.turn_mut(message)?;
                turn.message.delivery = *delivery;
                resume(turn);
            }
            Event::CancelRequested {} => {
                for turn in self.turns.iter_mut().filter(|turn| turn.is_open()) {
                    (turn.cancelled, turn.held) = (true, false);
                }
            }
            Event::TurnFinished { message, ending } => {
                let turn =
                    self.turn_mut(message).filter(|turn| turn.is_open() && turn.open_calls().next().is_none())?;
                (turn.ending, turn.held) = (Some(ending.clone()), false);
                withdraw_draft(turn);
            }
            Event::StepStarted { step, model } => self.start_step(step, model, at)?,
            Event::TextStreamed { step, channel, offset, text } => {
                self.open_step_mut(step)?.draft.extend(*channel, *offset, text);
            }
            Event::StepRetrying { step, failure, retry_at } => {
                let step = self.open_step_mut(step)?;
                step.draft = Draft::default();
                step.retries += 1;
                step.retry = Some((failure.clone(), *retry_at));
            }
            Event::StepFinished { step, reply } => self.finish_step(step, reply)?,
            Event::PermissionAsked(request) => {
                self.open_call_mut(&request.call)?.state = CallState::Asking(Box::new(request.clone()));
            }
            Event::PermissionAnswered { request, answer } => self.close_request(request, answer)?,
            Event::CallStarted { call, intent } => {
                let call = self.open_call_mut(call).filter(|call| call.started_at.is_none())?;
                (call.state, call.started_at) = (CallState::Started(intent.clone()), Some(at));
            }
            Event::CallFinished { call, outcome } => self.finish_call(call, outcome, at)?,
            Event::RewindStarted(rewind) => self.rewinding = Some(rewind.clone()),
            Event::RewindFinished { refusal } => {
                let rewind = self.rewinding.take()?;
                self.rewind_refusal = refusal.clone();
                if refusal.is_none() {
                    self.rewind(rewind)?;
                }
            }
        }
        Some(())
    }

    fn accept(&mut self, message: &Message, at: Millis) {
        self.mode = message.mode;
        self.model = Some(message.model.clone());
        self.turns.push(Turn {
            message: message.clone(),
            accepted_at: at,
            started: false,
            ending: None,
            held: false,
            cancelled: false,
            standing: Standing::InEffect,
            steps: Vec::new(),
            resumes_without_progress: 0,
        });
    }

    fn start_step(&mut self, id: &StepId, model: &ModelId, at: Millis) -> Option<()> {
        let turn = self.current_turn_mut().filter(|turn| turn.open_calls().next().is_none())?;
        turn.steps.push(Step {
            id: id.clone(),
            model: model.clone(),
            started_at: at,
            draft: Draft::default(),
            retries: 0,
            retry: None,
            reply: None,
            calls: Vec::new(),
            context_count: 0,
            fingerprint: None,
        });
        Some(())
    }

    fn finish_step(&mut self, id: &StepId, reply: &Reply) -> Option<()> {
        let context_count = self.context_count;
        let step = self.open_step_mut(id)?;
        let calls = reply.proposals().enumerate().map(|(ordinal, proposal)| Call {
            id: CallId::of(id, ordinal),
            tool: proposal.tool.clone(),
            arguments: proposal.arguments.clone(),
            state: CallState::Proposed,
            started_at: None,
            finished_at: None,
        });
        step.calls = calls.collect();
        let inputs: String = step.calls.iter().map(|call| call.input_hash().0).collect();
        step.fingerprint = (!inputs.is_empty()).then(|| ContentId::of(inputs.as_bytes()));
        step.context_count = context_count;
        (step.reply, step.draft, step.retry) = (Some(reply.clone()), Draft::default(), None);
        self.usage += reply.usage;
        self.current_turn_mut()?.resumes_without_progress = 0;
        Some(())
    }

    fn close_request(&mut self, id: &RequestId, answer: &Answer) -> Option<()> {
        let request = self.pending_requests().find(|request| request.id == *id)?.clone();
        if *answer == Answer::AllowRule {
            self.remembered.extend(request.rules());
        }
        let call = self.open_call_mut(&request.call)?;
        // Any other answer comes with the call's result, in the same transaction.
        call.state = if answer.allows() { CallState::Allowed(Box::new(request)) } else { CallState::Proposed };
        self.answers.insert(id.clone(), answer.clone());
        Some(())
    }

    fn finish_call(&mut self, id: &CallId, outcome: &Outcome, at: Millis) -> Option<()> {
        let call = self.open_call_mut(id)?;
        (call.state, call.finished_at) = (CallState::Finished(Box::new(outcome.clone())), Some(at));
        self.current_turn_mut()?.resumes_without_progress = 0;
        if let Some(seen) = &outcome.seen {
            self.seen.insert(seen.path.clone(), seen.content.clone());
        }
        for change in &outcome.changes {
            match &change.after {
                Version::File { content, .. } => self.seen.insert(change.path.clone(), content.clone()),
                _ => self.seen.remove(&change.path),
            };
        }
        Some(())
    }

    fn rewind(&mut self, rewind: Rewind) -> Option<()> {
        let place = |from: &Option<MessageId>| match from {
            Some(message) => self.turns.iter().position(|turn| turn.id() == message),
            None => Some(self.turns.len()),
        };
        let first_undone = place(&rewind.undone_from)?;
        let kept = self.undos.iter().take_while(|undo| place(&undo.undone_from) >= Some(first_undone)).count();
        let is_redo = kept < self.undos.len();
        for (index, turn) in self.turns.iter_mut().enumerate() {
            if turn.standing != Standing::Discarded && !turn.is_open() {
                turn.standing = if index < first_undone { Standing::InEffect } else { Standing::Undone };
            }
        }
        for change in &rewind.changes {
            self.seen.remove(&change.path);
        }
        if is_redo {
            self.undos.truncate(kept);
        } else {
            self.undos.push(rewind);
        }
        Some(())
    }

    fn discard_undone(&mut self) {
        self.undos.clear();
        for turn in self.turns.iter_mut().filter(|turn| turn.standing == Standing::Undone) {
            turn.standing = Standing::Discarded;
        }
    }

    fn turn_mut(&mut self, message: &MessageId) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.id() == message)
    }

    fn current_turn_mut(&mut self) -> Option<&mut Turn> {
        self.turns.iter_mut().find(|turn| turn.is_open())
    }

    fn open_step_mut(&mut self, id: &StepId) -> Option<&mut Step> {
        self.current_turn_mut()?.steps.last_mut().filter(|step| step.id == *id && step.reply.is_none())
    }

    fn open_call_mut(&mut self, id: &CallId) -> Option<&mut Call> {
        let calls = &mut self.current_turn_mut()?.steps.last_mut()?.calls;
        calls.iter_mut().find(|call| call.id == *id && call.outcome().is_none())
    }
}

fn withdraw_draft(turn: &mut Turn) {
    if let Some(step) = turn.steps.last_mut() {
        step.draft = Draft::default();
    }
}

fn resume(turn: &mut Turn) {
    turn.held = false;
    withdraw_draft(turn);
    if turn.ending.take().is_some() {
        // A person has chosen to try a failed turn again, so its allowances start over.
        (turn.resumes_without_progress, turn.cancelled) = (0, false);
        if let Some(step) = turn.steps.last_mut() {
            (step.retries, step.retry) = (0, None);
        }
    } else if !turn.is_asking() {
        turn.resumes_without_progress += 1;
    }
}
