//! What can go wrong in the store, and the way out of each.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{ErrorCode, ffi};

use crate::limits::{BUSY_WAIT, MAX_EVENT_BYTES, MAX_EVENT_DEPTH};

type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// Each message is complete, and includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the session's log has moved on; read it and decide again")]
    Conflict,
    #[error("the session does not exist; it may have been deleted")]
    NoSession,
    #[error("the cursor is not one that a page of sessions returned; leave it out to start from the first page")]
    BadCursor,
    #[error("an event of {bytes} bytes is over the limit of {MAX_EVENT_BYTES}; nothing was stored")]
    TooLarge { bytes: usize },
    #[error("a schema or some metadata nests too deeply to be stored in {MAX_EVENT_DEPTH} levels; flatten it")]
    TooDeep,
    /// A bug in the caller.
    #[error("cannot append: {0}")]
    BadAppend(Cause),
    #[error("another process has kept {path} locked for {BUSY_WAIT:?}; let it finish or stop it, then try again")]
    Busy { path: PathBuf },
    #[error(
        "{path} is damaged ({detail}) and has been left as it is. Run `sprag gc --salvage` to copy every session \
         that can still be read to a new database, or restore a backup"
    )]
    Damaged { path: PathBuf, detail: String },
    #[error(
        "cannot write {path}: the disk is full, or a quota is used up. Free some space, for instance with \
         `sprag gc --older-than DAYS`, and try again"
    )]
    Full { path: PathBuf },
    #[error("cannot write {path}: {cause}. Make it writable, or set XDG_DATA_HOME to another folder")]
    ReadOnly { path: PathBuf, cause: Cause },
    #[error("another Sprag process has {path} open; stop it, then try again")]
    InUse { path: PathBuf },
    #[error("{path} is being salvaged; try again when that has finished")]
    BeingSalvaged { path: PathBuf },
    #[error(
        "{path} was written by a newer version of Sprag and has been left as it is. Upgrade Sprag, or set \
         XDG_DATA_HOME to another folder"
    )]
    Newer { path: PathBuf },
    #[error(
        "cannot use {path}: {cause}. Check its permissions, the free space, `ulimit -f` and `-n`, or set XDG_DATA_HOME"
    )]
    Unusable { path: PathBuf, cause: Cause },
    /// From the store that this one is a replica of.
    #[error("{0}")]
    Primary(Cause),
    #[error("the store has stopped; restart Sprag")]
    Stopped,
}

impl StoreError {
    /// Whether the cause can be fixed while this process lives.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Busy { .. } | Self::Full { .. } | Self::ReadOnly { .. } | Self::Unusable { .. })
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full { path: path.into() },
            ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => {
                Self::ReadOnly { path: path.into(), cause: Arc::new(cause) }
            }
            _ => Self::Unusable { path: path.into(), cause: Arc::new(cause) },
        }
    }
}

/// A failure of the database. `at` adds the file's path, and makes it a `StoreError`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DbError {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("written by a newer version")]
    Newer,
}

impl DbError {
    pub(crate) fn at(self, path: &Path) -> StoreError {
        let path = path.to_owned();
        match self {
            Self::Newer => StoreError::Newer { path },
            Self::Damaged(detail) => StoreError::Damaged { path, detail },
            Self::Sql(cause) => match cause.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => StoreError::Busy { path },
                Some(ErrorCode::DiskFull) => StoreError::Full { path },
                // The index of the write-ahead log could not be given its size.
                _ if cause.sqlite_error().is_some_and(|error| error.extended_code == ffi::SQLITE_IOERR_SHMSIZE) => {
                    StoreError::Full { path }
                }
                Some(ErrorCode::ReadOnly) => StoreError::ReadOnly { path, cause: Arc::new(cause) },
                // `Unknown` is a missing table. Without a code, a column held the wrong kind of value.
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                    StoreError::Damaged { path, detail: cause.to_string() }
                }
                Some(_) => StoreError::Unusable { path, cause: Arc::new(cause) },
            },
        }
    }
}
