//! The long activity: claims a task for this machine, and heartbeats while its process runs.

#![allow(unreachable_pub, reason = "the SDK's macros declare public items")]

use std::sync::Arc;
use std::time::Duration;

use sprag_core::{Summary, TaskStep, TaskSummary, describe};
use sprag_engine::{Catalog, Settings};
use sprag_tasks::Origin;
use temporalio_client::ActivityIdentifier;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::{HEARTBEAT_EVERY, Worker};
use crate::Error;
use crate::folders::Folders;
use crate::workflow::{Attempt, Outcome};

const TASK: &str = "SELECT summary, epoch FROM sprag.tasks JOIN sprag.sessions ON id = session WHERE session = $1";
/// Tickets only rise, so an attempt that Temporal has given up on cannot take the task back. The fence stays if this
/// disk has the task as of that fence, and its process is then left running. `claimed = $2` is for a lost reply.
const CLAIM: &str = "
    UPDATE sprag.tasks SET claimed = $2, worker = $3, obstacle = NULL, epoch = CASE WHEN epoch = $4 THEN epoch ELSE $2 END
    WHERE session = $1 AND (claimed < $2 OR (claimed = $2 AND worker = $3)) RETURNING epoch";
/// The process of an earlier stay notices within a second that the task has moved.
const STALE_RUN_WAIT: Duration = Duration::from_secs(10);

pub struct Attempts {
    pub(super) worker: Arc<Worker>,
    pub(super) is_pool: bool,
}

#[activities]
impl Attempts {
    #[activity]
    pub async fn attempt(self: Arc<Self>, ctx: ActivityContext, attempt: Attempt) -> Result<Outcome, ActivityError> {
        let worker = &self.worker;
        let heartbeat = async {
            loop {
                // The task could do nothing here, and may be able to elsewhere.
                if worker.reaches_postgres() {
                    let _ = ctx.record_heartbeat(()).await;
                }
                tokio::time::sleep(HEARTBEAT_EVERY / 3).await;
            }
        };
        let outcome = tokio::select! {
            outcome = worker.attempt(&attempt) => outcome,
            () = ctx.cancelled() => return Err(ActivityError::cancelled()),
            () = heartbeat => unreachable!("the loop has no end"),
        };
        worker.counters.count(outcome);
        if outcome != Outcome::Busy || !self.is_pool || worker.draining.is_cancelled() {
            return Ok(outcome);
        }
        // The SDK counts the slots of each queue apart, and tasks that came back to this worker have taken some. So the
        // attempt is declined at once, and keeps its slot in the SDK until a real one is free.
        let handle = ctx
            .client()
            .get_async_activity_handle(ActivityIdentifier::from_task_token(ctx.info().task_token.clone().into()));
        if handle.complete(Some(outcome), Default::default()).await.is_err() {
            return Ok(outcome);
        }
        worker.draining.run_until_cancelled(worker.runs.until(|running| running < worker.slots)).await;
        Err(ActivityError::WillCompleteAsync)
    }
}

impl Worker {
    async fn attempt(self: &Arc<Self>, attempt: &Attempt) -> Outcome {
        if !self.reaches_postgres() {
            return Outcome::Unable;
        }
        let session = &attempt.session;
        let outcome = async {
            match self.admit(attempt).await? {
                Some(outcome) => Ok(outcome),
                None => self.runs.wait(session).await.map(|()| Outcome::Ended),
            }
        };
        let why = match outcome.await {
            Ok(outcome) => return outcome,
            Err(error) => self.mask().masked(&describe(&error)),
        };
        tracing::warn!(%session, "cannot run it: {why}");
        let (sql, host) = ("UPDATE sprag.tasks SET obstacle = $2 WHERE session = $1", rustix::system::uname());
        let why = format!("on {}: {why:.4000}", host.nodename().to_string_lossy()).replace('\0', "");
        let _ = self.servers.postgres.query(sql, &[&session.as_str(), &why.as_str()]).await;
        Outcome::Unable
    }

