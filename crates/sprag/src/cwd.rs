//! The folder that the program was started in.

use std::path::PathBuf;

use anyhow::Context;
use sprag_engine::{Environment, Settings};

pub(crate) fn folder() -> anyhow::Result<PathBuf> {
    std::env::current_dir().context("cannot use the current folder; change to one that exists")
}

/// The settings for commands that only list things. The project's are left out while they wait for trust.
pub(crate) fn settings(env: &Environment) -> anyhow::Result<Settings> {
    Ok(Settings::load_or_users(&folder()?, env)?)
}
