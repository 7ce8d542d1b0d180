//! The lock that makes a process a session's owner.
//!
//! A session that only waits must not cost a descriptor. Its owner then closes the lock file, after writing into it the
//! name of the one lock that the process keeps open for all such sessions.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::private::open_private;
use crate::{Ownership, StoreError, WaiterLock};

const MAX_NAME_BYTES: u64 = 100;

/// Held until it is dropped or the process dies.
#[derive(Debug)]
pub struct SessionLock {
    path: PathBuf,
    held_by: Holder,
}

#[derive(Debug)]
enum Holder {
    File(Ownership),
    Process(Arc<ProcessLock>),
}

/// Shows that a process is alive.
#[derive(Debug)]
pub(crate) struct ProcessLock {
    name: String,
    _lock: WaiterLock,
}

impl ProcessLock {
    pub(crate) fn acquire(locks: &Path) -> Result<Self, StoreError> {
        // Processes in different containers can have the same id.
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("process+{}-{started}", std::process::id());
        Ok(Self { _lock: WaiterLock::acquire(locks.join(&name))?, name })
    }
}

impl SessionLock {
    pub(crate) fn try_take(path: PathBuf) -> Result<Option<Self>, StoreError> {
        let Some(lock) = Ownership::attempt(open(&path)?, &path, File::try_lock)? else { return Ok(None) };
        let name = name_in(&lock, &path)?;
        if !name.is_empty() {
            if WaiterLock::is_held_or_remove(&path.with_file_name(name)) {
                return Ok(None);
            }
            lock.0.set_len(0).map_err(StoreError::io(&path))?;
        }
        Ok(Some(Self { path, held_by: Holder::File(lock) }))
    }

    pub(crate) fn close(&mut self, process: Arc<ProcessLock>) -> Result<(), StoreError> {
        if let Holder::File(lock) = &self.held_by {
            lock.0.write_all_at(process.name.as_bytes(), 0).map_err(StoreError::io(&self.path))?;
            self.held_by = Holder::Process(process);
        }
        Ok(())
    }

    /// Locks the file again. False if another process has it, if only to look; the lock must then be taken anew.
    pub fn reopen(&mut self) -> Result<bool, StoreError> {
        let Holder::Process(process) = &self.held_by else { return Ok(true) };
        let path = &self.path;
        let Some(lock) = Ownership::attempt(open(path)?, path, File::try_lock)? else { return Ok(false) };
        if name_in(&lock, path)? != process.name {
            return Ok(false);
        }
        lock.0.set_len(0).map_err(StoreError::io(path))?;
        self.held_by = Holder::File(lock);
        Ok(true)
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        if let Holder::Process(process) = &self.held_by
            && std::fs::read(&self.path).is_ok_and(|name| name == process.name.as_bytes())
        {
            let _ = File::options().write(true).truncate(true).open(&self.path);
        }
    }
}

fn open(path: &Path) -> Result<File, StoreError> {
    open_private(path).map_err(StoreError::io(path))
}

/// Empty unless the file holds the name of a process's lock.
fn name_in(lock: &Ownership, path: &Path) -> Result<String, StoreError> {
    let mut name = Vec::new();
    (&lock.0).take(MAX_NAME_BYTES).read_to_end(&mut name).map_err(StoreError::io(path))?;
    Ok(String::from_utf8(name).ok().filter(|it| it.starts_with("process+") && !it.contains('/')).unwrap_or_default())
}
