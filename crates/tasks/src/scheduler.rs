//! Decides which tasks get a worker and a slot.
//!
//! Slots are in the log, so a task keeps its own while its worker is replaced. Of the tasks that wait for one, only the
//! first has a worker. That one starts the next one's when it gets its slot, which hands the user's keys down the
//! line without their ever being stored. Tasks that were added with other keys form a line of their own.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use sprag_core::{ContentId, Event, ModelId, Session, TaskEnding, TaskEvent, TaskId, TaskState, TaskStep, describe};
use sprag_engine::{Catalog, Engine, Environment, SessionHandle, Settings, TaskRole};
use sprag_shell::Shell;

use crate::folder::Lock;
use crate::tasks::Listed;
use crate::variables::Variables;
use crate::{Error, Tasks};

const DEFAULT_MAX_RUNNING: usize = 4;
/// A task that keeps killing its workers must not be given new ones for ever.
const MAX_WORKERS_WITHOUT_PROGRESS: u32 = 30;
const SERVER_LOOKS_EVERY: Duration = Duration::from_secs(2);

/// Has the engine start a task's worker whenever it records a message, an answer or a cancel for that task.
pub fn attach(engine: &Engine) {
    engine.set_task_role(TaskRole::Client(|engine, project| {
        Box::pin(async move { Tasks::of_project(&engine, project).revive_or_log().await })
    }));
}

/// For a server: replaces the dead workers of every repository, for as long as it is polled.
pub async fn keep_going(engine: &Engine) -> std::convert::Infallible {
    loop {
        for tasks in Tasks::of_all_repositories(engine) {
            tasks.revive_or_log().await;
        }
        tokio::time::sleep(SERVER_LOOKS_EVERY).await;
    }
}

#[derive(Default)]
pub(crate) struct Scheduled {
    /// Why this process cannot start the tasks that it had to pass over.
    pub(crate) obstacles: HashMap<TaskId, String>,
    pub(crate) has_ended_some: bool,
    /// What this process's variables and settings come to. Most tasks have the same answers.
    variables: HashMap<String, Variables>,
    verdicts: HashMap<Needs, Option<String>>,
}

/// What a worker needs of the process that starts it.
#[derive(PartialEq, Eq, Hash)]
struct Needs {
    settings_folder: String,
    variables: ContentId,
    is_trusted: bool,
    /// With its route, if a turn is to run.
    model: Option<(ModelId, ContentId)>,
}

/// What the task that one comes after means for it.
enum Readiness {
    Ready,
    NotYet,
    Never(String),
}

/// What a worker that waits for a slot is to do.
pub(crate) enum Slot {
    Taken,
    Wait,
    /// The task is no longer in line.
    Leave,
}

impl Tasks {
    /// Starts the workers that are missing.
    pub(crate) async fn revive(&self) -> Result<Scheduled, Error> {
        self.schedule(&self.listed_awake(true).await?).await
    }

    /// For a caller whose own work is recorded, and does not depend on it. The next process to look tries again.
    pub(crate) async fn revive_or_log(&self) {
        if let Err(error) = self.revive().await {
            tracing::warn!("cannot start the workers of tasks: {}", describe(&error));
        }
    }

    /// `tasks` may be a moment old, since a worker that is started in vain just leaves.
    pub(crate) async fn schedule(&self, tasks: &[Listed]) -> Result<Scheduled, Error> {
        if let Some(cluster) = &self.cluster {
            return self.schedule_in_cluster(&**cluster, tasks).await;
        }
        for listed in tasks.iter().filter(|listed| listed.task.progress.is_notifying) {
            // The task may just have been removed.
            if let Ok(session) = self.engine.session(&listed.session.id).await {
                let _ = session.finish_notifications().await;
            }
        }
        if tasks.iter().all(|listed| listed.task.step == TaskStep::Idle) {
            return Ok(Scheduled::default());
        }
        self.schedule_locked(tasks, &self.folder.lock().await?).await
    }

    pub(crate) async fn schedule_locked(&self, tasks: &[Listed], _: &Lock) -> Result<Scheduled, Error> {
        if let Some(cluster) = &self.cluster {
            return self.schedule_in_cluster(&**cluster, tasks).await;
        }
        let (mut scheduled, mut served_lines) = (Scheduled::default(), HashSet::new());
        let mut states: HashMap<_, _> = tasks.iter().map(|listed| (listed.id(), listed.task.state)).collect();
        let mut due: Vec<_> = tasks.iter().filter(|listed| listed.task.step != TaskStep::Idle).collect();
        due.sort_by_key(|listed| listed.place());
        for listed in due {
            if listed.task.step != TaskStep::Queue {
                self.ensure_worker(listed, &mut scheduled).await?;
                continue;
            }
            match self.readiness(listed, &states).await? {
                Readiness::Never(reason) => {
                    let session = self.engine.session(&listed.session.id).await?;
                    let failed = TaskEvent::Finished { ending: TaskEnding::Failed { reason }, size: None };
                    scheduled.has_ended_some |= record_at(&session, TaskStep::Queue, vec![failed]).await?;
                    states.insert(listed.id(), TaskState::Failed);
                }
                Readiness::Ready => {
                    let line = (listed.is_landing(), listed.task.setup.credentials);
                    if !served_lines.contains(&line) && self.ensure_worker(listed, &mut scheduled).await? {
                        served_lines.insert(line);
                    }
                }
                Readiness::NotYet => {}
            }
        }
        Ok(scheduled)
    }

