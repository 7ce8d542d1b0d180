//! What a journal records inside git's own folders.
//!
//! Undo takes back no commit, so git's ordinary work there is left out. But a repository that is deleted or moved comes
//! back. That cannot be known at the first file that `rm -r` removes, so removals are kept until it turns out.

use std::path::{Path, PathBuf};

use crate::locate::is_git;

#[derive(Default)]
pub(super) struct Repositories {
    /// The git folders in which every change is recorded.
    replaced: Vec<PathBuf>,
}

impl Repositories {
    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        self.replaced.iter().any(|folder| path.starts_with(folder))
    }

    /// Returns whether that is news.
    pub(super) fn replace(&mut self, folder: &Path) -> bool {
        let is_news = !self.is_replaced(folder);
        self.replaced.extend(is_news.then(|| folder.into()));
        is_news
    }
}

/// The `.git` folder that `path` is beneath.
pub(super) fn holder_of<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
    if !crate::has_git_part(path) {
        return None;
    }
    path.ancestors().skip(1).take_while(|folder| *folder != root).find(|folder| folder.file_name().is_some_and(is_git))
}

/// The repository, perhaps a submodule's, that is no longer one once `path` is gone from a `.git` folder.
pub(super) fn destroyed_by_removal(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let is_vital = ["HEAD", "objects", "refs"].iter().any(|name| path.ends_with(name));
    let is_repository = folder.file_name().is_some_and(is_git) || folder.join("objects").is_dir();
    (is_vital && is_repository).then_some(folder)
}

/// Whether git makes and removes the file all the time.
pub(super) fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".lock") || name.starts_with(b"tmp_")
}

/// Whether git would run the file, or a program that it names.
pub(super) fn can_run(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("hooks")) || path.ends_with("config")
}
