//! Applies events to a session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    Amendment, Answer, Author, Call, CallId, CallState, CallStatus, ContentId, Elicitation, ElicitationAnswer, Ending,
    Event, Failure, Format, Intent, Message, MessageId, Millis, ModelId, Outcome, PartialReply, Record, Reply,
    RequestId, Retry, Rewind, Session, SessionId, Spend, Step, StepId, Stop, ToolDetail, Turn, UndoState,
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
            setup: (**setup).clone(),
            seq: 1,
            created_at: record.created_at,
            updated_at: record.created_at,
            mode: setup.mode,
            model: setup.model.clone(),
            agent: setup.agent.clone(),
            variant: None,
            title: None,
            archived_at: None,
            metadata: None,
            context: None,
            turns: Vec::new(),
            remembered: setup.remembered.clone(),
            spend: Spend::default(),
            undos: Vec::new(),
            rewinding: None,
            rewind_refusal: None,
            imported_turns: 0,
            task: (setup.task.is_some() && setup.lineage.is_none()).then(Box::default),
            jobs: Vec::new(),
            hooks: Vec::new(),
            hook_reports: Vec::new(),
            answers: HashMap::new(),
            prefix_generation: 0,
            queue_start: 0,
        })
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), BrokenLog> {
        let (event, at) = (&record.event, record.created_at);
        if record.seq != self.seq + 1 || self.fold(event, at).and_then(|()| self.fold_task(event, at)).is_none() {
            return Err(BrokenLog::at(record));
        }
        self.fold_jobs(event, at).ok_or_else(|| BrokenLog::at(record))?;
        self.fold_hooks(event, at);
        if let Some(turn) = is_progress(event).then(|| self.current_turn_mut()).flatten() {
            (turn.resumes_without_progress, turn.is_just_resumed) = (0, false);
        }
        self.queue_start += self.turns[self.queue_start..].iter().take_while(|turn| !turn.is_open()).count();
        self.seq = record.seq;
        self.updated_at = at;
        Ok(())
    }

    /// Applies `event` as the log's next, and returns its record.
    pub fn apply_next(&mut self, event: Event, created_at: Millis) -> Result<Arc<Record>, BrokenLog> {
        let record = Record { session_id: self.id.clone(), seq: self.seq + 1, event, created_at };
        self.apply(&record).map(|()| Arc::new(record))
    }

    /// `None` if the event names something that is not there.
    fn fold(&mut self, event: &Event, at: Millis) -> Option<()> {
        match event {
            Event::SessionCreated(_) => return None,
            Event::Task(_) => {}
            Event::HooksStarted { .. } | Event::HooksFinished { .. } => {}
            Event::SessionAmended(amendment) => self.amend(amendment.clone()),
            Event::SessionImported { .. } => {
                (self.model, self.agent, self.imported_turns) = (None, None, self.turns.len());
                self.variant = None;
            }
            Event::ContextFixed(context) => {
                self.context = Some(context.clone());
                self.prefix_generation += 1;
            }
            Event::MessageAccepted(message) => self.accept(message, at),
            Event::TurnStarted { message } => {
                self.turn_mut(message)?.started_at = Some(at);
                self.discard_undone();
            }
            Event::TurnHeld { message, reason } => {
                let turn = self.turn_mut(message)?;
                (turn.held, turn.hold_reason) = (true, reason.clone());
                withdraw_partial_reply(turn);
                withdraw_elicitations(turn);
            }
            Event::TurnResumed { message, delivery, model } => {
                // That opens a failed turn again.
                self.queue_start = self.queue_start.min(self.turns.iter().rposition(|turn| turn.id() == message)?);
                let turn = self.turn_mut(message)?;
                if let Some(model) = model {
                    (turn.message.model, turn.message.route) = (model.clone(), None);
                }
                (turn.message.delivery, turn.is_just_resumed) = (*delivery, true);
                resume(turn, at);
            }
            Event::CancelRequested { message } => {
                let is_meant = |turn: &&mut Turn| turn.is_open() && message.as_ref().is_none_or(|id| id == turn.id());
                for turn in self.turns[self.queue_start..].iter_mut().filter(is_meant) {
                    (turn.pending_ending, turn.held) = (Some(Ending::Cancelled), false);
                }
            }
            Event::TurnStopped { failure } => {
                self.current_turn_mut()?.pending_ending.get_or_insert(Ending::Failed(failure.clone()));
            }
            Event::TurnFinished { message, ending } => {
                let turn =
                    self.turn_mut(message).filter(|turn| turn.is_open() && turn.open_calls().next().is_none())?;
                (turn.ending, turn.held) = (Some(ending.clone()), false);
                turn.finished_at = Some(at);
                withdraw_partial_reply(turn);
                self.pass_on(message);
                let is_idle = !self.open_turns().any(Turn::is_due);
                self.turn_mut(message)?.left_idle = is_idle;
            }
            Event::StepStarted { step, model, author } => self.start_step(step, model, *author, at)?,
            Event::TextStreamed { step, channel, offset, text } => {
                self.open_step_mut(step)?.partial.extend(*channel, *offset, text);
            }
            Event::StepRetrying { step, repair: Some(repair), .. } => {
                let step = self.open_step_mut(step)?;
                (step.partial, step.retry) = (PartialReply::default(), None);
                step.repairs.push(repair.clone());
                self.prefix_generation += usize::from(repair.changes_prefix());
            }
            Event::StepRetrying { step, failure, retry_at, repair: None } => {
                self.current_turn_mut()?.note_failure(failure, at);
                let step = self.open_step_mut(step)?;
                step.partial = PartialReply::default();
                step.retry = Some(Retry { failure: failure.clone(), since: at, until: *retry_at });
                step.retries += 1;
                step.bad_replies += u32::from(!failure.is_outage);
            }
            Event::StepFinished { step, reply, cost_usd } => self.finish_step(step, reply, *cost_usd, at)?,
            Event::Charged { message, charge } => {
                let turn = self.turn_mut(message)?;
                turn.charges.push(charge.clone());
                turn.spend += charge.into();
                self.spend += charge.into();
            }
            Event::Compacted(compaction) => {
                let summary =
                    self.current_turn_mut()?.steps.last_mut().filter(|step| step.author == Author::Summary)?;
                summary.compaction = Some(compaction.clone());
                // A compaction changes the prompt's prefix, which invalidates the signatures of earlier reasoning.
                self.prefix_generation += 1;
            }
            Event::ModelReplaced { model, failure } => replace_model(self.current_turn_mut()?, model, failure, at),
            Event::AnswerAccepted { value } => self.current_turn_mut()?.structured = Some(value.clone()),
            Event::AnswerRejected { step, correction } => {
                let last = self.current_turn_mut()?.steps.last_mut().filter(|last| last.id == *step)?;
                last.correction = Some(correction.clone());
                self.current_turn_mut()?.structured = None;
            }
            Event::AsksRelayed { call, asks, waiting } => {
                let call = self.open_call_mut(call)?;
                (call.relayed, call.relayed_wait) = (asks.clone(), waiting.clone());
            }
            Event::PermissionAsked(request) => {
                self.open_call_mut(&request.call)?.state = CallState::Asking(Box::new(request.clone()));
            }
            Event::PermissionAnswered { request, answer } => self.close_request(request, answer)?,
            Event::CallStarted { call, intent } => {
                let call = self.open_call_mut(call).filter(|call| call.started_at.is_none())?;
                (call.state, call.intent, call.started_at) = (CallState::Started, Some(intent.clone()), Some(at));
            }
            Event::ElicitationOpened { call, id, questions } => {
                let asked = Elicitation { id: id.clone(), questions: questions.clone(), answer: None };
                self.open_call_mut(call)?.elicitations.push(asked);
            }
            Event::ElicitationClosed { call, id, answer } => {
                self.open_call_mut(call)?.elicitations.last_mut().filter(|it| it.id == *id)?.answer =
                    Some(answer.clone());
            }
            Event::CallFinished { call, outcome } => self.finish_call(call, outcome, at)?,
            Event::JobEnded { .. } => {}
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

    fn amend(&mut self, Amendment { title, rules, archived_at, metadata, agent, model }: Amendment) {
        if let Some(agent) = agent {
            (self.agent, self.mode) = (Some(agent.name), agent.mode);
        }
        if let Some(model) = model {
            (self.model, self.variant) = (Some(model.id), model.variant);
        }
        self.title = title.or(self.title.take());
        self.metadata = metadata.or(self.metadata.take());
        self.archived_at = archived_at.or(self.archived_at).filter(|at| at.0 > 0);
        // A client may repeat its rules with every message.
        self.setup.rules.retain(|rule| !rules.contains(rule));
        self.setup.rules.extend(rules);
    }

    fn accept(&mut self, message: &Message, at: Millis) {
        self.mode = message.mode;
        self.model = Some(message.model.clone());
        (self.agent, self.variant) = (message.options.agent.clone(), message.options.variant.clone());
        let rules = message.rules.as_ref().or(self.latest_rules()).cloned();
        let unchanged = self.turns.last().map(|turn| &turn.session_rules).filter(|it| ***it == *self.setup.rules);
        let session_rules = unchanged.cloned().unwrap_or_else(|| self.setup.rules[..].into());
        let turn = Turn {
            session_rules,
            message: message.clone(),
            accepted_at: at,
            accepted_seq: self.seq + 1,
            finished_at: None,
            steered_by: None,
            inherited_changes: Vec::new(),
            left_idle: false,
            structured: None,
            fallback: None,
            replaced: Vec::new(),
            outage: None,
            charges: Vec::new(),
            rules,
            pending_ending: None,
            started_at: None,
            parked: Duration::ZERO,
            spend: Spend::default(),
            ending: None,
            held: false,
            hold_reason: None,
            is_just_resumed: false,
            undo_state: UndoState::InEffect,
            steps: Vec::new(),
            steps_before_resume: 0,
            resumes_without_progress: 0,
        };
        self.turns.insert(self.place_in_line(message.options.preempts), turn);
    }

    fn start_step(&mut self, id: &StepId, model: &ModelId, author: Author, at: Millis) -> Option<()> {
        let started_seq = self.seq + 1;
        let turn = self.current_turn_mut().filter(|turn| turn.open_calls().next().is_none())?;
        turn.steps.push(Step {
            id: id.clone(),
            model: model.clone(),
            started_at: at,
            started_seq,
            author,
            cost_usd: None,
            replied_at: None,
            correction: None,
            compaction: None,
            partial: PartialReply::default(),
            retries: 0,
            bad_replies: 0,
            retry: None,
            repairs: Vec::new(),
            reply: None,
            calls: Vec::new(),
            prefix_generation: 0,
            fingerprint: None,
            job_reports: Vec::new(),
            hook_reports: Vec::new(),
        });
        Some(())
    }

    fn finish_step(&mut self, id: &StepId, reply: &Reply, cost_usd: Option<f64>, at: Millis) -> Option<()> {
        let prefix_generation = self.prefix_generation;
        self.current_turn_mut()?.outage = None;
        let step = self.open_step_mut(id)?;
        step.calls = Call::all_in(id, reply).collect();
        let inputs: String = step.calls.iter().map(|call| call.input_hash().0).collect();
        step.fingerprint = (!inputs.is_empty()).then(|| ContentId::of(inputs.as_bytes()));
        (step.prefix_generation, step.replied_at) = (prefix_generation, Some(at));
        (step.reply, step.partial, step.retry) = (Some(reply.clone()), PartialReply::default(), None);
        step.cost_usd = cost_usd;
        if matches!(step.author, Author::Model | Author::Summary) {
            let steps = (step.author == Author::Model).into();
            let calls =
                step.calls.iter().filter(|call| call.tool != Format::TOOL).count().try_into().unwrap_or(u32::MAX);
            // A reply that was cut short reports no usage, and says nothing about the price.
            let unpriced = cost_usd.is_none() && reply.stop != Stop::Cancelled;
            self.spend(Spend { steps, calls, usage: reply.usage, cost_usd: cost_usd.unwrap_or(0.0), unpriced })?;
        }
        Some(())
    }

    fn spend(&mut self, spend: Spend) -> Option<()> {
        self.spend += spend;
        self.current_turn_mut()?.spend += spend;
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
        if let Answer::Deny { ends_turn: true, .. } = answer {
            self.current_turn_mut()?.pending_ending.get_or_insert(Ending::Declined);
        }
        self.answers.insert(id.clone(), answer.clone());
        Some(())
    }

    fn finish_call(&mut self, id: &CallId, outcome: &Outcome, at: Millis) -> Option<()> {
        let call = self.open_call_mut(id)?;
        let is_dismissed = call.question().is_some() && outcome.status == CallStatus::Denied;
        (call.state, call.finished_at) = (CallState::Finished(Box::new(outcome.clone())), Some(at));
        (call.relayed, call.relayed_wait) = (Vec::new(), None);
        if let ToolDetail::Subagent(spend) = &outcome.detail {
            self.spend(*spend)?;
        }
        if is_dismissed {
            self.current_turn_mut()?.pending_ending.get_or_insert(Ending::Declined);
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
            if !matches!(turn.undo_state, UndoState::Discarded { .. }) && !turn.is_open() {
                turn.undo_state = if index < first_undone { UndoState::InEffect } else { UndoState::Undone };
            }
        }
        if is_redo {
            self.undos.truncate(kept);
        } else {
            self.undos.push(rewind);
        }
        Some(())
    }

    fn discard_undone(&mut self) {
        if std::mem::take(&mut self.undos).is_empty() {
            return;
        }
        for turn in self.turns.iter_mut().filter(|turn| turn.undo_state == UndoState::Undone) {
            turn.undo_state = UndoState::Discarded { at_seq: self.seq + 1 };
        }
    }

    fn turn_mut(&mut self, message: &MessageId) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.id() == message)
    }

    pub(crate) fn current_turn_mut(&mut self) -> Option<&mut Turn> {
        self.turns[self.queue_start..].iter_mut().find(|turn| turn.is_open())
    }

    fn open_step_mut(&mut self, id: &StepId) -> Option<&mut Step> {
        self.current_turn_mut()?.steps.last_mut().filter(|step| step.id == *id && step.reply.is_none())
    }

    fn open_call_mut(&mut self, id: &CallId) -> Option<&mut Call> {
        let calls = &mut self.current_turn_mut()?.steps.last_mut()?.calls;
        calls.iter_mut().find(|call| call.id == *id && call.outcome().is_none())
    }
}

