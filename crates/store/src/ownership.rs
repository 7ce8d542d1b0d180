//! The file locks that tell who runs a session, and who waits for it. The kernel frees them at death.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::private::private_file;

type TryLock = fn(&File) -> Result<(), TryLockError>;

/// Held until it is dropped or the process dies.
///
/// This is `flock`, which belongs to one opening of the file, so it also excludes others in the same process.
#[derive(Debug)]
pub struct Ownership(pub(crate) File);

impl Ownership {
    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>, StoreError> {
        Self::attempt(private_file(path).map_err(StoreError::io(path))?, path, File::try_lock)
    }

    pub(crate) fn wait_for(path: &Path) -> Result<Self, StoreError> {
        private_file(path).and_then(|file| file.lock().map(|()| Self(file))).map_err(StoreError::io(path))
    }

    pub(crate) fn of_folder(path: &Path, lock: TryLock) -> Result<Option<Self>, StoreError> {
        Self::attempt(File::open(path).map_err(StoreError::io(path))?, path, lock)
    }

    pub(crate) fn attempt(file: File, path: &Path, lock: TryLock) -> Result<Option<Self>, StoreError> {
        match lock(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(StoreError::io(path)(cause)),
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        // Closing is not enough: between fork and exec, a child shares the open file and its lock.
        let _ = self.0.unlock();
    }
}

/// Shows other processes that a caller waits for a message's answer, until it is dropped or the process dies.
#[derive(Debug)]
pub struct WaiterLock {
    path: PathBuf,
    lock: Ownership,
}

impl WaiterLock {
    pub(crate) fn acquire(path: PathBuf) -> Result<Self, StoreError> {
        // Shared, because several callers may wait for one message.
        let file = private_file(&path).and_then(|file| file.lock_shared().map(|()| file));
        Ok(Self { lock: Ownership(file.map_err(StoreError::io(&path))?), path })
    }

    pub(crate) fn is_held(path: &Path) -> bool {
        let is_locked = |file| matches!(Ownership::attempt(file, path, File::try_lock), Ok(None));
        File::open(path).map_or_else(may_exist, is_locked)
    }

    /// As `is_held`, but removes the file if no caller holds it.
    pub(crate) fn is_held_or_remove(path: &Path) -> bool {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) => return may_exist(error),
        };
        if let Err(error) = file.try_lock() {
            return matches!(error, TryLockError::WouldBlock);
        }
        let _ = std::fs::remove_file(path);
        drop(Ownership(file));
        false
    }
}

/// A lock that cannot be opened, as when descriptors have run out, may well be held.
fn may_exist(error: std::io::Error) -> bool {
    !matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::InvalidFilename)
}

impl Drop for WaiterLock {
    fn drop(&mut self) {
        let _ = self.lock.0.unlock();
        Self::is_held_or_remove(&self.path);
    }
}
