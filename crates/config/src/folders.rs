//! The folders whose files apply to a directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::ConfigError;

/// From the worktree's root down to `directory`. Outside git they start at `/`, but always below a folder such as
/// `/tmp`, where another user could leave settings.
pub(crate) fn down_to(directory: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    const STICKY: u32 = 0o1000;
    let is_shared = |folder: &&Path| folder.metadata().is_ok_and(|metadata| metadata.mode() & STICKY != 0);
    let directory = directory.canonicalize().map_err(ConfigError::unreadable(directory))?;
    let mut folders = Vec::new();
    let mut next = Some(&*directory);
    while let Some(folder) = next {
        folders.push(folder.to_owned());
        next = folder.parent().filter(|parent| !folder.join(".git").exists() && !is_shared(parent));
    }
    folders.reverse();
    Ok(folders)
}