    /// For a task's worker. It gets a slot if one is free, and no task ahead of it has a worker that waits too.
    pub(crate) async fn try_take_slot(&self, session: &SessionHandle, settings: &Settings) -> Result<Slot, Error> {
        let lock = self.folder.lock().await?;
        let tasks = self.listed(true).await?;
        let states: HashMap<_, _> = tasks.iter().map(|listed| (listed.id(), listed.task.state)).collect();
        let own = tasks.iter().find(|it| it.session.id == *session.id() && it.task.step == TaskStep::Queue);
        let Some(own) = own else { return Ok(Slot::Taken) };
        if !matches!(self.readiness(own, &states).await?, Readiness::Ready) {
            return Ok(Slot::Leave);
        }
        let rivals = || tasks.iter().filter(|other| other.is_landing() == own.is_landing());
        let slots = if own.is_landing() { 1 } else { settings.max_running_tasks.unwrap_or(DEFAULT_MAX_RUNNING) };
        // A task ahead that has only just come back into line may have no worker yet.
        let obstacles = self.schedule_locked(&tasks, &lock).await?.obstacles;
        // One that nobody here can give a worker holds up no other, unless it has the landings' checkout.
        let counts = |other: &&Listed| other.is_landing() || !obstacles.contains_key(other.id());
        if rivals().filter(counts).filter(|other| other.task.progress.has_slot()).count() >= slots {
            return Ok(Slot::Wait);
        }
        for ahead in rivals().filter(|other| other.task.step == TaskStep::Queue && other.place() < own.place()) {
            let is_ready = matches!(self.readiness(ahead, &states).await?, Readiness::Ready);
            if is_ready && self.folder.task(ahead.id()).claim()?.is_none() {
                return Ok(Slot::Wait);
            }
        }
        record_at(session, TaskStep::Queue, vec![TaskEvent::SlotTaken]).await?;
        let others: Vec<_> = tasks.iter().filter(|other| other.id() != own.id()).cloned().collect();
        self.schedule_locked(&others, &lock).await.map(|_| Slot::Taken)
    }

    /// The cluster has given it a slot of the worker's, or it is first in its clone's merge queue.
    pub(crate) async fn take_slot_in_cluster(&self, session: &SessionHandle) -> Result<Slot, Error> {
        let Some(own) = Listed::of(session.inspect(Session::summary).await?) else { return Ok(Slot::Leave) };
        let event = match self.readiness(&own, &HashMap::new()).await? {
            Readiness::Ready => TaskEvent::SlotTaken,
            Readiness::NotYet => return Ok(Slot::Leave),
            Readiness::Never(reason) => TaskEvent::Finished { ending: TaskEnding::Failed { reason }, size: None },
        };
        // A message may have taken it out of the merge queue, and its slot is then a worker's to give.
        let is_due = |it: &Session| {
            it.task_step() == TaskStep::Queue
                && it.task.iter().all(|task| task.landing.is_none() == self.is_on_worker())
        };
        session.record_for_task(|it| Vec::from_iter(is_due(it).then(|| Event::Task(event.clone())))).await?;
        Ok(Slot::Taken)
    }

    /// `states` spares most queries.
    async fn readiness(&self, listed: &Listed, states: &HashMap<&TaskId, TaskState>) -> Result<Readiness, Error> {
        let Some(after) = listed.task.setup.after().filter(|_| listed.task.progress.result.is_none()) else {
            return Ok(Readiness::Ready);
        };
        // Another token may have taken over the id of a task that was removed.
        let owner = &listed.session.principal;
        let is_visible = |earlier: &Listed| owner.is_none() || *owner == earlier.session.principal;
        let state = match states.get(after).filter(|_| owner.is_none()) {
            Some(state) if !matches!(state, TaskState::Failed | TaskState::Cancelled) => Some(*state),
            // A failure must be current, since the task may have been continued meanwhile.
            _ => self.find_any(after).await?.filter(is_visible).map(|it| it.task.state),
        };
        let never = |what: &str, first: &str| {
            let next = format!("{first} that task, and then run `sprag task resume {}`", listed.id());
            Readiness::Never(format!("it was to start after {after}, which {what}; {next}"))
        };
        Ok(match state {
            Some(TaskState::Done | TaskState::Landed) => Readiness::Ready,
            Some(TaskState::Failed) => never("has failed", "continue"),
            Some(TaskState::Cancelled) => never("was cancelled", "continue"),
            Some(_) => Readiness::NotYet,
            None => never("was removed", "add"),
        })
    }

