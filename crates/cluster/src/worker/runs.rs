//! The processes of this machine's tasks, and the folders that they leave.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::{self, File};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{SessionId, Summary, TaskState, describe};
use sprag_shell::Shell;
use tokio::sync::{Mutex, watch};

use super::Worker;
use crate::Error;
use crate::folders::{TaskFolder, try_lock};

const CLAIM_POLL: Duration = Duration::from_millis(50);
/// A task's log counts the processes that die without progress. This is for those that cannot even say so.
const MAX_STARTS: u32 = 5;
const RESTART_WAIT: Duration = Duration::from_millis(200);
const TIDY_EVERY: Duration = Duration::from_secs(5);
/// A checkout is kept for a while, since a further message would have to build it again.
const KEEP_DONE_SECONDS: f64 = 60.0 * 60.0;
const KEEP_UNFINISHED_SECONDS: f64 = 7.0 * 24.0 * 60.0 * 60.0;

const TASKS: &str = "
    SELECT session, epoch, summary, extract(epoch FROM now() - changed_at)::float8
    FROM sprag.tasks JOIN sprag.sessions ON id = session WHERE session = ANY($1)";

/// Why a run has failed, once it has ended.
type End = Option<Result<(), String>>;

pub(super) struct Runs {
    running: watch::Sender<HashMap<SessionId, watch::Receiver<End>>>,
    drain_time: Duration,
    /// Held while a task is given a slot, and while a folder is discarded.
    pub(super) admission: Mutex<()>,
}

/// A task that has a folder here, as PostgreSQL has it.
struct Stay {
    epoch: i64,
    summary: Summary,
    idle_seconds: f64,
}

impl Runs {
    pub(super) fn new(drain_time: Duration) -> Self {
        Self { running: watch::Sender::default(), drain_time, admission: Mutex::default() }
    }

    pub(super) fn sessions(&self) -> Vec<SessionId> {
        self.running.borrow().keys().cloned().collect()
    }

    pub(super) fn has(&self, session: &SessionId) -> bool {
        self.running.borrow().contains_key(session)
    }

    /// Waits for a number of running tasks.
    pub(super) async fn until(&self, is_wanted: impl Fn(usize) -> bool) {
        let _ = self.running.subscribe().wait_for(|running| is_wanted(running.len())).await;
    }

    pub(super) async fn wait(&self, session: &SessionId) -> Result<(), Error> {
        let Some(mut end) = self.running.borrow().get(session).cloned() else { return Ok(()) };
        let end = end.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or(Ok(())).map_err(Error::Invalid)
    }
}

impl Worker {
    /// Does nothing if the task is running already.
    pub(super) fn start(self: &Arc<Self>, session: &SessionId) {
        if self.runs.has(session) {
            return;
        }
        let (worker, session, (report, end)) = (self.clone(), session.clone(), watch::channel(None));
        self.runs.running.send_modify(|running| drop(running.insert(session.clone(), end)));
        tokio::spawn(async move {
            tracing::info!(%session, "running");
            let end = worker.run(&session).await.map_err(|error| describe(&error));
            worker.runs.running.send_modify(|running| drop(running.remove(&session)));
            report.send_replace(Some(end));
        });
    }

    async fn run(&self, session: &SessionId) -> Result<(), Error> {
        let (folder, program) = (self.folders.task(session), Shell::this_program());
        let (log, drain_seconds) = (folder.log(), self.runs.drain_time.as_secs().to_string());
        for _ in 0..MAX_STARTS {
            // The process that an earlier worker started may still be at work.
            let claim = claim_when_free(&folder).await?;
            let start = || {
                let mut process = tokio::process::Command::new(&program);
                sprag_process::detach(process.as_std_mut());
                process
                    .arg0("sprag")
                    .args(["cluster", "work", session.as_str(), &drain_seconds])
                    .current_dir(&folder.0);
                process.env_clear().envs(self.env.iter().chain(self.env.trust_variable()));
                process
                    .stdin(claim)
                    .stdout(Stdio::null())
                    .stderr(File::options().create(true).append(true).open(&log)?);
                process.spawn()
            };
            if start().map_err(Error::file(&log))?.wait().await.is_ok_and(|status| status.success()) {
                return Ok(());
            }
            tokio::time::sleep(RESTART_WAIT).await;
        }
        let printed = fs::read_to_string(&log).unwrap_or_default();
        let last = printed.lines().next_back().unwrap_or("it was killed");
        Err(Error::Invalid(format!("its process keeps failing: {last}. See {}", log.display())))
    }

