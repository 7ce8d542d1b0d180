//! Errors in words.

use std::error::Error;

/// A complete message for a person or a model, with the error behind it if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    message: String,
    source: Option<Box<dyn Error + Send + Sync>>,
}

impl Problem {
    /// `message` is shown by itself, so it quotes as much of `source` as its reader needs.
    pub fn caused_by(message: impl Into<String>, source: impl Error + Send + Sync + 'static) -> Self {
        Self { message: message.into(), source: Some(Box::new(source)) }
    }

    /// An error whose own words, with those of its causes, are the message.
    pub fn of(error: impl Error + Send + Sync + 'static) -> Self {
        Self::caused_by(describe(&error), error)
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self { message, source: None }
    }
}

impl From<&str> for Problem {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

/// An error with its causes, on one line. A cause that it quotes itself is not said twice.
pub fn describe(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

/// The innermost error. Of a failed request, the outer ones only repeat the address.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
