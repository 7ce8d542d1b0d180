//! What a worker does besides its steps, if the task is a cluster's: arriving, keeping its files, and leaving.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Component, Path};
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{Call, Session, SessionId, Task, TaskEvent, TaskStep};
use sprag_engine::{TaskRole, abridged, secrets_in, title_of};
use tokio_util::sync::CancellationToken;

use super::{Worker, reset_key};
use crate::cluster::{Cluster, KeptCheckout, commits};
use crate::error::refuse;
use crate::scheduler::{Slot, count_start};
use crate::{Error, Tasks};

/// A shorter wait for the provider is not worth giving up the slot for.
const MIN_PAUSE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// For the results of commands that have been stopped.
const RESULT_WAIT: Duration = Duration::from_secs(5);

/// How a worker's task is told to go on elsewhere.
pub struct Drain {
    pub asked: CancellationToken,
    /// How long its commands may then go on.
    pub time: Duration,
}

impl Tasks {
    /// For a task that has come to this machine. What its last one had started can never be known here.
    pub async fn take_over(&self, session: &SessionId) -> Result<(), Error> {
        let session = self.engine.session(session).await?;
        let (lost, holds) = (session.calls_under_way().await?, |it: &Session| {
            let placement = it.setup.task.as_ref().and_then(|task| task.placement.as_ref());
            placement.is_some_and(|placement| placement.holds_on_unknown) && it.task_step() == TaskStep::RunTurns
        });
        let name = |call: &Call| format!("{} {}", call.tool, title_of(&call.tool, &call.arguments).unwrap_or_default());
        let names = Vec::from_iter(lost.iter().filter(|call| call.may_act_outside()).map(name));
        if !names.is_empty() {
            let why = format!("the outcome of {:.300} was lost with its machine", abridged(&names, ", "));
            session.record_for_task(|it| Vec::from_iter(holds(it).then(|| held(it, &why)))).await?;
        }
        Ok(session.close_calls_as_unknown().await?)
    }

    /// Works on a task for as long as it needs a worker. Its claim is this process's standard input.
    pub async fn work_in_cluster(&self, session: &SessionId, drain: &Drain) -> Result<(), Error> {
        self.engine.set_task_role(TaskRole::Worker);
        let claim = Arc::new(sprag_process::take_input().map_err(Error::file("the standard input"))?);
        let session = self.engine.session(session).await?;
        session.finish_notifications().await?;
        let is_due = |it: &Session| it.task.as_ref().is_some_and(|task| task.is_for_worker(it.task_step()));
        let log = self.engine.data_dir().join("worker.log");
        session.record_for_task(|it| if is_due(it) { count_start(it, &log) } else { Vec::new() }).await?;
        super::run(self, &session, &claim, Some(drain)).await
    }
}

fn held(session: &Session, why: &str) -> sprag_core::Event {
    let id = session.setup.task.as_ref().map_or("ID", |task| task.id.as_str());
    sprag_core::Event::Task(TaskEvent::Held { reason: format!("{why}; look, then `sprag task resume {id}` or `send`") })
}