    /// For a worker that has been restarted. The fence has not moved, so this needs no new attempt, and no Temporal.
    pub(super) async fn take_back_tasks(self: &Arc<Self>) -> Result<(), Error> {
        for (session, Stay { epoch, summary, .. }) in self.stays(&self.folders.tasks()).await? {
            let is_running =
                summary.task.is_some_and(|it| it.state == TaskState::Running && it.progress.is_for_worker(it.step));
            if is_running && self.folders.task(&session).epoch() == Some(epoch) {
                self.start(&session);
            }
        }
        Ok(())
    }

    pub(super) async fn keep_tidying(&self) -> Infallible {
        loop {
            self.tidy().await.unwrap_or_else(|error| tracing::warn!("cannot free the folders of tasks: {error}"));
            tokio::time::sleep(TIDY_EVERY).await;
        }
    }

    /// Discards the tasks that have moved or been removed, which ends their commands, and those that have long been idle.
    async fn tidy(&self) -> Result<(), Error> {
        let is_spare = |session: &SessionId, stay: Option<&Stay>| {
            let Some((stay, task)) = stay.and_then(|stay| Some((stay, stay.summary.task.as_ref()?))) else {
                return true;
            };
            let keep_seconds = match task.state {
                TaskState::Landed | TaskState::Done if task.progress.warning.is_none() => KEEP_DONE_SECONDS,
                TaskState::Queued | TaskState::Running | TaskState::Paused => f64::INFINITY,
                _ => KEEP_UNFINISHED_SECONDS,
            };
            self.folders.task(session).epoch() != Some(stay.epoch) || stay.idle_seconds > keep_seconds
        };
        let mut sessions = self.folders.tasks();
        sessions.retain(|session| !self.runs.has(session));
        let stays = self.stays(&sessions).await?;
        for session in sessions.iter().filter(|session| is_spare(session, stays.get(*session))) {
            // It may have come back meanwhile.
            let _turn = self.runs.admission.lock().await;
            let stay = self.stays(std::slice::from_ref(session)).await?.remove(session);
            let is_free = try_lock(&self.folders.task(session).claim())?.is_some() && !self.runs.has(session);
            if is_free && is_spare(session, stay.as_ref()) {
                self.discard(session).await?;
            }
        }
        let trash = self.folders.trash();
        let entries = fs::read_dir(trash).into_iter().flatten().flatten();
        Ok(tokio::task::spawn_blocking(|| entries.into_iter().try_for_each(|it| sprag_git::remove_all(&it.path())))
            .await??)
    }

    /// Waits for the task's process to leave, ends its commands, and takes its folder out of the way.
    pub(super) async fn discard(&self, session: &SessionId) -> Result<(), Error> {
        let (folder, trash) = (self.folders.task(session), self.folders.trash());
        if !folder.0.exists() {
            return Ok(());
        }
        folder.invalidate();
        let _ = self.runs.wait(session).await;
        let _claim = claim_when_free(&folder).await?;
        sprag_tasks::end_processes_in(&folder.0).await;
        let place = trash.join(format!("{:016x}", fastrand::u64(..)));
        fs::create_dir_all(&trash).and_then(|()| fs::rename(&folder.0, place)).map_err(Error::file(&folder.0))
    }

    async fn stays(&self, sessions: &[SessionId]) -> Result<HashMap<SessionId, Stay>, Error> {
        let rows =
            self.servers.postgres.query(TASKS, &[&Vec::from_iter(sessions.iter().map(SessionId::as_str))]).await?;
        let stays = rows.iter().map(|row| {
            Ok((row.parse(0)?, Stay { epoch: row.get(1)?, summary: row.json(2)?, idle_seconds: row.get(3)? }))
        });
        stays.collect()
    }
}

async fn claim_when_free(folder: &TaskFolder) -> Result<File, Error> {
    loop {
        match try_lock(&folder.claim())? {
            Some(claim) => return Ok(claim),
            None => tokio::time::sleep(CLAIM_POLL).await,
        }
    }
}
