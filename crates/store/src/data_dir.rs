//! Where things are in the data folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use sprag_core::{MessageId, SessionId};

use crate::private::create_private;
use crate::{Ownership, StoreError};

#[derive(Clone, Debug)]
pub(crate) struct DataDir {
    pub root: PathBuf,
    pub database: PathBuf,
    pub artifacts: PathBuf,
    pub locks: PathBuf,
}

impl DataDir {
    pub(crate) fn create(root: &Path) -> Result<Self, StoreError> {
        // SQLite would read a relative path that starts with `file:` as a URI.
        let root = std::path::absolute(root).map_err(StoreError::io(root))?;
        let (database, artifacts, locks) = (root.join("sprag.db"), root.join("artifacts"), root.join("locks"));
        for path in [&root, &artifacts, &locks] {
            create_private(path).map_err(StoreError::io(path))?;
        }
        // SQLite would only say that it cannot open the database.
        rustix::fs::access(&root, rustix::fs::Access::WRITE_OK).map_err(|errno| StoreError::io(&root)(errno.into()))?;
        Ok(Self { root, database, artifacts, locks })
    }

    /// Held for as long as the database is open, so that it is not replaced meanwhile.
    pub(crate) fn share(&self) -> Result<Ownership, StoreError> {
        Ownership::of_folder(&self.locks, File::try_lock_shared)?
            .ok_or_else(|| StoreError::BeingSalvaged { path: self.database.clone() })
    }

    /// Held while the database is replaced.
    pub(crate) fn take(&self) -> Result<Ownership, StoreError> {
        Ownership::of_folder(&self.locks, File::try_lock)?
            .ok_or_else(|| StoreError::InUse { path: self.database.clone() })
    }

    pub(crate) fn reserve(&self) -> PathBuf {
        self.root.join("reserve")
    }

    /// Holds the position of the last deletion whose bytes have all left the database.
    pub(crate) fn erasure_record(&self) -> PathBuf {
        self.root.join("erased")
    }

    /// Of the database and its write-ahead log.
    pub(crate) fn database_bytes(&self) -> u64 {
        let files = [self.database.clone(), self.database.with_extension("db-wal")];
        files.iter().flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    pub(crate) fn collection_lock(&self) -> PathBuf {
        self.locks.join(".collect")
    }

    pub(crate) fn artifacts_of(&self, session: &SessionId) -> PathBuf {
        self.artifacts.join(session.as_str())
    }

    pub(crate) fn lock_of(&self, session: &SessionId) -> PathBuf {
        self.locks.join(session.as_str())
    }

    pub(crate) fn waiter_lock_of(&self, session: &SessionId, message: &MessageId) -> PathBuf {
        self.locks.join(format!("{session}+{message}"))
    }

    /// Held while the database is made. No session's id starts with a dot.
    pub(crate) fn creation_lock(&self) -> PathBuf {
        self.locks.join(".create")
    }

    pub(crate) fn remove_files_of(&self, session: &SessionId) -> Result<(), StoreError> {
        let (artifacts, lock) = (self.artifacts_of(session), self.lock_of(session));
        ignore_missing(fs::remove_dir_all(&artifacts)).map_err(StoreError::io(&artifacts))?;
        ignore_missing(fs::remove_file(&lock)).map_err(StoreError::io(&lock))
    }
}

pub(crate) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
