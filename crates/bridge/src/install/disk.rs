//! Reads and replaces a file so that only its content changes.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use sprag_config::{ConfigError, read_json};

use super::error::InstallError;

/// A dangling symlink counts as existing, so that it is never replaced.
pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The exact text of a settings file, if there is one.
pub(super) fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    if !exists(path) {
        return Ok(None);
    }
    // Refuses a pipe, a huge file and bad syntax, in the same words as everywhere else.
    read_json(path)?;
    fs::read_to_string(path).map(Some).map_err(unreadable(path))
}

/// Replaces the file atomically. It follows symlinks, and keeps the mode and the owner.
pub(super) fn write(path: &Path, text: &str) -> Result<(), InstallError> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let replace = || {
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let old = target.metadata().ok();
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut new = tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode)).tempfile_in(folder)?;
        if let Some(old) = old {
            // Only root can change a file's owner, so a failure is ignored.
            fchown(&new, Some(old.uid()), Some(old.gid())).ok();
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&target)?;
        Ok(())
    };
    replace().map_err(unwritable(path))
}

pub(super) fn remove(path: &Path) -> Result<(), InstallError> {
    fs::remove_file(path).map_err(unwritable(path))
}

pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> ConfigError {
    move |cause| ConfigError::Unreadable { path: path.into(), cause }
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> InstallError {
    move |source| InstallError::Unwritable { path: path.into(), source }
}
