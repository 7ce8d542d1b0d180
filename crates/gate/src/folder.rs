//! A run on disk: its record, its logs, and the lock that tells who may write to them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use sprag_core::Mask;

use crate::error::refuse;
use crate::run::RUN_VERSION;
use crate::{Error, Run, Step};

/// A step's log stops growing here.
const MAX_LOG_BYTES: u64 = 16 << 20;
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub(crate) struct RunFolder {
    pub(crate) path: PathBuf,
    /// The secrets that its logs must not hold.
    mask: Arc<Mutex<Mask>>,
}

/// The right to change a run: a file lock, which the kernel frees when its process dies.
pub(crate) struct Claim {
    pub(crate) folder: RunFolder,
    pub(crate) lock: File,
}

impl RunFolder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, mask: Arc::default() }
    }

    pub(crate) fn mask(&self) -> Mask {
        self.mask.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn add_to_mask(&self, more: &Mask) {
        let mut mask = self.mask.lock().unwrap_or_else(PoisonError::into_inner);
        *mask = mask.with(more);
    }

    pub(crate) fn read(&self) -> Result<Run, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = self.record();
        let json = fs::read(&path).map_err(Error::file(&path))?;
        if serde_json::from_slice(&json).is_ok_and(|Versioned { version }| version > RUN_VERSION) {
            return refuse(format!("{} was written by a newer Sprag; upgrade this one", path.display()));
        }
        match serde_json::from_slice::<Run>(&json) {
            Ok(run) if run.steps.iter().map(|step| step.name).eq(Step::ALL) => Ok(run),
            _ => Err(Error::Damaged { id: self.path.file_name().unwrap_or_default().to_string_lossy().into(), path }),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.record().exists()
    }

    /// `None` if somebody else has it.
    pub(crate) fn claim(&self) -> Result<Option<Claim>, Error> {
        let path = self.path.join("lock");
        let lock = open_lock(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Claim { folder: self.clone(), lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    /// Any process may request this. The one that has the claim then ends the run.
    pub(crate) fn request_cancel(&self, why: &str) -> Result<(), Error> {
        replace(&self.path.join("cancel"), why.as_bytes())
    }

    pub(crate) fn cancel_request(&self) -> Option<String> {
        fs::read_to_string(self.path.join("cancel")).ok()
    }

    /// A full disk shows when the record is saved, so a failure here is ignored.
    pub(crate) fn log(&self, step: Step, text: &str) {
        let Ok(mut log) = File::options().create(true).append(true).open(self.log_path(step)) else { return };
        if log.metadata().is_ok_and(|log| log.len() < MAX_LOG_BYTES) {
            let _ = log.write_all(self.mask().masked(text).as_bytes());
        }
    }

    pub(crate) fn log_path(&self, step: Step) -> PathBuf {
        self.path.join(format!("{step}.log"))
    }

    /// Holds the id of the worker's process, while it has one.
    pub(crate) fn pid_path(&self) -> PathBuf {
        self.path.join("pid")
    }

    /// The default branch, checked out.
    pub(crate) fn trusted(&self) -> PathBuf {
        self.path.join("trusted")
    }

    /// Holds the git folders of the run's checkouts, where no agent or command can write.
    pub(crate) fn git_folders(&self) -> PathBuf {
        self.path.join("git")
    }

    fn record(&self) -> PathBuf {
        self.path.join("run.json")
    }
}

impl Claim {
    pub(crate) fn save(&self, run: &Run) -> Result<(), Error> {
        let path = self.folder.record();
        let json = serde_json::to_vec_pretty(run).map_err(|error| Error::file(&path)(error.into()))?;
        replace(&path, &json)
    }
}

pub(crate) fn open_lock(path: &Path) -> Result<File, Error> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).map_err(Error::file(path))
}

/// False if another process has held the lock all that time.
pub(crate) async fn lock_within(lock: &File, limit: Duration) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) if began.elapsed() >= limit => return Ok(false),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
        }
    }
}

/// All or nothing, and on disk when it returns.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::file(path))
}