impl Worker<'_> {
    /// Gets this machine ready for the step. Returns what is to happen instead, if the step is not to be taken now.
    pub(super) async fn before_step(
        &self,
        cluster: &dyn Cluster,
        step: TaskStep,
        task: &Task,
    ) -> Result<Option<ControlFlow<()>>, Error> {
        match cluster.clone_id() {
            None if !task.is_for_worker(step) => return Ok(Some(Break(()))),
            Some(clone) if !task.is_for_clone(step) || !is_queued_in(task, clone) => {
                return self.wait_for_correction(clone).await.map(Some);
            }
            _ => {}
        }
        if step == TaskStep::Queue {
            let is_taken = matches!(self.tasks.take_slot_in_cluster(self.session).await?, Slot::Taken);
            return Ok(Some(if is_taken { Continue(()) } else { Break(()) }));
        }
        self.keep_checkout(task).await?;
        if matches!(step, TaskStep::Cancel | TaskStep::Park | TaskStep::GiveUp) {
            return Ok(None);
        }
        for head in commits::heads_of(task) {
            self.obtain(head).await?;
        }
        let is_first_try = !task.is_correcting() && task.gate_landing().is_none_or(|gate| gate.run.is_none());
        match step {
            TaskStep::Commit if self.tasks.is_on_worker() => {
                self.set_up_for_agent(task).await?;
                return Ok(self.session.inspect(|it| (it.task_step() != step).then_some(Continue(()))).await?);
            }
            TaskStep::Commit if is_first_try => {
                let own = [self.tasks.find(&self.setup.id).await?];
                self.tasks.fetch_branches(cluster, &own).await?.pop().map_or(Ok(()), refuse)?;
            }
            _ => {}
        }
        Ok(None)
    }

    /// The clone keeps its slot for landing while a worker corrects the task.
    async fn wait_for_correction(&self, clone: &str) -> Result<ControlFlow<()>, Error> {
        let look = |session: &Session| match (session.task.as_deref(), session.task_step()) {
            (Some(task), step) if step != TaskStep::Idle && is_queued_in(task, clone) => {
                task.is_for_clone(step).then_some(Continue(()))
            }
            _ => Some(Break(())),
        };
        Ok(self.session.until(look).await?)
    }

    pub(super) async fn obtain(&self, head: &str) -> Result<(), Error> {
        let Some(cluster) = self.tasks.cluster.as_deref() else { return Ok(()) };
        commits::obtain(cluster, &self.repository.remote(), &self.repository.unlocked, head).await
    }

    /// Comes before an event is recorded, since whichever machine takes the next step needs the commits that it names.
    pub(super) async fn share(&self, event: &TaskEvent) -> Result<(), Error> {
        let Some(cluster) = self.tasks.cluster.as_deref() else { return Ok(()) };
        for range in event.commits() {
            commits::share(cluster, &self.repository.unlocked, &range.head).await?;
        }
        Ok(())
    }

    pub(super) async fn keep_checkout(&self, task: &Task) -> Result<(), Error> {
        let (Some(cluster), key) = (self.tasks.cluster.as_deref(), reset_key(task)) else { return Ok(()) };
        let Some(work) = task.work.as_ref().filter(|_| self.checkout.has_files_for(&key).unwrap_or(false)) else {
            return Ok(());
        };
        self.watch_secrets(&self.checkout, &work.base).await?;
        let secrets = secrets_in(self.setup.settings_folder.as_ref(), self.tasks.engine.env());
        let (checkout, workspace) = (self.repository.checkout(&self.folder), self.session.directory().into());
        cluster.keep(KeptCheckout { checkout, key, workspace, secrets }).await
    }

    /// The session may write all of its folder. That is named by whoever adds the task, who also chooses the commit, and
    /// so what is a link.
    pub(super) fn refuse_folder_outside(&self) -> Result<(), Error> {
        let top = self.checkout.path();
        let is_real = |inside: &Path| {
            inside.components().all(|part| matches!(part, Component::Normal(_)))
                && inside.ancestors().all(|folder| !top.join(folder).is_symlink())
        };
        if self.tasks.is_on_worker() && !Path::new(self.session.directory()).strip_prefix(top).is_ok_and(is_real) {
            return refuse("its folder is a link, or is outside its checkout; add it in another folder");
        }
        Ok(())
    }

    /// For a checkout that has just been reset. The model must not go on as if files were there that are not.
    pub(super) async fn restore_checkout(&self, task: &Task) -> Result<(), Error> {
        let Some(cluster) = self.tasks.cluster.as_deref() else { return Ok(()) };
        let missing = cluster.restore(self.session.id(), &self.checkout, &reset_key(task)).await?;
        let names = abridged(&missing, ", ");
        let why = format!("it has moved without its changes to {names:.300}, which hold a secret or are too large");
        let hold = |it: &Session| Vec::from_iter((!missing.is_empty()).then(|| held(it, &why)));
        Ok(self.session.record_for_task(hold).await.map(drop)?)
    }

    /// Completes when the task is to give up its process, although it has more to do.
    pub(super) async fn time_to_leave(&self, drain: &Drain) -> Result<(), Error> {
        tokio::select! {
            paused = self.paused() => return paused,
            () = drain.asked.cancelled() => {}
        }
        self.tasks.engine.hold_calls();
        if tokio::time::timeout(drain.time, self.at_rest()).await.is_err() {
            // The engine is still running, and records how they ended.
            self.session.end_processes().await?;
            let _ = tokio::time::timeout(RESULT_WAIT, self.at_rest()).await;
        }
        Ok(())
    }

    /// For a worker whose steps have been dropped after `time_to_leave`.
    pub(super) async fn leave(&self, drain: &Drain) -> Result<(), Error> {
        self.tasks.engine.interrupt().await;
        if drain.asked.is_cancelled() {
            self.session.end_processes().await?;
            self.end_commands().await;
            self.record_at(TaskStep::RunTurns, TaskEvent::Parked).await?;
        }
        Ok(())
    }

    async fn paused(&self) -> Result<(), Error> {
        // Another machine's clock has found that this pause is over, and would send the task straight back.
        let earlier = self.session.inspect(Session::task_paused_until).await?;
        let is_long = |it: &Session| {
            it.task_paused_until().filter(|at| Some(*at) != earlier && at.since(sprag_engine::now()) > MIN_PAUSE)
        };
        loop {
            self.session.until(is_long).await?;
            // A server that the agent has started would not survive the pause.
            if !self.tasks.engine.has_processes() {
                return Ok(());
            }
            tokio::time::sleep(MIN_PAUSE).await;
        }
    }

    /// It looks twice, since a call may have been about to start when calls were held.
    async fn at_rest(&self) -> Result<(), Error> {
        let mut quiet_looks = 0;
        while quiet_looks < 2 {
            tokio::time::sleep(LOOK_EVERY).await;
            let is_in_turn = self.session.inspect(|it| it.task_step() == TaskStep::RunTurns && it.rewinding.is_none());
            let is_quiet = is_in_turn.await? && self.session.calls_under_way().await?.is_empty();
            quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
        }
        Ok(())
    }
}

fn is_queued_in(task: &Task, clone: &str) -> bool {
    task.landing.as_ref().is_some_and(|landing| landing.clone.as_deref() == Some(clone))
}
