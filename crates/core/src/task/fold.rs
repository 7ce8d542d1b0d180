//! Applies events to a task.

use super::{CommitRange, HookRefusals, Landing, LandingAttempt, Task, TaskEnding, TaskEvent};
use crate::{Event, Millis, Session, Turn};

const MAX_EARLIER_HEADS: usize = 8;
const PACKED: &str = "it was packed, to go on elsewhere; resume it here only if that pack is never unpacked";

impl Session {
    /// Called for each event, once the rest of the session has it. `None` if a task's event does not fit.
    pub(crate) fn fold_task(&mut self, event: &Event, at: Millis) -> Option<()> {
        let Some(task) = &mut self.task else { return (!matches!(event, Event::Task(_))).then_some(()) };
        let mut open_turns = self.turns[self.queue_start..].iter_mut().filter(|turn| turn.is_open());
        match event {
            Event::Task(event) => {
                if let Some(turn) = open_turns.next().filter(|_| *event == TaskEvent::SlotTaken) {
                    turn.parked += task.parked_at.map(|parked_at| at.since(parked_at)).unwrap_or_default();
                }
                let before = task.result.clone().filter(|result| !result.is_empty());
                task.apply(event, self.seq + 1, at)?;
                if let Some(before) = before.filter(|it| task.result.as_ref().is_some_and(|now| now.head != it.head)) {
                    task.earlier_heads.insert(0, before.head);
                    task.earlier_heads.truncate(MAX_EARLIER_HEADS);
                }
            }
            Event::MessageAccepted(message) => {
                if !message.id.is_of_hook() {
                    task.hook_refusals = HookRefusals::default();
                }
                task.has_left_batch |= task.has_failed();
                task.reopen();
            }
            Event::RewindStarted(_) => task.reopen(),
            // A worker may still resume a turn just after the task has been packed.
            Event::TurnResumed { .. } if task.has_failed() && !task.is_packed => task.reopen(),
            Event::CancelRequested { .. } => {
                let is_unfinished = task.ending.is_none() || task.landing.is_some();
                task.is_cancelled = is_unfinished && open_turns.all(|turn| Turn::is_cancelled(turn));
            }
            Event::TurnFinished { .. } | Event::RewindFinished { .. } => task.needs_commit = true,
            _ => {}
        }
        // An agent that was cut off has not said what it cost.
        if task.agent_call.is_some()
            && !self.turns[self.queue_start..].iter().any(|turn| turn.is_open() && turn.is_started())
        {
            (task.agent_call, self.spend.unpriced) = (None, true);
        }
        if crate::fold::is_progress(event) {
            task.workers = 0;
        }
        Some(())
    }
}

