//! Why there is no credential, and whether waiting may help.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sprag_oauth::TokenFileError;

/// It is text alone, because it is shared by all who wait for one credential, and may come from another process.
#[derive(Clone, Debug, Deserialize, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct CredentialError {
    pub kind: ErrorKind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub enum ErrorKind {
    /// The issuer is down, or is limiting requests.
    Outage,
    /// No connection to the issuer was made.
    Unreachable,
    /// The user must log in again, or correct something.
    Refused,
    /// A program failed, no metadata server answered, or an answer made no sense. That is an outage if the source has
    /// worked before, and otherwise a mistake in the setup.
    Unclear,
}

impl CredentialError {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), retry_after: None }
    }

    pub(crate) fn refused(message: impl ToString) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn unclear(message: impl ToString) -> Self {
        Self::new(ErrorKind::Unclear, message)
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Outage | ErrorKind::Unreachable)
    }
}

impl From<TokenFileError> for CredentialError {
    fn from(error: TokenFileError) -> Self {
        let kind = match &error {
            TokenFileError::Busy(_) => ErrorKind::Outage,
            TokenFileError::Io { cause, .. } if sprag_process::descriptors::is_shortage(cause) => ErrorKind::Outage,
            TokenFileError::Io { .. } => ErrorKind::Unclear,
            TokenFileError::Damaged(_) => ErrorKind::Refused,
        };
        Self::new(kind, error)
    }
}

impl<T: oauth2::ErrorResponse> From<oauth2::RequestTokenError<Self, T>> for CredentialError {
    fn from(error: oauth2::RequestTokenError<Self, T>) -> Self {
        match error {
            oauth2::RequestTokenError::Request(error) => error,
            // The parser's message may quote a token.
            _ => Self::unclear("the issuer's answer holds no token"),
        }
    }
}
