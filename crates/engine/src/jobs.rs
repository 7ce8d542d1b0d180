//! Looks after a session's jobs: records the end of each once, stops them, and wakes the session.
//!
//! Any process may record an end, since the commit fails if another has. Watching is left to one, so that the turn which
//! follows runs where the job's own turn did, for as long as that process lives.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use sprag_core::{Call, CallId, Ending, Event, Intent, Job, JobPolicy, MessageId, Outcome, Session, describe};
use sprag_store::WaiterLock;
use sprag_tools::{JobCollector, last_output};

use crate::{Error, SessionHandle};

/// How often a running job is looked at.
const TICK: Duration = Duration::from_millis(100);
const STOPPING_TICK: Duration = Duration::from_millis(5);
/// How long a supervisor that has ended its processes may take to say so.
const STATUS_WAIT: Duration = Duration::from_secs(5);
/// How long to wait after the log could not be used.
const RETRY_WAIT: Duration = Duration::from_secs(5);

impl SessionHandle {
    /// All that the session has started, after recording the ends that nobody has seen.
    pub async fn jobs(&self) -> Result<Vec<Job>, Error> {
        for job in self.inspect(|session| Vec::from_iter(session.running_jobs().cloned())).await? {
            self.collect_job(&job).await?;
        }
        self.inspect(|session| session.jobs.clone()).await
    }

    /// A job with its latest output, masked.
    pub async fn read_job(&self, id: u32) -> Result<(Job, String), Error> {
        let job = self.jobs().await?.into_iter().find(|job| job.id == id).ok_or(Error::NotFound("job"))?;
        let output = match &job.end {
            Some(end) => end.output().into(),
            None => last_output(&self.output_so_far(&job.record()).await?),
        };
        Ok((job, output))
    }

    /// What a command has printed so far, masked, or the latest part of that if it is long.
    pub(crate) async fn output_so_far(&self, call: &CallId) -> Result<String, Error> {
        Ok(self.placed_output(call).await?.1)
    }

    /// The same, after the number of bytes that it leaves out at the beginning.
    pub async fn placed_output(&self, call: &CallId) -> Result<(usize, String), Error> {
        let (this, call) = (self.clone(), call.clone());
        let read = move || this.engine.0.shell.placed_output(this.id(), &call, &this.mask());
        Ok(tokio::task::spawn_blocking(read).await?)
    }

    /// Stops a job, and waits for that. The model hears of it with its next request.
    pub async fn stop_job(&self, id: u32) -> Result<(), Error> {
        self.inspect(|session| session.job(id).map(drop)).await?.ok_or(Error::NotFound("job"))?;
        if self.runs_elsewhere().await? {
            return Err(Error::invalid(
                "that job runs on a cluster's worker; ask the agent to stop it, or cancel the task",
            ));
        }
        self.stop_jobs(|job| job.id == id).await
    }

    /// Makes the running command a job now. False if there is none that could become one.
    pub async fn send_to_background(&self) -> Result<bool, Error> {
        let may_be_job = |call: &&Call| matches!(call.running(), Some(Intent::Command { job: Some(_), .. }));
        let call = self.inspect(|session| session.open_calls().find(may_be_job).map(|call| call.id.clone())).await?;
        Ok(call.is_some_and(|call| self.engine.0.shell.send_to_background(self.id(), &call).is_ok()))
    }

    /// When this returns, the end of each is in the log.
    pub(crate) async fn stop_jobs(&self, is_meant: impl Fn(&Job) -> bool) -> Result<(), Error> {
        let jobs: Vec<_> = self.log().lock().await?.running_jobs().filter(|job| is_meant(job)).cloned().collect();
        if jobs.is_empty() || self.runs_elsewhere().await? {
            return Ok(());
        }
        self.engine.0.shell.end_calls(self.id(), |call| jobs.iter().any(|job| job.call == *call)).await;
        let asked = Instant::now();
        for job in &jobs {
            while !self.collect_job(job).await? {
                if asked.elapsed() > STATUS_WAIT {
                    let mut outcome = Outcome::unknown();
                    outcome.files.untracked = true;
                    self.record_job_end(job, outcome).await?;
                    break;
                }
                tokio::time::sleep(STOPPING_TICK).await;
            }
        }
        Ok(())
    }

    /// Stops the jobs that are not to outlive the turn.
    pub(crate) async fn stop_jobs_of_turn(&self, message: &MessageId) -> Result<(), Error> {
        let own: Vec<_> = self.log().lock().await?.jobs_to_settle(message).map(|job| job.id).collect();
        self.stop_jobs(|job| own.contains(&job.id)).await
    }