/// Whether the event records work that need not be repeated after a crash.
pub(crate) fn is_progress(event: &Event) -> bool {
    matches!(
        event,
        Event::StepFinished { .. }
            | Event::StepRetrying { .. }
            | Event::PermissionAsked(_)
            | Event::CallStarted { .. }
            | Event::CallFinished { .. }
    )
}

fn withdraw_partial_reply(turn: &mut Turn) {
    if let Some(step) = turn.steps.last_mut() {
        step.partial = PartialReply::default();
    }
}

fn replace_model(turn: &mut Turn, model: &ModelId, failure: &Failure, at: Millis) {
    let failed = turn.model().clone();
    turn.note_failure(failure, at);
    let mut asked_wait = None;
    if let Some(outage) = &mut turn.outage {
        asked_wait = outage.replaced.extract_if(.., |(id, _)| id == model).next().map(|(_, retry)| retry);
        let retry = Retry { failure: failure.clone(), since: at, until: at.plus(failure.retry_after()) };
        outage.replaced.extend(failure.is_outage.then(|| (failed.clone(), retry)));
    }
    if !turn.replaced.contains(&failed) {
        turn.replaced.push(failed);
    }
    restart_with(turn, Some(model.clone()), asked_wait.filter(|retry| retry.until > at));
}