impl Task {
    fn apply(&mut self, event: &TaskEvent, seq: u64, at: Millis) -> Option<()> {
        self.workers = if *event == TaskEvent::WorkerStarted { self.workers + 1 } else { 0 };
        match event {
            TaskEvent::WorkerStarted => {}
            TaskEvent::SlotTaken => (self.slot_since, self.parked_at) = (Some(at), None),
            TaskEvent::Parked => {
                self.free_slot(at);
                self.parked_at = Some(at);
            }
            TaskEvent::Held { reason } => {
                self.free_slot(at);
                (self.hold, self.parked_at) = (Some(reason.clone()), self.parked_at.or(Some(at)));
            }
            TaskEvent::Resumed => self.reopen(),
            TaskEvent::RewindRequested(request) => {
                self.reopen();
                (self.rewind_request, self.rewind_report) = (Some(request.clone()), None);
            }
            TaskEvent::RewindPlanned { report } => {
                (self.rewind_request, self.rewind_report) = (None, Some(report.clone()))
            }
            TaskEvent::Packed => {
                let parked_at = self.parked_at.or(Some(at));
                self.end(TaskEnding::Failed { reason: PACKED.into() }, at);
                (self.is_packed, self.parked_at) = (true, parked_at);
            }
            TaskEvent::Began { commits } => {
                self.result = Some(commits.clone());
                self.reset_to_result(seq);
            }
            TaskEvent::Committed { commits, turns, size, warning } => {
                (self.work, self.committed_turns, self.needs_commit) = (Some(commits.clone()), *turns, false);
                if let Some(landing) = &mut self.landing {
                    landing.conflict = None;
                }
                (self.size, self.warning) = (Some(*size), warning.clone());
                self.hook_refusals = HookRefusals::default();
            }
            TaskEvent::Inherited { base } => self.inherited_base = Some(base.clone()),
            TaskEvent::Delivered => self.result = self.work.clone(),
            TaskEvent::Finished { ending, size } => {
                self.size = size.or(self.size);
                self.end(ending.clone(), at);
            }
            TaskEvent::LandingRequested { branch, order, clone } => {
                let (branch, clone) = (branch.clone(), clone.clone());
                self.landing = Some(Landing { branch, order: *order, clone, ..Landing::default() });
                // The user may have worked in the checkout.
                (self.held_back, self.needs_commit) = (None, true);
            }
            TaskEvent::Rebased { commits } => {
                let attempt = LandingAttempt { seq, rebased: commits.clone(), is_checked: false };
                self.landing.as_mut()?.attempt = Some(attempt);
            }
            TaskEvent::CheckPassed => self.landing.as_mut()?.attempt.as_mut()?.is_checked = true,
            TaskEvent::Overtaken => self.landing.as_mut()?.attempt = None,
            TaskEvent::SentBack { commits, conflict } => {
                let landing = self.landing.as_mut()?;
                (landing.conflict, landing.attempt) = (conflict.clone(), None);
                landing.corrections += 1;
                if commits.is_some() {
                    (self.work, self.reset_seq) = (commits.clone(), seq);
                }
            }
            TaskEvent::Landed => {
                (self.result, self.has_landed) = (Some(self.landing.take()?.attempt?.rebased), true);
                self.delivery = None;
                self.reset_to_result(seq);
                self.end(TaskEnding::Landed, at);
            }
            TaskEvent::AgentCalled => self.agent_call = Some(seq),
            TaskEvent::AgentReturned => self.agent_call = None,
            TaskEvent::HookRefused { is_of_message } => {
                let refusals = &mut self.hook_refusals;
                *if *is_of_message { &mut refusals.of_message } else { &mut refusals.of_files } += 1;
                refusals.is_last_of_message = *is_of_message;
            }
            TaskEvent::GateProgressed(progress) => self.landing.as_mut()?.gate = Some(progress.clone()),
            TaskEvent::GatePassed(delivery) => {
                self.landing.take()?;
                (self.delivery, self.has_landed) = (Some(delivery.clone()), true);
                self.end(TaskEnding::Landed, at);
            }
            TaskEvent::HeldBack(why) => {
                if self.landing.take()?.corrections > 0 {
                    self.reset_to_result(seq);
                }
                (self.held_back, self.hook_refusals) = (Some(why.clone()), HookRefusals::default());
                self.end(TaskEnding::Done, at);
            }
        }
        Some(())
    }

    /// There is more to do. Unless that is a landing's correction, the task leaves the merge queue.
    fn reopen(&mut self) {
        // What went through the gate is not on the branch, so it stays part of the result.
        if self.ending.take() == Some(TaskEnding::Landed) && self.delivery.is_none() {
            self.result = self.result.take().map(|landed| CommitRange::empty_at(&landed.head));
            (self.work, self.size) = (self.result.clone(), None);
        }
        (self.is_cancelled, self.is_packed, self.held_back, self.hold) = (false, false, None, None);
        self.landing.take_if(|landing| landing.corrections == 0);
    }

    fn reset_to_result(&mut self, seq: u64) {
        (self.work, self.reset_seq) = (self.result.clone(), seq);
    }

    fn end(&mut self, ending: TaskEnding, at: Millis) {
        (self.ending, self.is_cancelled, self.parked_at) = (Some(ending), false, None);
        (self.hold, self.rewind_request) = (None, None);
        self.free_slot(at);
    }

    fn free_slot(&mut self, at: Millis) {
        self.worked_ms += self.slot_since.take().map_or(0, |since| at.0.saturating_sub(since.0));
    }
}
