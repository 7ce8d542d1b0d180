//! What each worker says of itself in PostgreSQL. It guides where a task is offered, and no guarantee rests on it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_core::{ContentId, ModelId, SessionId};
use sprag_tasks::Origin;

use crate::Error;
use crate::postgres::Postgres;

pub(crate) const ANNOUNCE_EVERY: Duration = Duration::from_secs(3);
/// A worker that has not been heard of for this long counts as gone.
pub(crate) const SILENT_AFTER: Duration = Duration::from_secs(10);

/// Which tasks a worker takes. Workers with the same offer form a pool, which shares a task queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Offer {
    pub labels: BTreeSet<String>,
    /// Patterns for the names of origins. Without any, it serves all that are not folders.
    pub repositories: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    pub host: String,
    pub version: String,
    #[serde(flatten)]
    pub offer: Offer,
    pub slots: usize,
    pub running: Vec<SessionId>,
    pub is_draining: bool,
    pub default_model: Option<ModelId>,
}

#[derive(Debug, Serialize)]
pub struct Worker {
    pub id: String,
    /// By the database's clock.
    pub silent_seconds: f64,
    #[serde(flatten)]
    pub presence: Presence,
}

impl Offer {
    pub(crate) fn serves(&self, origin: &Origin, labels: &[String]) -> bool {
        // Otherwise a task could have any repository on the worker's disk read out.
        let has_repository = match self.repositories.is_empty() {
            true => !origin.is_folder(),
            false => self.repositories.iter().any(|pattern| origin.matches(pattern)),
        };
        has_repository && labels.iter().all(|label| self.labels.contains(label))
    }

    pub(crate) fn queue(&self, prefix: &str) -> String {
        format!("{prefix}-pool-{}", &ContentId::of(json!(self).to_string().as_bytes()).0[..12])
    }
}

impl Presence {
    pub(crate) async fn announce(&self, postgres: &Postgres, id: &str) -> Result<(), Error> {
        let sql = "INSERT INTO sprag.workers VALUES ($1, $2, now())
                   ON CONFLICT (id) DO UPDATE SET presence = $2, seen_at = now()";
        postgres.query(sql, &[&id, &json!(self).to_string().as_str()]).await.map(drop)
    }

    /// The one that was heard of last comes first.
    pub(crate) async fn all(postgres: &Postgres) -> Result<Vec<Worker>, Error> {
        let sql = "SELECT id, extract(epoch FROM now() - seen_at)::float8, presence FROM sprag.workers ORDER BY 2";
        let rows = postgres.query(sql, &[]).await?;
        rows.iter()
            .map(|row| Ok(Worker { id: row.get(0)?, silent_seconds: row.get(1)?, presence: row.json(2)? }))
            .collect()
    }
}

impl Worker {
    pub fn is_alive(&self) -> bool {
        self.silent_seconds < SILENT_AFTER.as_secs_f64()
    }
}

/// The task queue that only this worker polls.
pub(crate) fn own_queue(prefix: &str, worker: &str) -> String {
    format!("{prefix}-worker-{worker}")
}
