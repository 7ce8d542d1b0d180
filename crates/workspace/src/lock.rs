//! File locks between threads and processes, which the kernel frees when their process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::open_private;

/// How long to wait for a holder, which may be a suspended process.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_millis(4);

/// The lock for writing in a folder. Workspaces in one repository share it, since they can hold each other's files.
pub(crate) fn path_for(folder: &Path, locks: &Path) -> PathBuf {
    let repository = sprag_git::worktree_of(folder).unwrap_or(folder);
    locks.join(format!("{}.lock", &blake3::hash(repository.as_os_str().as_encoded_bytes()).to_hex()[..16]))
}

pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    pub(crate) fn exclusive(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock)
    }

    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock_shared)
    }

    fn take(path: &Path, attempt: fn(&File) -> Result<(), TryLockError>) -> io::Result<Self> {
        let open = || open_private(path, File::options().read(true).write(true).create(true));
        let mut file = open()?;
        let began = Instant::now();
        let mut pause = Duration::from_micros(100);
        loop {
            match attempt(&file) {
                Ok(()) if file.metadata()?.nlink() > 0 => return Ok(Self { file, path: path.into() }),
                // Its last holder has removed it.
                Ok(()) => file = open()?,
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > MAX_LOCK_WAIT => {
                    let message = format!("another Sprag process holds {}; is one suspended?", path.display());
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
            }
            pause = MAX_PAUSE.min(pause * 2);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // There is a file for every repository, so the last holder removes it.
        if self.file.try_lock().is_ok() && self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a child, forked by another thread, still shares the descriptor.
        _ = self.file.unlock();
    }
}
