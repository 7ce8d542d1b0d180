//! `sprag worker`: polls Temporal, and gives each task that it is offered a process of its own.
//!
//! Those processes need only PostgreSQL. So they go on while Temporal is down, or while this process is replaced.

mod attempt;
mod clones;
mod metrics;
mod routing;
mod runs;
mod task;

use std::convert::Infallible;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sprag_core::describe;
use sprag_engine::{Catalog, Environment, Settings};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, WorkerOptions as PollerOptions};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) use self::attempt::Attempts;
use self::clones::Clones;
use self::metrics::Counters;
pub(crate) use self::routing::Routing;
use self::runs::Runs;
pub use self::task::work;
use crate::Error;
use crate::folders::{Folders, try_lock};
use crate::postgres::Outage;
use crate::presence::{ANNOUNCE_EVERY, Offer, Presence, SILENT_AFTER, own_queue};
use crate::servers::Servers;
use crate::workflow::{SweepWorkflow, TaskWorkflow};

const HEARTBEAT_EVERY: Duration = Duration::from_millis(2500);
const RECONNECT_WAIT: Duration = Duration::from_secs(1);
const SCHEDULE_CHECK_EVERY: Duration = Duration::from_secs(60);
/// How long a worker that has handed on its tasks tries to say so. After that, their heartbeats run out instead.
const FAREWELL_WAIT: Duration = Duration::from_secs(5);
/// For workflows, and for the short activities that route and sweep.
const ROUTING_SLOTS: usize = 32;

pub struct WorkerOptions {
    pub slots: usize,
    pub offer: Offer,
    /// How long a drain lets running commands go on.
    pub drain_time: Duration,
    pub metrics: Option<TcpListener>,
}

struct Worker {
    env: Environment,
    id: String,
    slots: usize,
    offer: Offer,
    servers: Servers,
    folders: Folders,
    clones: Clones,
    runs: Runs,
    counters: Counters,
    draining: CancellationToken,
    announced_at: Mutex<Option<Instant>>,
}

/// Works until `drain` completes, and then until its tasks have been handed on.
pub async fn run_worker(
    env: Environment,
    options: WorkerOptions,
    drain: impl Future<Output = ()>,
) -> Result<(), Error> {
    let WorkerOptions { slots, offer, drain_time, metrics } = options;
    let (servers, folders) = (Servers::new(&env, Outage::Wait)?, Folders::of(&env)?);
    let taken = "another worker uses this data folder; give that one more --slots, or set XDG_DATA_HOME for this one";
    let _lock = try_lock(&folders.worker_lock())?.ok_or(Error::Invalid(taken.into()))?;
    sprag_git::remove_all(&folders.drain_marker())?;
    let worker = Arc::new(Worker {
        id: folders.machine_id()?,
        runs: Runs::new(drain_time),
        clones: Clones::default(),
        counters: Counters::default(),
        draining: CancellationToken::new(),
        announced_at: None.into(),
        env,
        slots,
        offer,
        servers,
        folders,
    });
    let mut presence = worker.presence()?;
    let start = async {
        worker.take_back_tasks().await?;
        worker.announce(&mut presence).await
    };
    tokio::pin!(drain);
    tokio::select! {
        started = start => started?,
        () = &mut drain => return Ok(()),
    }
    tracing::info!("worker {} has {slots} slots", worker.id);

    let mut polling = Box::pin(worker.poll());
    let hand_on = async {
        drain.await;
        tracing::info!("handing on {} tasks", worker.runs.sessions().len());
        worker.draining.cancel();
        fs::write(worker.folders.drain_marker(), "").map_err(Error::file(worker.folders.drain_marker()))?;
        let _ = tokio::time::timeout(FAREWELL_WAIT, worker.announce(&mut worker.presence()?)).await;
        worker.runs.until(|running| running == 0).await;
        Ok::<_, Error>(())
    };
    let background = async {
        tokio::select! {
            never = worker.keep_announcing(presence) => never,
            never = worker.keep_tidying() => never,
            never = worker.keep_schedule() => never,
            never = metrics::serve(metrics, worker.clone()) => never,
        }
    };
    let mut has_stopped_polling = false;
    let poll = async {
        (&mut polling).await;
        has_stopped_polling = true;
        std::future::pending().await
    };
    tokio::select! {
        handed_on = hand_on => handed_on?,
        never = background => match never {},
        () = poll => {}
    }
    let leave = async {
        let _ = worker.servers.postgres.query("DELETE FROM sprag.workers WHERE id = $1", &[&worker.id.as_str()]).await;
        if !has_stopped_polling {
            polling.await;
        }
    };
    let _ = tokio::time::timeout(FAREWELL_WAIT, leave).await;
    Ok(())
}

