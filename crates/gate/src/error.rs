//! What the gate refuses, and why. A check that fails is not an error here: it is a finding.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Says what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Git(#[from] sprag_git::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("run {id} is damaged; mend or remove {}, and push again. Its commits are under refs/runs/{id} of the gate's repository", path.display())]
    Damaged { id: String, path: PathBuf },
    #[error("{0}")]
    Settings(String),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<sprag_config::ConfigError> for Error {
    fn from(error: sprag_config::ConfigError) -> Self {
        Self::Settings(sprag_engine::Error::from(error).to_string())
    }
}

pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(why.into()))
}