    /// Sees to it that the task has a process here, or else returns why not.
    async fn admit(self: &Arc<Self>, Attempt { session, ticket }: &Attempt) -> Result<Option<Outcome>, Error> {
        if !Folders::is_task(session.as_str()) {
            return Err(Error::Damaged("an id"));
        }
        let (postgres, folder) = (&self.servers.postgres, self.folders.task(session));
        let Some(row) = postgres.query_opt(TASK, &[&session.as_str()]).await? else { return Ok(Some(Outcome::Ended)) };
        let (summary, is_here) = (row.json::<Summary>(0)?, folder.epoch() == Some(row.get(1)?));
        let Some(task) = summary.task.as_deref().filter(|task| task.progress.is_for_worker(task.step)) else {
            return Ok(Some(Outcome::Ended));
        };
        // It may have a command running here, whose result no other worker could collect.
        let must_stay =
            is_here && task.progress.has_slot() && (task.paused_until.is_none() || task.step == TaskStep::Cancel);
        let is_busy = || self.draining.is_cancelled() || (!must_stay && self.runs.sessions().len() >= self.slots);
        if !(is_here && self.runs.has(session)) {
            if is_busy() {
                return Ok(Some(Outcome::Busy));
            }
            self.prepare(&summary, task, must_stay).await?;
        }

        let _turn = self.runs.admission.lock().await;
        if !self.runs.has(session) && is_busy() {
            return Ok(Some(Outcome::Busy));
        }
        let own = folder.epoch();
        let claim = postgres.value::<i64>(CLAIM, &[&session.as_str(), ticket, &self.id.as_str(), &own]).await?;
        let Some(epoch) = claim else { return Ok(Some(Outcome::Ended)) };
        if own != Some(epoch) {
            let Ok(discarded) = tokio::time::timeout(STALE_RUN_WAIT, self.discard(session)).await else {
                return Ok(Some(Outcome::Busy));
            };
            discarded.and_then(|()| folder.create(epoch))?;
            self.counters.count_arrival(task.progress.work.is_some());
        }
        self.start(session);
        Ok(None)
    }

    /// Fetches the repository, and checks what the task needs of this machine. That comes before the claim, so that a
    /// worker which cannot run a task does not take it from one that can.
    async fn prepare(&self, summary: &Summary, task: &TaskSummary, is_under_way: bool) -> Result<(), Error> {
        let placement = task.setup.placement.as_ref().ok_or(Error::Damaged("a task"))?;
        let origin = Origin::parse(&placement.origin)?;
        if origin.project() != summary.project_id || !self.offer.serves(&origin, &placement.labels) {
            return Err(Error::Invalid("this worker does not serve its repository and labels".into()));
        }
        let clone = self.folders.clone_of(&summary.project_id);
        // Work that is under way does not wait for origin.
        if !(is_under_way && clone.is_dir()) {
            self.clones.update(&clone, &origin, &self.env, &task.setup.start).await?;
        }
        if task.step == TaskStep::Cancel {
            return Ok(());
        }
        let folder = sprag_tasks::folder_within(&clone, &placement.folder);
        let settings = Settings::load(&folder, &self.env).map_err(|error| match error {
            sprag_config::ConfigError::Untrusted(_) => Error::Invalid(format!(
                "the repository's settings need trust; run `sprag trust` in {}, or start the worker with --trust",
                folder.display()
            )),
            error => error.into(),
        })?;
        if let Some(model) = &summary.model {
            Catalog::new(&settings, &self.env).resolve(model).map_err(sprag_engine::Error::from)?;
        }
        Ok(())
    }

    pub(super) fn mask(&self) -> sprag_core::Mask {
        sprag_engine::secrets_in("/".as_ref(), &self.env).mask("/".as_ref())
    }
}
