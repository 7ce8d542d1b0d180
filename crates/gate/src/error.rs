//! What the gate refuses, and why. A check that fails is not an error here: it is a finding.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Says what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error("run {0} has been answered by somebody else; see `sprag gate status`")]
    AlreadyAnswered(u64),
    #[error("{0} runs are active; push again when one has ended")]
    Full(usize),
    #[error(transparent)]
    Git(#[from] sprag_git::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("run {id} is damaged; mend or remove {}, and push again. Its commits are under refs/runs/{id} of the gate's repository", path.display())]
    Damaged { id: String, path: PathBuf },
    #[error("{0}")]
    Settings(Box<sprag_engine::Error>),
    #[error("{}", on_default_branch(.cause, .checkout))]
    TrustedSettings { checkout: PathBuf, cause: Box<sprag_engine::Error> },
    #[error("the gate's `agent`: {0}")]
    Agent(sprag_driver::InvalidAgent),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<sprag_config::ConfigError> for Error {
    fn from(error: sprag_config::ConfigError) -> Self {
        Self::Settings(Box::new(error.into()))
    }
}

/// The paths in a message about the default branch's settings are those of a checkout that the user never sees.
pub(crate) fn on_default_branch(message: impl ToString, checkout: &Path) -> String {
    message.to_string().replace(&format!("{}/", checkout.display()), "on the default branch, ")
}

pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(why.into()))
}