impl Worker {
    fn presence(&self) -> Result<Presence, Error> {
        let settings = Settings::load("/".as_ref(), &self.env)?;
        Ok(Presence {
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            version: env!("CARGO_PKG_VERSION").into(),
            offer: self.offer.clone(),
            slots: self.slots,
            running: Vec::new(),
            is_draining: false,
            default_model: Catalog::new(&settings, &self.env).default_model().ok(),
        })
    }

    async fn announce(&self, presence: &mut Presence) -> Result<(), Error> {
        (presence.running, presence.is_draining) = (self.runs.sessions(), self.draining.is_cancelled());
        presence.announce(&self.servers.postgres, &self.id).await?;
        *self.announced_at.lock() = Some(Instant::now());
        Ok(())
    }

    async fn keep_announcing(&self, mut presence: Presence) -> Infallible {
        loop {
            tokio::time::sleep(ANNOUNCE_EVERY).await;
            // The operator may have chosen another model. Settings that cannot be read are reported by the tasks.
            presence = self.presence().unwrap_or(presence);
            self.announce(&mut presence).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    fn reaches_postgres(&self) -> bool {
        self.announced_at.lock().is_some_and(|at| at.elapsed() < SILENT_AFTER)
    }

    async fn keep_schedule(&self) -> Infallible {
        loop {
            // `poll` says what is wrong with Temporal.
            let is_there = self.servers.ensure_schedule().await.is_ok();
            tokio::time::sleep(if is_there { SCHEDULE_CHECK_EVERY } else { RECONNECT_WAIT }).await;
        }
    }

    /// Ends once the worker is being drained, and has reported its last attempt.
    async fn poll(self: &Arc<Self>) {
        let mut reported = String::new();
        while !self.draining.is_cancelled() {
            if let Err(error) = self.poll_until_failure().await {
                if reported != describe(&error) {
                    reported = describe(&error);
                    tracing::warn!("waiting for {reported}");
                }
                tokio::time::sleep(RECONNECT_WAIT).await;
            }
        }
    }

    async fn poll_until_failure(self: &Arc<Self>) -> Result<(), Error> {
        let (servers, prefix) = (&self.servers, self.servers.prefix().await?);
        let client = servers.connect_to_temporal().await?;
        let runtime = RuntimeOptions::builder().heartbeat_interval(None).build().map_err(Error::Invalid)?;
        let runtime = Runtime::from_current_tokio(runtime).map_err(|cause| servers.temporal_error(&cause))?;
        // A workflow is a few lines, so replaying it costs less than waiting for the cache of a worker that is gone.
        let routing = PollerOptions::new(prefix).max_cached_workflows(0).tuner(tuner(ROUTING_SLOTS));
        let routing =
            routing.register_workflow::<TaskWorkflow>().and_then(|it| it.register_workflow::<SweepWorkflow>());
        let routing =
            routing.map_err(|cause| servers.temporal_error(&cause))?.register_activities(Routing(self.clone()));
        // Whatever is sent to an open poll of a dead worker is lost until its timeout, so there are few.
        let routing = routing
            .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1));
        let attempts = |queue: String, slots: usize, is_pool: bool| {
            PollerOptions::new(queue)
                .tuner(tuner(slots))
                .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
                .max_heartbeat_throttle_interval(HEARTBEAT_EVERY)
                .register_activities(Attempts { worker: self.clone(), is_pool })
                .build()
        };
        let options = [
            routing.build(),
            attempts(self.offer.queue(prefix), self.slots, true),
            attempts(own_queue(prefix, &self.id), self.slots + ROUTING_SLOTS, false),
        ];
        let stop = self.draining.child_token();
        let run = async |options: PollerOptions| {
            let _others = stop.clone().drop_guard();
            let mut poller = temporalio_sdk::Worker::new(&runtime, client.clone(), options)
                .map_err(|it| servers.temporal_error(&it))?;
            let shut_down = poller.shutdown_handle();
            let stopper = async {
                stop.cancelled().await;
                shut_down();
                std::future::pending::<Infallible>().await
            };
            tokio::select! {
                ended = poller.run() => ended.map_err(|cause| servers.temporal_error(&cause)),
                never = stopper => match never {},
            }
        };
        futures::future::try_join_all(options.map(run)).await.map(drop)
    }
}

fn tuner(slots: usize) -> TunerHolder {
    TunerHolder::builder()
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(ROUTING_SLOTS))
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .build()
}
