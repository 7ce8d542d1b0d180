//! The worker: a detached process that takes one task to its end, or to a question for a person.

mod checkout;
mod cluster;
mod command;
mod commit;
mod deliver;
mod gate;
mod hooks;
mod land;
mod message;
mod snapshot;
mod transcript;
mod turns;
mod via;

use std::fs::File;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{
    ChangeSize, Ending, Event, HoldBack, Session, SessionId, Task, TaskEnding, TaskEvent, TaskSetup, TaskStep, describe,
};
use sprag_engine::{Engine, SessionHandle, TaskRole};
use sprag_git::Checkout;
use sprag_shell::Shell;

pub(crate) use self::checkout::reset_key;
pub use self::cluster::Drain;
pub(crate) use self::snapshot::{Stopped, Unprepared, restore};
pub(crate) use self::turns::cancelled;
use crate::folder::TaskFolder;
use crate::repository::UserRepository;
use crate::scheduler::{Slot, record_at};
use crate::{Error, Tasks};

/// How often it looks whether the other tasks have lost their workers.
const LOOK_EVERY: Duration = Duration::from_secs(2);

struct Worker<'a> {
    tasks: &'a Tasks,
    session: &'a SessionHandle,
    setup: &'a TaskSetup,
    folder: TaskFolder,
    repository: UserRepository,
    /// Where the agent works.
    checkout: Checkout,
    /// For the commands that are no part of a turn.
    shell: Arc<Shell>,
}

/// Works on the task of this session, whose claim is this process's standard input.
pub async fn work(engine: &Engine, session: &SessionId) -> Result<(), Error> {
    engine.set_task_role(TaskRole::Worker);
    let claim = Arc::new(sprag_process::take_input().map_err(Error::file("the standard input"))?);
    let session = engine.session(session).await?;
    let tasks = Tasks::of_project(engine, session.inspect(|it| it.setup.project_id.clone()).await?);
    let others = async {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            tasks.revive_or_log().await;
        }
    };
    tokio::select! {
        done = run(&tasks, &session, &claim, None) => done?,
        never = others => never,
    }
    // Whoever has given the task more work meanwhile has counted on this worker. So it looks again once it has let go.
    claim.unlock().map_err(Error::file("the claim"))?;
    tasks.revive().await.map(drop)
}

/// Takes the steps that are this machine's. With a `drain`, it may leave before they are done.
pub(crate) async fn run(
    tasks: &Tasks,
    session: &SessionHandle,
    claim: &Arc<File>,
    drain: Option<&Drain>,
) -> Result<(), Error> {
    let setup = session.inspect(|it| it.setup.task.clone()).await?;
    let mut setup = setup.ok_or(Error::Invalid("that session is not a task".into()))?;
    setup.settings_folder = sprag_engine::settings_folder(session.directory(), Some(&setup));
    let worker = match Worker::new(tasks, session, &setup, claim.clone()).await {
        Ok(worker) => worker,
        Err(error) => return Ok(session.record_for_task(|it| failure(it, describe(&error), None)).await.map(drop)?),
    };
    let Some(drain) = drain else { return worker.run().await };
    tokio::select! {
        done = worker.run() => return done,
        Ok(()) = worker.time_to_leave(drain) => {}
    }
    worker.leave(drain).await
}

/// The events that end a task which cannot go on. One that was being landed is held back instead, and stays done.
pub(crate) fn failure(session: &Session, reason: String, size: Option<ChangeSize>) -> Vec<Event> {
    match session.task.as_deref() {
        Some(Task { landing: Some(_), .. }) => hold_back(session, HoldBack { reason, has_failed_check: false }),
        Some(Task { is_cancelled: true, .. }) => {
            close_turns(session).chain([finished(TaskEnding::Cancelled, size)]).collect()
        }
        Some(Task { ending: None, .. }) => vec![finished(TaskEnding::Failed { reason }, size)],
        _ => Vec::new(),
    }
}

fn is_packed(session: &Session) -> bool {
    session.task.as_ref().is_some_and(|task| task.is_packed)
}

fn hold_back(session: &Session, why: HoldBack) -> Vec<Event> {
    close_turns(session).chain([Event::Task(TaskEvent::HeldBack(why))]).collect()
}

fn close_turns(session: &Session) -> impl Iterator<Item = Event> {
    session.open_turns().flat_map(|turn| turn.close(Ending::Cancelled))
}

fn finished(ending: TaskEnding, size: Option<ChangeSize>) -> Event {
    Event::Task(TaskEvent::Finished { ending, size })
}

