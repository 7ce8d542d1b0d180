//! What a machine keeps of a cluster, in its data folder. All of it can be made again from the servers and from origin.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sprag_core::{ProjectId, SessionId};
use sprag_engine::Environment;

use crate::Error;

#[derive(Clone)]
pub(crate) struct Folders(PathBuf);

/// All of one task on its worker: the replica, the spool, the artifacts and the checkout.
pub(crate) struct TaskFolder(pub(crate) PathBuf);

impl Folders {
    pub(crate) fn of(env: &Environment) -> Result<Self, Error> {
        let root = env.data_dir()?.join("cluster");
        let create = fs::DirBuilder::new().recursive(true).mode(0o700).create(&root);
        Ok(Self(create.and_then(|()| root.canonicalize()).map_err(Error::file(root))?))
    }

    /// Stands for this disk, so a worker that restarts is known again.
    pub(crate) fn machine_id(&self) -> Result<String, Error> {
        let path = self.0.join("id");
        if !path.exists() {
            let file = tempfile::NamedTempFile::new_in(&self.0).map_err(Error::file(&self.0))?;
            fs::write(&file, format!("{:016x}", fastrand::u64(..))).map_err(Error::file(&path))?;
            // Another process may have been first, and its id then stays.
            let _ = file.as_file().sync_all().map(|()| file.persist_noclobber(&path));
        }
        fs::read_to_string(&path).map_err(Error::file(path))
    }

    pub(crate) fn task(&self, session: &SessionId) -> TaskFolder {
        TaskFolder(self.0.join(session.as_str()))
    }

    /// Any other id could name one of the other folders here.
    pub(crate) fn is_task(name: &str) -> bool {
        name.starts_with("ses_")
    }

    pub(crate) fn tasks(&self) -> Vec<SessionId> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| Self::is_task(name)).filter_map(|name| name.parse().ok()).collect()
    }

    pub(crate) fn clone_of(&self, project: &ProjectId) -> PathBuf {
        self.0.join("clones").join(project.as_str())
    }

    pub(crate) fn landings_of(&self, clone: &str) -> PathBuf {
        self.0.join("landings").join(clone)
    }

    /// Has a folder for each running client, with its replica.
    pub(crate) fn clients(&self) -> PathBuf {
        self.0.join("clients")
    }

    /// A folder is moved here to be removed, so that it is never found half gone.
    pub(crate) fn trash(&self) -> PathBuf {
        self.0.join("trash")
    }

    /// While it exists, the tasks on this machine stop, to go on elsewhere.
    pub(crate) fn drain_marker(&self) -> PathBuf {
        self.0.join("draining")
    }

    pub(crate) fn worker_lock(&self) -> PathBuf {
        self.0.join("worker.lock")
    }
}

impl TaskFolder {
    /// The fence that this copy of the task was made under. `None` if it is not, or no longer, a whole copy.
    pub(crate) fn epoch(&self) -> Option<i64> {
        fs::read_to_string(self.epoch_file()).ok()?.parse().ok()
    }

    pub(crate) fn create(&self, epoch: i64) -> Result<(), Error> {
        let create = || {
            fs::create_dir(&self.0)?;
            File::create(self.arrival_marker())?;
            fs::write(self.epoch_file(), epoch.to_string())
        };
        create().map_err(Error::file(&self.0))
    }

    /// Has the task built anew if it ever comes back.
    pub(crate) fn invalidate(&self) {
        let _ = fs::remove_file(self.epoch_file());
    }

    /// It exists until what the last worker left open has been closed.
    pub(crate) fn arrival_marker(&self) -> PathBuf {
        self.0.join("arrived")
    }

    /// Held by the task's process, and by the git commands that it starts.
    pub(crate) fn claim(&self) -> PathBuf {
        self.0.join("claim")
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("worker.log")
    }

    fn epoch_file(&self) -> PathBuf {
        self.0.join("epoch")
    }
}

/// `None` if another process has the lock. The kernel frees it when its process dies.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>, Error> {
    let file = File::options().read(true).append(true).create(true).open(path).map_err(Error::file(path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::file(path)(cause)),
    }
}
