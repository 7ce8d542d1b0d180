//! The processes beside a user's clone: the `task` commands, and the one that lands.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sprag_core::ContentId;
use sprag_engine::Environment;
use sprag_git::Repository;
use sprag_tasks::{Connector, Origin, Tasks};

use crate::Error;
use crate::connection::Connection;
use crate::folders::{Folders, try_lock};
use crate::machine::Machine;
use crate::postgres::Outage;
use crate::servers::Servers;

/// Gives this process the cluster's tasks. A repository is opened once, with a replica that lasts until `close`.
#[derive(Clone, Default)]
pub struct Client(Arc<Mutex<Vec<Opened>>>);

struct Opened {
    work_tree: PathBuf,
    tasks: Tasks,
    replica: PathBuf,
    /// Tells other clients that the replica is in use.
    _lock: File,
}

impl Connector for Client {
    fn connect(&self, env: &Environment, repository: &Repository) -> Result<Tasks, sprag_tasks::Error> {
        let mut opened = self.0.lock();
        if let Some(known) = opened.iter().find(|it| it.work_tree == repository.worktree) {
            return Ok(known.tasks.clone());
        }
        let connection = Arc::new(connection_to(env, repository, Outage::Report)?);
        let (replica, _lock) = new_replica(&Folders::of(env)?.clients())?;
        let tasks = connection.open(env.clone(), &replica)?;
        opened.push(Opened { work_tree: repository.worktree.clone(), tasks: tasks.clone(), replica, _lock });
        Ok(tasks)
    }
}

impl Client {
    pub async fn close(&self) {
        let opened = std::mem::take(&mut *self.0.lock());
        for Opened { tasks, replica, .. } in &opened {
            tasks.engine().shutdown().await;
            let _ = fs::remove_dir_all(replica);
        }
    }
}

/// Lands the tasks that the clone around `folder` has queued. Its claim is this process's standard input.
pub async fn land(env: Environment, folder: &Path) -> Result<(), Error> {
    let repository = Repository::containing(folder).ok_or(Error::Invalid("this is no git repository".into()))?;
    let connection = Arc::new(connection_to(&env, &repository, Outage::Wait)?);
    let tasks = connection.open(env, &connection.landing_folder.join("replica"))?;
    Ok(tasks.land_here().await?)
}

fn connection_to(env: &Environment, repository: &Repository, outage: Outage) -> Result<Connection, Error> {
    let (folders, git_dir, work_tree) = (Folders::of(env)?, repository.common_dir(), repository.worktree.clone());
    let servers = Servers::new(env, outage)?;
    let project = Origin::of_clone(&work_tree, env)?.project();
    let clone_id =
        ContentId::of(format!("{} {}", folders.machine_id()?, git_dir.display()).as_bytes()).0[..16].to_owned();
    Ok(Connection {
        servers,
        machine: Machine { project, git_dir, work_tree, worker: None },
        landing_folder: folders.landings_of(&clone_id),
        clone_id: Some(clone_id),
        is_attended: outage == Outage::Report,
        owner: None,
    })
}

/// Also removes the replicas of clients that were killed.
fn new_replica(parent: &Path) -> Result<(PathBuf, File), Error> {
    fs::create_dir_all(parent).map_err(Error::file(parent))?;
    // Otherwise a folder could be taken for abandoned just before it is locked.
    let _all = File::open(parent).and_then(|it| it.lock().map(|()| it)).map_err(Error::file(parent))?;
    for other in fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Ok(Some(_lock)) = try_lock(&other.join("lock")) {
            let _ = fs::remove_dir_all(other);
        }
    }
    let folder = parent.join(format!("{:016x}", fastrand::u64(..)));
    fs::create_dir(&folder).map_err(Error::file(&folder))?;
    let lock = try_lock(&folder.join("lock"))?.ok_or(Error::Invalid("a new replica is in use; try again".into()))?;
    Ok((folder, lock))
}
