//! The short activities, which any worker runs: where a task is to be offered, and the sweep.

#![allow(unreachable_pub, reason = "the SDK's macros declare public items")]

use std::sync::Arc;
use std::time::Duration;

use sprag_core::{SessionId, Summary, TaskStep, TaskSummary};
use sprag_tasks::Origin;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::Worker;
use crate::Error;
use crate::presence::{self, Presence, own_queue};
use crate::workflow::Route;

/// Time enough for a worker's process to be replaced.
const LAST_WORKER_TIMEOUT: Duration = Duration::from_secs(10);
/// Afterwards the pool is chosen anew, since its workers may be gone.
const POOL_TIMEOUT: Duration = Duration::from_mins(5);
/// A shorter pause is waited out on a worker.
const MIN_PAUSE: Duration = Duration::from_secs(1);

const TASK: &str = "
    SELECT summary, worker, claimed = issued, (
        SELECT state IN ('queued', 'running', 'paused', 'waiting') FROM sprag.tasks earlier
        WHERE earlier.project = tasks.project AND earlier.name = tasks.after
    ) FROM sprag.tasks JOIN sprag.sessions ON id = session WHERE session = $1";
const FOLLOWERS: &str = "
    SELECT tasks.session, tasks.wakes FROM sprag.tasks JOIN sprag.tasks earlier
    ON tasks.project = earlier.project AND tasks.after = earlier.name
    WHERE earlier.session = $1 AND tasks.wakes > tasks.signalled";
/// A task that is added just as the one before it ends is not seen by that write, and may itself not see the end yet.
const OVERLOOKED: &str = "
    UPDATE sprag.tasks SET wakes = wakes + 1
    WHERE after IS NOT NULL AND demand = 'now' AND issued = 0 AND NOT is_unserved AND wakes = signalled AND NOT EXISTS (
        SELECT FROM sprag.tasks earlier
        WHERE earlier.project = tasks.project AND earlier.name = tasks.after
          AND earlier.state IN ('queued', 'running', 'paused', 'waiting'))";
const UNSIGNALLED: &str = "SELECT session, wakes FROM sprag.tasks WHERE wakes > signalled LIMIT 2000";
/// Retention. What a landed task has changed is in its commits, so its checkpoint is freed after a day.
const EXPIRE: [&str; 4] = [
    "DELETE FROM sprag.tasks WHERE session IN (
         SELECT session FROM sprag.tasks, sprag.cluster
         WHERE state IN ('done', 'failed', 'cancelled', 'landed') AND changed_at < now() - keep_days * interval '1 day'
           AND NOT EXISTS (
               SELECT FROM sprag.tasks later
               WHERE later.project = tasks.project AND later.after = tasks.name AND later.demand = 'now')
         LIMIT 100)",
    "WITH freed AS (
         UPDATE sprag.tasks SET checkout_key = NULL
         WHERE state = 'landed' AND checkout_key IS NOT NULL AND changed_at < now() - interval '1 day' RETURNING session),
     files AS (DELETE FROM sprag.files WHERE task IN (SELECT session FROM freed))
     DELETE FROM sprag.blobs WHERE task IN (SELECT session FROM freed)",
    // A pack that is still named is looked at again in an hour.
    "WITH due AS (
         SELECT project, head, EXISTS (
             SELECT FROM sprag.sessions WHERE sessions.project = packs.project AND strpos(summary, head) > 0) AS is_named
         FROM sprag.packs WHERE used_at < now() - interval '1 hour' LIMIT 100),
     kept AS (UPDATE sprag.packs SET used_at = now() WHERE (project, head) IN (SELECT project, head FROM due WHERE is_named))
     DELETE FROM sprag.packs
     WHERE (project, head) IN (SELECT project, head FROM due WHERE NOT is_named) AND used_at < now() - interval '1 hour'",
    "DELETE FROM sprag.workers WHERE seen_at < now() - interval '1 hour'",
];

pub struct Routing(pub(super) Arc<Worker>);

#[activities]
impl Routing {
    #[activity]
    pub async fn route(self: Arc<Self>, ctx: ActivityContext, session: SessionId) -> Result<Route, ActivityError> {
        self.0.within_deadline(&ctx, self.0.route(&session)).await
    }

