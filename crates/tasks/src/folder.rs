//! Where a repository's tasks have their files, in the data folder, and the locks there.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sprag_core::{ContentId, ProjectId, TaskId};

use crate::Error;

const WORK: &str = "work";
const VARIABLES: &str = "_variables";
const LOCK_POLL: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub(crate) struct RepositoryFolder(PathBuf);

/// A checkout, and what belongs to it. Only the checkout itself can be reached from the sandbox.
pub(crate) struct TaskFolder(pub(crate) PathBuf);

/// A file lock, which the kernel frees when its process dies.
pub(crate) struct Lock(pub(crate) File);

impl RepositoryFolder {
    pub(crate) fn new(data_dir: &Path, project: &ProjectId) -> Self {
        Self(data_dir.join(WORK).join(project.as_str()))
    }

    /// The repositories that have had tasks.
    pub(crate) fn projects(data_dir: &Path) -> Vec<ProjectId> {
        let folders = fs::read_dir(data_dir.join(WORK)).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect()
    }

    /// The repository whose task's checkout holds this folder.
    pub(crate) fn project_of(data_dir: &Path, folder: &Path) -> Option<ProjectId> {
        folder.strip_prefix(data_dir.join(WORK)).ok()?.iter().next()?.to_str()?.parse().ok()
    }

    pub(crate) fn task(&self, id: &TaskId) -> TaskFolder {
        TaskFolder(self.0.join(id.as_str()))
    }

    /// Where every landing is checked, so that builds there are incremental. No id starts like this.
    pub(crate) fn landing(&self) -> TaskFolder {
        TaskFolder(self.0.join("_landing"))
    }

    pub(crate) fn variables(&self, id: &ContentId) -> PathBuf {
        self.0.join(VARIABLES).join(&id.0)
    }

    pub(crate) fn all_variables(&self) -> Vec<PathBuf> {
        fs::read_dir(self.0.join(VARIABLES)).into_iter().flatten().flatten().map(|file| file.path()).collect()
    }

    /// The tasks that have a folder, whether or not they still exist.
    pub(crate) fn ids(&self) -> Vec<TaskId> {
        let folders = fs::read_dir(&self.0).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok()).collect()
    }

    /// What is to be removed is first moved here, so that it is never found half gone.
    pub(crate) fn trash(&self) -> PathBuf {
        self.0.join("_trash")
    }

    /// Held while a task is added, a slot is taken or a worker is started.
    pub(crate) async fn lock(&self) -> Result<Lock, Error> {
        loop {
            match Lock::try_take(&self.0, "_lock")? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }
}

impl TaskFolder {
    pub(crate) fn checkout(&self) -> PathBuf {
        self.0.join("checkout")
    }

    pub(crate) fn git_dir(&self) -> PathBuf {
        self.0.join("git")
    }

    /// Holds each `.git` of the agent's that a reset has replaced while there was other work in it.
    pub(crate) fn set_aside(&self) -> PathBuf {
        self.0.join("set-aside")
    }

    /// Where the repository's hooks are shown its commits, while those are made.
    pub(crate) fn hooks(&self) -> Self {
        Self(self.0.join("hooks"))
    }

    /// The records of the commands that the worker runs itself.
    pub(crate) fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    /// Names the reset of the checkout after which each file of a conflict was found to have been worked on.
    pub(crate) fn resolved(&self) -> PathBuf {
        self.0.join("resolved")
    }

    /// It is there while a checkout that has come from a pack is still to be prepared.
    pub(crate) fn unprepared(&self) -> PathBuf {
        self.0.join("unprepared")
    }

    /// What the workers have written to stderr.
    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("worker.log")
    }

    /// Holds the process id of its latest worker, for a person who wants to look at that or end it.
    pub(crate) fn pid_file(&self) -> PathBuf {
        self.0.join("worker.pid")
    }

    /// The right to work on the task. `None` if a worker has it, or a git command that a dead worker has left. Hold
    /// the repository's lock meanwhile, or this look would pass for a worker.
    pub(crate) fn claim(&self) -> Result<Option<Lock>, Error> {
        Lock::try_take(&self.0, "claim")
    }
}

impl Lock {
    pub(crate) fn try_take(folder: &Path, name: &str) -> Result<Option<Self>, Error> {
        let path = folder.join(name);
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open())).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }
}
