//! What can be wrong with settings and instruction files.

use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

/// Each message is complete. No mistake quotes a value, since any value could be a secret.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// `location` is the file or variable, the line, and the key if there is one.
    #[error("{location}: {problem}")]
    Mistake { location: String, problem: String },
    #[error("{location}: {cause}")]
    Unusable { location: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}")]
    Unwritable { path: PathBuf, cause: io::Error },
    /// The project's settings wait for `sprag trust`. The message lists them, with keys hidden.
    #[error("{0}")]
    Untrusted(String),
    #[error("cannot tell where to keep data; set HOME or XDG_DATA_HOME to an absolute path")]
    NoDataDir,
}

impl ConfigError {
    pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.into(), cause }
    }

    /// The file may well be in order, so it must not be left out.
    pub(crate) fn is_shortage(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if sprag_process::descriptors::is_shortage(cause))
    }

    pub(crate) fn is_missing_file(&self) -> bool {
        matches!(self, Self::Unreadable { cause, .. } if matches!(cause.kind(), NotFound | NotADirectory))
    }
}