/// Gives the unfinished step, if there is one, to this model or else the message's, with all its retries.
fn restart_with(turn: &mut Turn, fallback: Option<ModelId>, retry: Option<Retry>) {
    turn.fallback = fallback;
    let model = turn.model().clone();
    if let Some(step) = turn.steps.last_mut().filter(|step| step.reply.is_none()) {
        (step.model, step.retry, step.partial) = (model, retry, PartialReply::default());
        (step.retries, step.bad_replies) = (0, 0);
        step.repairs.clear();
    }
}

/// The connection to the server that asked has ended with its process, so no answer could reach it.
fn withdraw_elicitations(turn: &mut Turn) {
    let calls = turn.steps.last_mut().into_iter().flat_map(|step| &mut step.calls);
    for asked in calls.filter_map(|call| call.elicitations.last_mut()) {
        asked.answer.get_or_insert(ElicitationAnswer::Withdrawn);
    }
}

fn resume(turn: &mut Turn, at: Millis) {
    if std::mem::take(&mut turn.held) {
        // Whoever resumes it has only now begun to wait.
        turn.outage.iter_mut().for_each(|outage| (outage.since, outage.latest) = (at, at));
    }
    withdraw_partial_reply(turn);
    withdraw_elicitations(turn);
    // A turn that only waits cannot have killed its process, and a subagent keeps a count of its own.
    let was_waiting = turn.is_asking()
        || turn.retry().is_some_and(|retry| retry.until > at)
        || turn.open_calls().any(|call| matches!(call.running(), Some(Intent::Task { .. })));
    if turn.ending.take().is_some() {
        // A person has chosen to try a failed turn again, so its counts of resumes and retries start over.
        (turn.resumes_without_progress, turn.pending_ending, turn.finished_at) = (0, None, None);
        (turn.replaced, turn.outage) = (Vec::new(), None);
        turn.steps_before_resume = turn.steps.len();
        restart_with(turn, None, None);
    } else if turn.is_started() && !was_waiting {
        turn.resumes_without_progress += 1;
    }
}
