//! Setting a cluster up, and looking at it.

use serde::Serialize;
use sprag_core::describe;
use sprag_engine::Environment;

use crate::postgres::Outage;
use crate::presence::{Presence, Worker};
use crate::servers::Servers;
use crate::{Error, schema};

const QUEUES: &str = "
    SELECT origin, labels, count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'running'),
           count(*) FILTER (WHERE state = 'paused'), count(*) FILTER (WHERE state = 'waiting'), max(obstacle)
    FROM sprag.tasks WHERE state IN ('queued', 'running', 'paused', 'waiting') GROUP BY 1, 2 ORDER BY 1, 2";

pub struct Initialized {
    /// The schema's version before, which is zero for a new cluster, and now.
    pub from: i32,
    pub to: i32,
}

#[derive(Serialize)]
pub struct Status {
    pub postgres: Server,
    pub temporal: Server,
    /// Ended tasks are removed after this many days.
    pub keep_days: Option<f64>,
    pub workers: Vec<Worker>,
    pub queues: Vec<Queue>,
}

#[derive(Serialize)]
pub struct Server {
    pub address: String,
    /// With its remedy.
    pub fault: Option<String>,
}

/// The unfinished tasks that need the same of a worker.
#[derive(Serialize)]
pub struct Queue {
    pub repository: String,
    pub labels: Vec<String>,
    pub queued: i64,
    pub running: i64,
    pub paused: i64,
    pub waiting: i64,
    /// Whether a live worker takes them.
    pub is_served: bool,
    /// Why a worker could not start one of them.
    pub obstacle: Option<String>,
}

/// Makes or migrates the tables, and the sweep's schedule. It can be repeated. With `keep_days`, it also sets how long
/// ended tasks are kept, where the inner `None` is for ever.
pub async fn init(env: &Environment, keep_days: Option<Option<f64>>) -> Result<Initialized, Error> {
    let servers = Servers::new(env, Outage::Report)?;
    let from = schema::migrate(&servers.postgres).await?;
    if let Some(days) = keep_days {
        servers.postgres.query("UPDATE sprag.cluster SET keep_days = $1", &[&days]).await?;
    }
    servers.check_temporal().await?;
    servers.ensure_schedule().await?;
    Ok(Initialized { from, to: schema::VERSION })
}

/// Fails only if the settings cannot be used.
pub async fn status(env: &Environment) -> Result<Status, Error> {
    let servers = Servers::new(env, Outage::Report)?;
    let (stored, temporal) = tokio::join!(read(&servers), servers.check_temporal());
    let postgres =
        Server { address: servers.postgres.address.clone(), fault: stored.as_ref().err().map(|it| describe(it)) };
    let address = format!("{}, namespace {}", servers.temporal_address, servers.namespace);
    let (keep_days, workers, queues) = stored.unwrap_or_default();
    Ok(Status {
        postgres,
        temporal: Server { address, fault: temporal.err().map(|it| describe(&it)) },
        keep_days,
        workers,
        queues,
    })
}

async fn read(servers: &Servers) -> Result<(Option<f64>, Vec<Worker>, Vec<Queue>), Error> {
    let postgres = &servers.postgres;
    let keep_days = postgres.value("SELECT keep_days FROM sprag.cluster", &[]).await?.flatten();
    let (mut workers, mut queues) = (Presence::all(postgres).await?, Vec::new());
    workers.sort_by(|one, other| (&one.presence.host, &one.id).cmp(&(&other.presence.host, &other.id)));
    for row in postgres.query(QUEUES, &[]).await? {
        let (origin, labels) = (sprag_tasks::Origin::parse(&row.get::<String>(0)?)?, row.get::<Vec<String>>(1)?);
        let serves =
            |it: &Worker| it.is_alive() && !it.presence.is_draining && it.presence.offer.serves(&origin, &labels);
        queues.push(Queue {
            repository: origin.name().into(),
            queued: row.get(2)?,
            running: row.get(3)?,
            paused: row.get(4)?,
            waiting: row.get(5)?,
            is_served: workers.iter().any(serves),
            obstacle: row.get(6)?,
            labels,
        });
    }
    Ok((keep_days, workers, queues))
}
