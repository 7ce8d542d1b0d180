//! One process's view of one repository's tasks in the cluster.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{ModelId, SessionId, TaskId};
use sprag_engine::{Engine, Environment};
use sprag_git::Checkout;
use sprag_tasks::{Cluster, KeptCheckout, Pending, Tasks};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::checkpoint::{self, Mirror};
use crate::machine::Machine;
use crate::presence::Presence;
use crate::servers::Servers;

/// How often a process looks for the events that others have added. A writer also finds them with its next write.
const CLIENT_POLL: Duration = Duration::from_millis(150);
const WORKER_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Connection {
    pub(crate) servers: Servers,
    pub(crate) machine: Machine,
    /// Names the user's clone of the repository. `None` on a worker.
    pub(crate) clone_id: Option<String>,
    /// Where that clone's landings are checked.
    pub(crate) landing_folder: PathBuf,
    /// A person waits for this process, and is told if Temporal cannot be.
    pub(crate) is_attended: bool,
    pub(crate) owner: Option<Owner>,
}

/// The right to run one task.
pub(crate) struct Owner {
    pub(crate) task: SessionId,
    pub(crate) epoch: i64,
    pub(crate) mirror: Mutex<Mirror>,
    /// Cancelled once the task is known to have moved.
    pub(crate) lost: CancellationToken,
}

impl Connection {
    /// `folder` gets the replica.
    pub(crate) fn open(self: &Arc<Self>, env: Environment, folder: &Path) -> Result<Tasks, Error> {
        let poll = if self.owner.is_some() { WORKER_POLL } else { CLIENT_POLL };
        let engine = Engine::open_replica(env, folder, self.clone(), poll)?;
        Ok(Tasks::in_cluster(&engine, self.machine.project.clone(), self.clone()))
    }

    pub(crate) fn lose_task(&self) -> Error {
        self.owner.iter().for_each(|owner| owner.lost.cancel());
        Error::Fenced
    }
}

impl Cluster for Connection {
    fn clone_id(&self) -> Option<&str> {
        self.clone_id.as_deref()
    }

    fn landing_folder(&self) -> &Path {
        &self.landing_folder
    }

    fn next_order(&self) -> Pending<'_, u64> {
        Box::pin(async {
            let order = self.servers.postgres.value::<i64>("SELECT nextval('sprag.orders')", &[]).await?;
            Ok(order.unwrap_or_default() as u64)
        })
    }

    fn default_model<'a>(
        &'a self,
        origin: &'a sprag_tasks::Origin,
        labels: &'a [String],
    ) -> Pending<'a, Option<ModelId>> {
        Box::pin(async move {
            let mut workers = Presence::all(&self.servers.postgres).await?;
            workers.sort_by_key(|worker| !worker.presence.offer.serves(origin, labels));
            Ok(workers.into_iter().find_map(|worker| worker.presence.default_model))
        })
    }

    fn obstacles(&self) -> Pending<'_, HashMap<SessionId, String>> {
        Box::pin(async {
            let sql = "SELECT session, obstacle FROM sprag.tasks WHERE project = $1 AND obstacle IS NOT NULL";
            let rows = self.servers.postgres.query(sql, &[&self.machine.project.as_str()]).await?;
            Ok(rows.iter().map(|row| Ok((row.parse(0)?, row.get(1)?))).collect::<Result<_, Error>>()?)
        })
    }

    fn retry<'a>(&'a self, task: &'a TaskId) -> Pending<'a, ()> {
        Box::pin(async move {
            let sql = "UPDATE sprag.tasks SET obstacle = NULL, wakes = wakes + 1
                       WHERE project = $1 AND name = lower($2) AND obstacle IS NOT NULL RETURNING session, wakes";
            let rows = self.servers.postgres.query(sql, &[&self.machine.project.as_str(), &task.as_str()]).await?;
            Ok(self.servers.wake(&rows).await?)
        })
    }

    fn has_commits<'a>(&'a self, head: &'a str) -> Pending<'a, bool> {
        Box::pin(async move {
            // The caller is about to name it, so the sweep must leave it.
            let sql = "UPDATE sprag.packs SET used_at = now() WHERE project = $1 AND head = $2 RETURNING 1";
            Ok(!self.servers.postgres.query(sql, &[&self.machine.project.as_str(), &head]).await?.is_empty())
        })
    }

    fn put_commits<'a>(&'a self, head: &'a str, pack: &'a [u8]) -> Pending<'a, ()> {
        Box::pin(async move {
            let sql = "INSERT INTO sprag.packs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            Ok(self.servers.postgres.query(sql, &[&self.machine.project.as_str(), &head, &pack]).await.map(drop)?)
        })
    }

    fn commits<'a>(&'a self, head: &'a str) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(async move {
            let sql = "SELECT content FROM sprag.packs WHERE project = $1 AND head = $2";
            Ok(self.servers.postgres.value(sql, &[&self.machine.project.as_str(), &head]).await?)
        })
    }

    fn keep(&self, checkout: KeptCheckout) -> Pending<'_, ()> {
        Box::pin(async move {
            if let Some(owner) = &self.owner {
                owner.mirror.lock().await.keep(checkout);
            }
            Ok(())
        })
    }

    fn restore<'a>(&'a self, task: &'a SessionId, checkout: &'a Checkout, key: &'a str) -> Pending<'a, Vec<String>> {
        Box::pin(
            async move { Ok(checkpoint::restore_checkout(&self.servers.postgres, task, checkout.path(), key).await?) },
        )
    }
}
