//! Starts an agent's process.

use std::ffi::OsStr;
use std::path::Path;

use sprag_engine::Environment;
use sprag_process::Guarded;
use tokio::process::Command;

use crate::retry::AttemptError;

/// A command with exactly this environment.
pub(crate) fn command(program: impl AsRef<OsStr>, directory: &Path, env: &Environment) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).env_clear().envs(env.iter());
    command
}

/// The process cannot outlive ours.
pub(crate) fn spawn(command: &mut Command) -> Result<Guarded, AttemptError> {
    Guarded::spawn(command).map_err(|error| cannot_start(command, &error))
}

pub(crate) fn cannot_start(command: &Command, error: &std::io::Error) -> AttemptError {
    let program = command.as_std().get_program().display();
    AttemptError::refused(format!("cannot start {program}: {error}; install it, or choose another agent"))
}
