//! What went wrong in an attempt, before it is classed and worded for the user.

use std::time::Duration;

use sprag_core::Stop;
use sprag_credentials::CredentialError;

use crate::rejection::Rejection;

/// Each message continues a sentence that starts with the provider's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("cannot be called from this machine: {0}")]
    NoClient(String),
    #[error("has no credentials from {origin}: {cause}")]
    NoCredential { origin: String, cause: CredentialError },
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Rejected(Box<Rejection>),
    #[error("did not answer with an event stream")]
    NotAStream,
    #[error("sent nothing for {0:?}")]
    Silent(Duration),
    #[error("kept the connection open but added nothing to its reply for {0:?}")]
    Stalled(Duration),
    #[error("broke off before its reply was complete{}", .0.as_ref().map(|why| format!(": {why}")).unwrap_or_default())]
    Interrupted(Option<String>),
    /// Before any of a response, and soon enough to have been a refusal.
    #[error("reset the connection: {0}")]
    Reset(String),
    #[error("resets the connection at a request of {} KiB, but answers a small one", .0 >> 10)]
    ResetWhenLarge(usize),
    #[error("did not finish its reply: {0}")]
    BadGeneration(String),
    #[error("sent an event that cannot be read: {0}")]
    Malformed(Box<dyn std::error::Error + Send + Sync>),
    #[error("sent an empty reply")]
    Empty(Stop),
    #[error("sent more than {0}")]
    TooLarge(String),
    #[error("filled the model's context window before its reply was complete")]
    WindowFull,
}

impl From<serde_json::Error> for RequestError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.into())
    }
}

impl RequestError {
    /// An error that came after a successful status.
    pub(crate) fn in_stream(body: &str) -> Self {
        Self::Rejected(Box::new(Rejection::of_body(body)))
    }
}