impl<'a> Worker<'a> {
    async fn new(
        tasks: &'a Tasks,
        session: &'a SessionHandle,
        setup: &'a TaskSetup,
        claim: Arc<File>,
    ) -> Result<Self, Error> {
        let mut repository = UserRepository::open(setup, tasks.engine.env(), Some(claim)).await?;
        repository.is_workers = tasks.is_on_worker();
        let folder = tasks.folder.task(&setup.id);
        let (checkout, shell) = (repository.checkout(&folder), Shell::new(folder.spool(), Shell::this_program()));
        checkout.remove_stale_locks()?;
        Ok(Self { tasks, session, setup, folder, repository, checkout, shell: shell.into() })
    }

    async fn run(&self) -> Result<(), Error> {
        loop {
            let (step, task) = self.session.inspect(|it| (it.task_step(), it.task.clone().unwrap_or_default())).await?;
            // A step that moves a branch is finished first, so that its effect is recorded.
            let may_stop = matches!(step, TaskStep::RunTurns | TaskStep::Commit | TaskStep::Rebase | TaskStep::Check);
            // Another agent is stopped by its driver, which has to be waited for.
            let has_no_agent = |it: &Session| it.task.iter().all(|task| task.agent_call.is_none());
            let cancelled = self
                .session
                .until(|it| ((it.task_step() == TaskStep::Cancel && has_no_agent(it)) || is_packed(it)).then_some(()));
            let done = tokio::select! {
                biased;
                done = Box::pin(self.take(step, &task)) => done,
                Ok(()) = cancelled, if may_stop => Ok(Continue(())),
            };
            match done {
                Ok(Continue(())) => {}
                Ok(Break(())) => break,
                // The next worker may find the disk or the database usable again.
                Err(error @ Error::Engine(sprag_engine::Error::Store(_) | sprag_engine::Error::NotFound(_))) => {
                    return Err(error);
                }
                Err(error) => {
                    self.tasks.engine.interrupt().await;
                    self.fail(describe(&error), None).await?;
                    break;
                }
            }
        }
        // Whoever packs it reads the log and the files as soon as the claim is free.
        if self.session.inspect(is_packed).await? {
            self.tasks.engine.interrupt().await;
        }
        self.shell.shutdown().await;
        Ok(())
    }

    async fn take(&self, step: TaskStep, task: &Task) -> Result<ControlFlow<()>, Error> {
        if let Some(cluster) = self.tasks.cluster.as_deref()
            && let Some(instead) = Box::pin(self.before_step(cluster, step, task)).await?
        {
            return Ok(instead);
        }
        match step {
            TaskStep::Idle => return Ok(Break(())),
            TaskStep::Queue => return self.wait_for_slot().await,
            TaskStep::Park => return self.park().await,
            TaskStep::Cancel => self.cancel().await?,
            TaskStep::Begin => self.begin().await?,
            TaskStep::RunTurns => self.run_turns(task).await?,
            TaskStep::GiveUp => self.give_up(task).await?,
            TaskStep::Commit => self.commit_or_send_back(task).await?,
            TaskStep::Deliver => self.deliver(task).await?,
            TaskStep::Rebase => self.rebase(task).await?,
            TaskStep::Check => self.check(task).await?,
            TaskStep::FastForward => self.fast_forward(task).await?,
            TaskStep::FollowGate => self.follow_gate(task).await?,
        }
        Ok(Continue(()))
    }

    async fn wait_for_slot(&self) -> Result<ControlFlow<()>, Error> {
        let mut changes = self.tasks.changes().await?;
        loop {
            // A mistake that the user has just made in the settings is no reason to fail a task that has not started.
            let Ok(settings) = self.tasks.engine.settings(&self.setup.settings_folder) else { return Ok(Break(())) };
            match self.tasks.try_take_slot(self.session, &settings).await? {
                Slot::Taken => return Ok(Continue(())),
                Slot::Leave => return Ok(Break(())),
                Slot::Wait => changes.of_state().await?,
            }
        }
    }

    /// With `only_at`, nothing happens if the task has meanwhile gone on to another step.
    async fn fail(&self, reason: String, only_at: Option<TaskStep>) -> Result<(), Error> {
        let size = self.leave_unfinished().await?;
        let fail = |session: &Session| match only_at {
            Some(step) if step != session.task_step() => Vec::new(),
            _ => failure(session, reason.clone(), size),
        };
        Ok(self.session.record_for_task(fail).await.map(drop)?)
    }

    async fn record_at(&self, step: TaskStep, event: TaskEvent) -> Result<bool, Error> {
        self.share(&event).await?;
        record_at(self.session, step, vec![event]).await
    }

    async fn record(&self, event: TaskEvent) -> Result<(), Error> {
        self.share(&event).await?;
        Ok(self.session.record_for_task(|_| vec![Event::Task(event.clone())]).await.map(drop)?)
    }
}

/// A part of the task that its step implies.
fn implied<T>(part: &Option<T>) -> Result<&T, Error> {
    part.as_ref().ok_or(Error::Refused("the task's log is incomplete; remove the task, and add it again".into()))
}
