//! How the program ends.

use std::process::ExitCode;

use crate::output;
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

/// Reports the error, and waits until all output is written. A command whose output was lost has not succeeded.
pub(crate) async fn conclude(result: anyhow::Result<Exit>) -> Exit {
    let exit = result.unwrap_or_else(|error| report(&error));
    match (exit, output::finish().await) {
        (Exit::Done, Ok(false)) => Exit::Cancelled,
        (Exit::Done, Err(error)) => {
            let exit = report(&anyhow::Error::new(error).context("cannot write the output"));
            let _ = output::finish().await;
            exit
        }
        (exit, _) => exit,
    }
}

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
