//! The process of one task on its worker: today's engine, on a replica of the task's logs.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{SessionId, Summary};
use sprag_engine::{Environment, Settings};
use sprag_tasks::{Drain, Tasks};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::checkpoint::{Mirror, restore_records};
use crate::connection::{Connection, Owner};
use crate::folders::{Folders, TaskFolder};
use crate::machine::{Machine, WorkerTerms};
use crate::postgres::Outage;
use crate::servers::Servers;

const FENCE_POLL: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(100);
const STOP_WAIT: Duration = Duration::from_secs(5);

/// Returns once the task needs no worker, has been handed on, or has moved. Its claim is this process's standard input.
/// `observe` is given the tasks before any work, and what it returns is handed back at the end.
pub async fn work<T>(
    env: Environment,
    session: &SessionId,
    drain_time: Duration,
    observe: impl FnOnce(&Tasks) -> T,
) -> Result<Option<T>, Error> {
    let (servers, folders) = (Servers::new(&env, Outage::Wait)?, Folders::of(&env)?);
    let folder = folders.task(session);
    let sql = "SELECT summary FROM sprag.tasks JOIN sprag.sessions ON id = session WHERE session = $1 AND epoch = $2";
    let row = servers.postgres.query_opt(sql, &[&session.as_str(), &folder.epoch()]).await?;
    let Some((row, epoch)) = row.zip(folder.epoch()) else {
        sprag_tasks::end_processes_in(&folder.0).await;
        return Ok(None);
    };
    let summary: Summary = row.json(0)?;
    let placement = summary.task.and_then(|task| task.setup.placement).ok_or(Error::Damaged("a task"))?;
    let clone = folders.clone_of(&summary.project_id);
    let env = for_task(&env, &sprag_tasks::folder_within(&clone, &placement.folder));
    let limits = Settings::load_or_users(&folder.0, &env)?.limits;
    let terms = WorkerTerms::new(&folder.0, &sprag_tasks::portable_folder(session), limits);
    let (mirror, lost) = (Mirror::load(&servers.postgres, session, &folder.0).await?.into(), CancellationToken::new());
    let connection = Arc::new(Connection {
        servers,
        machine: Machine {
            project: summary.project_id,
            git_dir: clone.join(".git"),
            work_tree: clone,
            worker: Some(terms),
        },
        clone_id: None,
        landing_folder: folder.0.clone(),
        is_attended: false,
        owner: Some(Owner { task: session.clone(), epoch, mirror, lost: lost.clone() }),
    });
    let tasks = connection.open(env, &folder.0)?;
    let observer = observe(&tasks);

    let drain = Drain { asked: CancellationToken::new(), time: drain_time };
    let watch_for_drain = async {
        while !folders.drain_marker().exists() {
            tokio::time::sleep(DRAIN_POLL).await;
        }
        drain.asked.cancel();
        std::future::pending().await
    };
    let work = async {
        arrive(&connection, &tasks, session, &folder).await?;
        tasks.work_in_cluster(session, &drain).await?;
        tasks.engine().shutdown().await;
        Ok::<_, Error>(())
    };
    let worked = tokio::select! {
        worked = work => worked,
        () = lost.cancelled() => Ok(()),
        () = watch_fence(&connection, session, epoch) => Ok(()),
        () = watch_for_drain => Ok(()),
    };
    if !lost.is_cancelled() {
        return worked.map(|()| Some(observer));
    }
    folder.invalidate();
    // First, so that no command starts after the others have been ended.
    let _ = tokio::time::timeout(STOP_WAIT, tasks.engine().interrupt()).await;
    sprag_tasks::end_processes_in(&folder.0).await;
    Ok(Some(observer))
}

/// A project's own tests may use Temporal, and must not find the cluster's. Its key stays, to be masked.
fn for_task(env: &Environment, settings_folder: &Path) -> Environment {
    let is_kept =
        |(name, _): &(&str, &str)| !name.starts_with("TEMPORAL_") || sprag_config::Secret::is_suggested_by(name);
    let env: Environment = env.iter().filter(is_kept).chain(env.trust_variable()).collect();
    env.with(Environment::PROJECT_DIR, &settings_folder.to_string_lossy())
}

async fn arrive(connection: &Connection, tasks: &Tasks, session: &SessionId, folder: &TaskFolder) -> Result<(), Error> {
    if folder.arrival_marker().exists() {
        restore_records(&connection.servers.postgres, session, &folder.0).await?;
        tasks.take_over(session).await?;
        sprag_git::remove_all(&folder.arrival_marker())?;
    }
    Ok(())
}

/// A long command makes no write that could be refused, and should not go on beside the task's next worker.
async fn watch_fence(connection: &Connection, session: &SessionId, epoch: i64) {
    let sql = "SELECT 1 FROM sprag.tasks WHERE session = $1 AND epoch = $2";
    loop {
        tokio::time::sleep(FENCE_POLL).await;
        if connection.servers.postgres.query(sql, &[&session.as_str(), &epoch]).await.is_ok_and(|rows| rows.is_empty())
        {
            return drop(connection.lose_task());
        }
    }
}