    /// Signals the tasks whose senders died before they could, and frees what is no longer kept.
    #[activity]
    pub async fn sweep(self: Arc<Self>, ctx: ActivityContext, _input: ()) -> Result<(), ActivityError> {
        let servers = &self.0.servers;
        let sweep = async {
            servers.postgres.query(OVERLOOKED, &[]).await?;
            servers.wake(&servers.postgres.query(UNSIGNALLED, &[]).await?).await?;
            for sql in EXPIRE {
                servers.postgres.query(sql, &[]).await?;
            }
            Ok(())
        };
        self.0.within_deadline(&ctx, sweep).await
    }
}

impl Worker {
    /// A worker that is cut off from PostgreSQL leaves the activity to another at once. The reason stays in its own
    /// log, out of Temporal's history.
    async fn within_deadline<T>(
        &self,
        ctx: &ActivityContext,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, ActivityError> {
        let time =
            ctx.info().deadline.zip(ctx.info().started_time).and_then(|(end, start)| end.duration_since(start).ok());
        let time = time.filter(|_| self.reaches_postgres()).unwrap_or(MIN_PAUSE);
        let done = tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(self.servers.postgres.silence()));
        done.map_err(|error| {
            tracing::debug!("cannot {}: {error}", ctx.info().activity_type);
            std::io::Error::other("the worker cannot use the servers").into()
        })
    }

    async fn route(&self, session: &SessionId) -> Result<Route, Error> {
        let (postgres, id) = (&self.servers.postgres, &session.as_str());
        let Some(row) = postgres.query_opt(TASK, &[id]).await? else { return Ok(Route::Idle) };
        let task = row.json::<Summary>(0)?.task.ok_or(Error::Damaged("a task"))?;
        let (last, was_claimed, has_to_wait): (Option<String>, bool, Option<bool>) =
            (row.get(1)?, row.get(2)?, row.get(3)?);
        if !task.progress.is_for_worker(task.step) {
            self.servers.wake(&postgres.query(FOLLOWERS, &[id]).await?).await?;
            return Ok(Route::Idle);
        }
        if task.step == TaskStep::Queue && task.progress.result.is_none() && has_to_wait == Some(true) {
            return Ok(Route::Idle);
        }
        if let Some(wait) = task.paused_until.map(|until| until.since(sprag_engine::now())).filter(|it| *it > MIN_PAUSE)
        {
            return Ok(Route::Pause(wait));
        }

        let (prefix, workers) = (self.servers.prefix().await?, Presence::all(postgres).await?);
        // The last worker gets one try, even if it seems gone: it may be restarting, or PostgreSQL may have been down.
        // It keeps a task that it runs, since that needs no Temporal.
        let last = workers.iter().find(|worker| Some(&worker.id) == last.as_ref()).filter(|worker| {
            let is_running = worker.is_alive() && worker.presence.running.contains(session);
            (was_claimed || is_running) && !worker.presence.is_draining
        });
        let offer = match last {
            Some(worker) => Some((own_queue(prefix, &worker.id), LAST_WORKER_TIMEOUT)),
            None => pool_for(&task, &workers).map(|worker| (worker.presence.offer.queue(prefix), POOL_TIMEOUT)),
        };
        let sql =
            "UPDATE sprag.tasks SET issued = issued + $2, is_unserved = ($2 = 0) WHERE session = $1 RETURNING issued";
        Ok(match (postgres.value(sql, &[id, &i64::from(offer.is_some())]).await?, offer) {
            (None, _) => Route::Idle,
            (_, None) => Route::Unserved,
            // Work that has begun goes before the queue of new tasks.
            (Some(ticket), Some((queue, timeout))) => {
                Route::Offer { ticket, queue, timeout, priority: if task.progress.work.is_some() { 1 } else { 3 } }
            }
        })
    }
}

/// A worker whose pool is to get the task. Pools are chosen in proportion to their free slots, or else to all of them.
fn pool_for<'a>(task: &TaskSummary, workers: &'a [presence::Worker]) -> Option<&'a presence::Worker> {
    let placement = task.setup.placement.as_ref()?;
    let origin = Origin::parse(&placement.origin).ok()?;
    let serves = |it: &&presence::Worker| {
        it.is_alive() && !it.presence.is_draining && it.presence.offer.serves(&origin, &placement.labels)
    };
    let pick = |slots_of: fn(&Presence) -> usize| {
        let slots = workers.iter().filter(serves).flat_map(|it| std::iter::repeat_n(it, slots_of(&it.presence)));
        fastrand::choice(slots.collect::<Vec<_>>())
    };
    pick(|it| it.slots.saturating_sub(it.running.len())).or_else(|| pick(|it| it.slots))
}
