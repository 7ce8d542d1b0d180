//! The error of a tool.

use std::fmt;

use sprag_core::{CallStatus, Outcome, Problem};

/// A failure that the model can act on. It ends the call, never the turn.
///
/// It does not implement `Error` itself, so that `?` can turn any error into one.
#[derive(Debug)]
pub struct ToolError(pub Problem);

impl ToolError {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into().into())
    }

    pub(crate) fn caused_by(message: String, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Problem::caused_by(message, source))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(Problem::of(error))
    }
}

impl From<ToolError> for Outcome {
    fn from(error: ToolError) -> Self {
        Self::new(CallStatus::Failed, error.to_string())
    }
}