    /// Returns whether the task has a worker now.
    async fn ensure_worker(&self, listed: &Listed, scheduled: &mut Scheduled) -> Result<bool, Error> {
        let (setup, folder) = (&listed.task.setup, self.folder.task(listed.id()));
        let Some(claim) = folder.claim()? else { return Ok(true) };
        let read = || Variables::of(self.engine.env(), setup.settings_folder.as_ref());
        let env = scheduled.variables.entry(setup.settings_folder.clone()).or_insert_with(read);
        let env = env.for_worker(setup, &self.folder);
        let obstacle = scheduled.verdicts.entry(Needs::of(listed)).or_insert_with_key(|needs| needs.obstacle(&env));
        let needs_settings = !matches!(listed.task.step, TaskStep::Cancel | TaskStep::FastForward);
        if let Some(obstacle) = obstacle.as_ref().filter(|_| needs_settings) {
            scheduled.obstacles.insert(setup.id.clone(), obstacle.clone());
            return Ok(false);
        }
        // Counted here, so that a worker which dies as it starts counts too.
        let (session, log) = (self.engine.session(&listed.session.id).await?, folder.log());
        let mut is_started = false;
        let count = |session: &Session| {
            let events = if session.task_step() == TaskStep::Idle { Vec::new() } else { count_start(session, &log) };
            is_started = events == [Event::Task(TaskEvent::WorkerStarted)];
            events
        };
        scheduled.has_ended_some |= session.record_for_task(count).await? && !is_started;
        if !is_started {
            return Ok(false);
        }
        let start = || {
            let mut worker = tokio::process::Command::new(Shell::this_program());
            sprag_process::detach(worker.as_std_mut());
            worker.arg0("sprag").args(["task", "work", session.id().as_str()]).current_dir(&folder.0);
            worker.env_clear().envs(env.iter().chain(env.trust_variable()));
            // The worker inherits the locked claim as its input, so that no other can start in between.
            worker.stdin(claim.0).stdout(Stdio::null()).stderr(File::options().create(true).append(true).open(&log)?);
            worker.spawn()
        };
        let pid = start().map_err(Error::file(&log))?.id().unwrap_or_default();
        // Nothing here depends on the file.
        let _ = std::fs::write(folder.pid_file(), format!("{pid}\n"));
        Ok(true)
    }
}

impl Listed {
    fn is_landing(&self) -> bool {
        self.task.progress.landing.is_some()
    }

    /// In its line.
    fn place(&self) -> u64 {
        self.task.progress.landing.as_ref().map_or(self.task.setup.order, |landing| landing.order)
    }
}

impl Needs {
    fn of(Listed { session, task }: &Listed) -> Self {
        Self {
            settings_folder: task.setup.settings_folder.clone(),
            variables: task.setup.variables.clone(),
            is_trusted: task.setup.is_trusted,
            model: session.model.clone().zip(task.route.clone()),
        }
    }

    /// Why a worker with this environment could not do the task. Another process may have what it takes, so the task
    /// is left as it is.
    fn obstacle(&self, env: &Environment) -> Option<String> {
        // Other settings might lack the rules that it was added under.
        if !std::path::Path::new(&self.settings_folder).is_dir() {
            return Some(format!("the folder whose settings it uses, {}, is gone; put it back", self.settings_folder));
        }
        let check = || -> Result<Option<String>, sprag_engine::Error> {
            let settings = Settings::load(self.settings_folder.as_ref(), env)?;
            let Some((model, route)) = &self.model else { return Ok(None) };
            let advice = "run a `sprag task` command where the task was added, or with the same variables";
            let differs = Catalog::new(&settings, env).resolve(model)?.route_id() != *route;
            Ok(differs.then(|| format!("{} has another address or key here; {advice}", model.provider)))
        };
        check().unwrap_or_else(|error| Some(describe(&error)))
    }
}

/// The event for one more worker, or else those that end a task which has had too many. `log` is where they write.
pub(crate) fn count_start(session: &Session, log: &std::path::Path) -> Vec<Event> {
    if session.task.as_ref().is_some_and(|task| task.workers < MAX_WORKERS_WITHOUT_PROGRESS) {
        return vec![Event::Task(TaskEvent::WorkerStarted)];
    }
    crate::worker::failure(
        session,
        format!("its workers keep dying before they get anywhere; see {}", log.display()),
        None,
    )
}

/// Records the events if the task is still at this step, and returns whether it was.
pub(crate) async fn record_at(session: &SessionHandle, step: TaskStep, events: Vec<TaskEvent>) -> Result<bool, Error> {
    let decide = |session: &Session| {
        events.iter().filter(|_| session.task_step() == step).map(|event| Event::Task(event.clone())).collect()
    };
    Ok(session.record_for_task(decide).await?)
}
