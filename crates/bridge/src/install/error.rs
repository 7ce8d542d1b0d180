//! Why the provider could not be installed or removed.

use std::io;
use std::path::{Path, PathBuf};

use sprag_config::ConfigError;
use sprag_core::{ModelId, Problem};

/// After any of these, OpenCode's settings are unchanged.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("{0} is the bridge itself; name the model that Sprag should call, such as anthropic/claude-sonnet-5-6")]
    OwnModel(ModelId),
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error("{path}: {source}")]
    Invalid { path: PathBuf, source: Problem },
    #[error("cannot write {path}: {source}")]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("cannot tell where OpenCode's settings are; set HOME or XDG_CONFIG_HOME to an absolute path")]
    NoConfigDir,
}

pub(super) fn invalid(path: &Path, problem: impl Into<Problem>) -> InstallError {
    InstallError::Invalid { path: path.into(), source: problem.into() }
}
