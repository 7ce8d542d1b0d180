//! Lists the files under a folder: in a fixed order, through links, and within a limit.

use std::error::Error;
use std::io;
use std::iter::successors;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use sprag_process::descriptors::is_shortage;

use crate::ConfigError;

/// A search through more files and folders is refused.
const MAX_ENTRIES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WalkMode {
    Depth(usize),
    /// Any depth, without what git ignores.
    Unignored,
}

/// What cannot be entered is listed as if it were a file, so that reading it gives the reason.
pub(crate) fn files(folder: &Path, mode: WalkMode) -> Result<Vec<PathBuf>, ConfigError> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(mode == WalkMode::Unignored).hidden(false).git_global(false).follow_links(true);
    walk.max_depth(if let WalkMode::Depth(depth) = mode { Some(depth) } else { None });
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
    let mut files = Vec::new();
    for (count, entry) in walk.build().enumerate() {
        // The first entry is the folder itself.
        if count > MAX_ENTRIES {
            let cause = io::Error::other(format!("it holds over {MAX_ENTRIES} files; name a smaller folder"));
            return Err(ConfigError::unreadable(folder)(cause));
        }
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
            Ok(entry) => files.push(entry.into_path()),
            Err(error) if let Some(cause) = shortage_in(&error) => {
                sprag_process::shortage::note(&cause);
                return Err(ConfigError::unreadable(folder)(cause));
            }
            Err(ignore::Error::WithPath { path, .. }) => files.push(path),
            // A loop of links.
            Err(_) => {}
        }
    }
    files.sort();
    Ok(files)
}

/// The walk wraps the system's error in others.
fn shortage_in(error: &ignore::Error) -> Option<io::Error> {
    let outermost: &(dyn Error + 'static) = error.io_error()?;
    let mut causes = successors(Some(outermost), |cause| (*cause).source()).filter_map(|cause| cause.downcast_ref());
    causes.find(|cause| is_shortage(cause))?.raw_os_error().map(io::Error::from_raw_os_error)
}
