//! How the program ends.

use std::process::ExitCode;

use crate::terminal::{self, RED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    /// The failure may pass, but the turn has had effects that a second run would repeat.
    Unsafe = 4,
    Cancelled = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A mistake in how the program was called.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) String);

pub(crate) fn report(error: &anyhow::Error) -> Exit {
    terminal::note(RED, &format!("error: {}", sprag_core::describe(error.as_ref())));
    let is_usage = error.is::<UsageError>() || matches!(error.downcast_ref(), Some(sprag_engine::Error::Invalid(_)));
    if matches!(error.downcast_ref(), Some(sprag_engine::Error::Untrusted(_)))
        || matches!(error.downcast_ref(), Some(sprag_config::ConfigError::Untrusted(_)))
    {
        return Exit::Waiting;
    }
    if is_usage { Exit::Usage } else { Exit::Failed }
}
