//! The steps around a task's turns: running, parking and cancelling them, and ending a task that they did not finish.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use sprag_core::{
    AutoApproval, ChangeSize, Ending, Event, RequestId, Session, Task, TaskEnding, TaskEvent, TaskStep, Turn,
};
use sprag_engine::Decision;

use super::{Worker, close_turns, failure, finished, reset_key};
use crate::Error;
use crate::repository::size_in;

/// A message that comes just as the engine stops for want of work is picked up after this long.
const RESTART_EVERY: Duration = Duration::from_secs(1);

impl Worker<'_> {
    pub(super) async fn run_turns(&self, task: &Task) -> Result<(), Error> {
        if self.adopt_branch(task).await? {
            return Ok(());
        }
        self.set_up_for_agent(task).await?;
        let is_over = |session: &Session| session.task_step() != TaskStep::RunTurns;
        // It may have been held, since its files could not all be restored.
        if self.session.inspect(is_over).await? {
            return Ok(());
        }
        if let Some(request) = &task.rewind_request {
            return Ok(self.session.rewind_as_requested(request).await?);
        }
        if let Some(via) = &self.setup.via {
            return self.advance_via(via).await;
        }
        while !self.approve().await? && !self.session.inspect(is_over).await? {
            self.session.start_work().await?;
            let changed = self.session.until(|it| (is_over(it) || self.approvable(it).is_some()).then_some(()));
            tokio::time::timeout(RESTART_EVERY, changed).await.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    pub(super) async fn park(&self) -> Result<ControlFlow<()>, Error> {
        if self.approve().await? {
            return Ok(Continue(()));
        }
        // First, so that nothing of it is left when it is seen to wait. If the answer comes meanwhile, the task keeps
        // its slot and gets a new worker.
        self.session.end_background(&self.session.inspect(open_turns).await?).await?;
        self.tasks.engine.shutdown().await;
        self.record_at(TaskStep::Park, TaskEvent::Parked).await.map(|_| Break(()))
    }

    pub(super) async fn cancel(&self) -> Result<(), Error> {
        if self.leave_gate().await? {
            return Ok(());
        }
        if self.setup.via.is_some() {
            let close = |it: &Session| {
                it.open_turns().filter(|it| it.is_cancelled()).flat_map(|it| it.close(Ending::Cancelled)).collect()
            };
            self.session.record_for_task(close).await?;
        } else {
            self.session.cancel().await?;
        }
        let size = self.leave_unfinished().await?;
        Ok(self.session.record_for_task(|session| cancelled(session, size)).await.map(drop)?)
    }

    pub(super) async fn give_up(&self, task: &Task) -> Result<(), Error> {
        let unanswered = |turn: &Turn| (turn.ending.clone(), turn.hold_reason.clone());
        let reason = match self.session.inspect(|it| it.unanswered_turn(task).map(unanswered)).await? {
            Some((Some(Ending::Failed(failure)), _)) => failure.message,
            Some((None, reason)) => reason.unwrap_or("its turn was cut off".into()),
            // A person has stopped the turn from its conversation.
            Some((Some(_), _)) => {
                let cancel = |it: &Session| {
                    (it.task_step() == TaskStep::GiveUp).then_some(Event::CancelRequested { message: None })
                };
                return Ok(self.session.record_for_task(|it| Vec::from_iter(cancel(it))).await.map(drop)?);
            }
            None => return Ok(()),
        };
        let reason = if task.landing.is_some() { format!("its correction failed: {reason}") } else { reason };
        self.fail(reason, Some(TaskStep::GiveUp)).await
    }

    /// Ends the processes of a task that stops without a result, and returns the size of what is in its checkout.
    pub(super) async fn leave_unfinished(&self) -> Result<Option<ChangeSize>, Error> {
        self.session.end_background(&self.session.inspect(open_turns).await?).await?;
        self.end_commands().await;
        let task = self.session.inspect(|it| it.task.clone().unwrap_or_default()).await?;
        let (Some(work), Some(result), None) = (&task.work, &task.result, &task.landing) else { return Ok(None) };
        // Neither of these may keep the task from ending.
        if result.is_empty() && !task.has_landed && !self.repository.is_workers {
            let _ = self.repository.move_branch(Some(&result.head), None).await;
        }
        let is_set_up = self.checkout.was_reset_for(&reset_key(&task)).unwrap_or(false);
        Ok(if is_set_up { size_in(&self.checkout, &work.base).await.ok() } else { None })
    }

    /// Gives one of the approvals that the user gave in advance. Returns whether there was any to give.
    async fn approve(&self) -> Result<bool, Error> {
        let Some(request) = self.session.inspect(|it| self.approvable(it)).await? else { return Ok(false) };
        match self.session.answer(&request, Decision::AllowOnce).await {
            Err(error) if !error.is_late_answer() => Err(error.into()),
            _ => Ok(true),
        }
    }

    fn approvable(&self, session: &Session) -> Option<RequestId> {
        let asks = if self.setup.auto { session.asks() } else { Vec::new() };
        let ask = asks.into_iter().find(|ask| AutoApproval::InsideFolder.objection_to(&ask.request).is_none());
        ask.map(|ask| ask.request.id)
    }
}

/// The events that end a task which is being cancelled, once its processes are gone.
pub(crate) fn cancelled(session: &Session, size: Option<ChangeSize>) -> Vec<Event> {
    match session.task.as_deref() {
        _ if session.task_step() != TaskStep::Cancel => Vec::new(),
        Some(task @ Task { landing: None, .. }) if has_only_dropped_messages(session, task) => {
            let is_landed = task.has_landed && task.result.as_ref().is_some_and(|result| result.is_empty());
            let ending = finished(if is_landed { TaskEnding::Landed } else { TaskEnding::Done }, None);
            close_turns(session).chain([ending]).collect()
        }
        _ => failure(session, "its landing was cancelled".into(), size),
    }
}

fn open_turns(session: &Session) -> Vec<sprag_core::MessageId> {
    session.open_turns().map(|turn| turn.id().clone()).collect()
}

/// Whether the task was done, and what has been sent to it since was cancelled before it started.
fn has_only_dropped_messages(session: &Session, task: &Task) -> bool {
    let later = session.turns.get(task.committed_turns..).unwrap_or_default();
    task.committed_turns > 0 && task.work == task.result && later.iter().all(|it| !it.is_started())
}
