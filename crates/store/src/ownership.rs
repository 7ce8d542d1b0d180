//! The file lock that makes one process the runner of a session.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::StoreError;
use crate::folder::private_file;

/// Held until it is dropped or the process dies.
///
/// This is `flock`, which belongs to one opening of the file, so it also excludes others in the same process.
#[derive(Debug)]
pub struct Ownership(File);

impl Ownership {
    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>, StoreError> {
        let file = private_file(path).map_err(StoreError::io(path))?;
        match file.try_lock() {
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
