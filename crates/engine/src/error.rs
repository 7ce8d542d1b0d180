//! What the engine refuses, and why. A turn that fails is not an error here: it has an `Ending`.

use sprag_config::ConfigError;
use sprag_core::{BrokenLog, Failure, MessageId, Problem, RewindRefusal};
use sprag_store::StoreError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// The request itself is wrong.
    #[error(transparent)]
    Invalid(Problem),
    /// The rules or the confinement forbid it.
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Settings(ConfigError),
    /// The project's settings wait for `sprag trust`.
    #[error(transparent)]
    Untrusted(ConfigError),
    /// The model or the workspace cannot be used.
    #[error(transparent)]
    Setup(Problem),
    #[error("{0} messages are already waiting in this session; send this one when some have been answered")]
    QueueFull(usize),
    #[error("Sprag is short of open files; send this again when other work has ended, or raise `ulimit -Hn`")]
    Overloaded,
    #[error("message {0} was already sent with another text, schema or contract; give a new message a new id")]
    IdReused(MessageId),
    #[error("the session is busy; wait for its turn to end, or cancel it")]
    Busy,
    #[error("there is nothing to {0}")]
    NothingTo(&'static str),
    /// An undo or a redo that changed nothing.
    #[error(transparent)]
    Conflict(RewindRefusal),
    #[error("{} changed after the request was made, so the call was not run; the model has been told", .0.join(", "))]
    Stale(Vec<String>),
    #[error("the request has expired, so the call was not run")]
    Expired,
    #[error("the request has already been answered, or its turn has ended")]
    AlreadyAnswered,
    /// The turn is safe in the log, but this process no longer works on it.
    #[error("the turn was interrupted: {0}; resume the session to continue it")]
    Interrupted(#[source] Problem),
    #[error(transparent)]
    Store(StoreError),
    #[error("{0}; the session cannot be opened, but others are not affected")]
    BrokenLog(#[from] BrokenLog),
    #[error("an internal task failed; please report this: {0}")]
    Panicked(#[from] tokio::task::JoinError),
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into().into())
    }

    pub fn setup(message: impl Into<String>) -> Self {
        Self::Setup(message.into().into())
    }

    /// Whether an answer failed only because its request was closed first. The turn goes on all the same.
    pub fn is_late_answer(&self) -> bool {
        matches!(self, Self::Stale(_) | Self::Expired | Self::AlreadyAnswered)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NoSession => Self::NotFound("session"),
            StoreError::BadCursor | StoreError::TooDeep | StoreError::TooLarge { .. } => {
                Self::Invalid(Problem::of(error))
            }
            error => Self::Store(error),
        }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::Untrusted(_) => Self::Untrusted(error),
            _ => Self::Settings(error),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Setup(Problem::of(failure))
    }
}