    /// Stops the turn's jobs if its policy says so. Returns the records of those that go on.
    pub(crate) async fn jobs_after_turn(&self, message: &MessageId, ending: &Ending) -> Result<Vec<CallId>, Error> {
        let ends_jobs = |it: &Session| it.turn(message).is_some_and(|turn| it.job_policy(turn) == JobPolicy::End);
        if *ending != Ending::Steered && ends_jobs(&*self.log().lock().await?) {
            self.stop_jobs_of_turn(message).await?;
        }
        Ok(self.log().lock().await?.running_jobs().map(Job::record).collect())
    }

    /// Records the job's end, if it has ended. Returns whether it has.
    pub(crate) async fn collect_job(&self, job: &Job) -> Result<bool, Error> {
        let shell = &self.engine.0.shell;
        if shell.is_running(self.id(), &job.record()) || self.runs_elsewhere().await? {
            return Ok(false);
        }
        let call_if_open =
            |session: &Session| session.call_of(session.job(job.id).filter(|it| it.is_running())?).cloned();
        let Some(call) = self.inspect(call_if_open).await? else { return Ok(true) };
        sprag_process::descriptors::wait_for_room().await;
        let collector = JobCollector {
            shell,
            session: self.id(),
            workspace: self.engine.workspace(self.directory()).ok(),
            artifact_dir: self.engine.0.store.artifact_dir(self.id()),
            mask: self.mask(),
        };
        let Some(outcome) = collector.collect(job, call).await else { return Ok(false) };
        self.record_job_end(job, outcome).await.map(|()| true)
    }

    async fn record_job_end(&self, job: &Job, outcome: Outcome) -> Result<(), Error> {
        let end = |session: &Session| {
            let is_first = session.job(job.id).is_some_and(Job::is_running);
            Ok(Vec::from_iter(is_first.then(|| Event::JobEnded { job: job.id, outcome: outcome.clone() })))
        };
        self.log().record(end).await
    }

    /// Records the ends that nobody has seen, and watches the other jobs. False if another process watches some.
    pub(crate) async fn watch_jobs(&self) -> Result<bool, Error> {
        let jobs: Vec<_> = self.log().lock().await?.jobs_to_watch().cloned().collect();
        let (engine, mut watches_all) = (&self.engine.0, true);
        for job in jobs {
            self.collect_job(&job).await?;
            let (key, mut watched) = (MessageId::of_task(&job.call), self.state.watched_jobs.lock());
            if watched.contains(&job.id) {
                continue;
            }
            if engine.store.has_waiter(self.id(), &key) {
                watches_all = false;
                continue;
            }
            watched.insert(job.id);
            // Without the lock, a server may watch as well, which does no harm.
            self.start_watching(job, engine.store.attend(self.id(), &key).ok());
        }
        Ok(watches_all)
    }

    pub(crate) fn is_watched_elsewhere(&self, job: &Job) -> bool {
        !self.state.watched_jobs.lock().contains(&job.id)
            && self.engine.0.store.has_waiter(self.id(), &MessageId::of_task(&job.call))
    }

    /// It is not async, or the future of a turn would contain itself.
    fn start_watching(&self, job: Job, lock: Option<WaiterLock>) {
        let this = self.clone();
        self.engine.0.tasks.spawn(async move {
            let engine = &this.engine.0;
            let is_cut_short = engine.stopping.run_until_cancelled(this.watch_with_retries(&job)).await.is_none();
            // The next server takes a server's jobs over. Nobody would hear of any other's.
            // What a run or its subagents have started with `&` is left to the run, which may be keeping it.
            let stays = job.policy == JobPolicy::Keep || (job.is_ampersand && job.policy == JobPolicy::End);
            if is_cut_short && !engine.recovers_work.load(Ordering::Relaxed) && !stays {
                let _ = this.stop_jobs(|other| other.id == job.id).await;
            }
            drop(lock);
            this.state.watched_jobs.lock().remove(&job.id);
        });
    }

    async fn watch_with_retries(&self, job: &Job) {
        loop {
            match self.watch(job).await {
                Err(error @ (Error::Store(_) | Error::Busy | Error::Overloaded)) => {
                    tracing::warn!(session = %self.id(), "cannot report job {} yet: {}", job.id, describe(&error));
                    tokio::time::sleep(RETRY_WAIT).await;
                }
                // Any other error means that the session is gone.
                _ => return,
            }
        }
    }

    async fn watch(&self, job: &Job) -> Result<(), Error> {
        while !self.collect_job(job).await? {
            tokio::time::sleep(TICK).await;
        }
        if job.policy != JobPolicy::Wake {
            return Ok(());
        }
        self.wake(|session| session.jobs_to_watch().any(|other| other.id == job.id)).await
    }
}
