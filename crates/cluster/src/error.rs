//! What goes wrong with a cluster. Each message names the way out.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use sprag_config::ConfigError;
use sprag_store::StoreError;
use tokio_postgres::error::SqlState;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("no cluster is configured; set SPRAG_POSTGRES_URL and TEMPORAL_ADDRESS, or `cluster` in your settings")]
    NotConfigured,
    #[error("{0}")]
    Invalid(String),
    /// `code` is set if the server itself has answered.
    #[error("PostgreSQL at {address}: {detail}. {}", advice_for(code.as_ref()))]
    Postgres { address: String, detail: String, code: Option<SqlState> },
    #[error("the cluster's tables are missing or out of date; run `sprag cluster init`")]
    NotInitialized,
    #[error("the cluster has been written to by a newer version of Sprag; upgrade this one")]
    NewerSchema,
    #[error("Temporal at {address}: {detail}. Check that it runs, and TEMPORAL_ADDRESS, its namespace and its key")]
    Temporal { address: String, detail: String },
    #[error("{0}. The work is stored, and starts by itself once Temporal is back, so do not repeat it")]
    NotSignalled(Box<Self>),
    #[error("the task has moved to another worker")]
    Fenced,
    #[error("the cluster holds {0} that cannot be read")]
    Damaged(&'static str),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Engine(#[from] sprag_engine::Error),
    #[error(transparent)]
    Git(#[from] sprag_git::Error),
    #[error(transparent)]
    Tasks(#[from] sprag_tasks::Error),
}

fn advice_for(code: Option<&SqlState>) -> &'static str {
    match code.map(|code| &code.code()[..2]) {
        Some("28" | "3D") => "Check the user, the password and the database in SPRAG_POSTGRES_URL",
        Some("42") => "Check that its user may use the schema sprag, and run `sprag cluster init`",
        Some("53") => "Give it more disk space or connections",
        _ => "Check that it runs, and SPRAG_POSTGRES_URL",
    }
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }

    pub(crate) fn sql_state(&self) -> Option<&str> {
        if let Self::Postgres { code, .. } = self { code.as_ref().map(SqlState::code) } else { None }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Primary(Arc::new(error))
    }
}

impl From<Error> for sprag_tasks::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Tasks(error) => error,
            // A task does not fail because of the servers. Its next worker may find them usable again.
            error @ (Error::Postgres { .. } | Error::Fenced) => Self::Engine(StoreError::from(error).into()),
            error => Self::Refused(error.to_string()),
        }
    }
}
