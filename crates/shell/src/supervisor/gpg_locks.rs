//! Makes, reads and removes GPG's lock files for a command.
//!
//! GPG signs nothing without locking its keyrings. Its folder cannot be writable, because the keys are in it, and the
//! settings of an agent that runs outside the sandbox.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::listener::{Operation, Reply};

/// `None` unless the operation is on lock files alone. `home` is a real path.
pub(super) fn perform(operation: &Operation, home: &Path) -> Option<Reply> {
    let is_lock = |path: &Path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        path.parent() == Some(home) && (name.starts_with(b".#lk") || name.ends_with(b".lock"))
    };
    if !operation.paths().all(is_lock) {
        return None;
    }
    match operation {
        Operation::Open { path, flags } => {
            let opened = match (operation.writes(), flags & libc::O_EXCL != 0) {
                (true, true) => File::options().write(true).create_new(true).mode(0o644).open(path),
                (true, false) => return None,
                (false, _) => File::open(path),
            };
            let hand_over =
                |file: File| Reply::Opened { file: file.into(), close_on_exec: flags & libc::O_CLOEXEC != 0 };
            Some(opened.map_or_else(|error| Reply::Done(Err(error)), hand_over))
        }
        Operation::Link { from, to } => Some(Reply::Done(fs::hard_link(from, to))),
        Operation::Remove(path) => Some(Reply::Done(fs::remove_file(path))),
        _ => None,
    }
}
