//! What a journal records inside git's own folders.
//!
//! Undo takes back no commit, so git's ordinary work there is left out. But a repository that is deleted or moved comes
//! back. That cannot be known at the first file that `rm -r` removes, so every removal is recorded, and
//! counts only if the repository ends up destroyed.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::locate::is_git;
use crate::open_private;

/// Beside a session's journals: the git folders that its commands have replaced, one to a line.
const LIST: &str = "replaced-repositories";
/// A session that replaces more is running a test suite.
const MAX_LISTED: usize = 16;

/// The git folders in which every change is recorded.
pub(super) struct Repositories {
    replaced: Vec<PathBuf>,
    /// By earlier commands. To bring one back, undo must first take away all that its successor has gained since.
    replaced_earlier: Vec<PathBuf>,
    list: PathBuf,
}

impl Repositories {
    pub(super) fn beside(journal: &Path) -> Self {
        let list = journal.with_file_name(LIST);
        let replaced_earlier = fs::read_to_string(&list).unwrap_or_default().lines().map(Into::into).collect();
        Self { replaced: Vec::new(), replaced_earlier, list }
    }

    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        self.replaced.iter().chain(&self.replaced_earlier).any(|folder| path.starts_with(folder))
    }

    /// Returns false if this journal has already recorded that.
    pub(super) fn replace(&mut self, folder: &Path) -> bool {
        if self.replaced.iter().any(|known| folder.starts_with(known)) {
            return false;
        }
        if !self.is_replaced(folder) && self.replaced.len() + self.replaced_earlier.len() < MAX_LISTED {
            // Without the line, an undo may find a conflict, but loses nothing.
            _ = open_private(&self.list, File::options().append(true).create(true))
                .and_then(|mut list| list.write_all(format!("{}\n", folder.display()).as_bytes()));
        }
        self.replaced.push(folder.into());
        true
    }
}

/// The `.git` folder that `path` is beneath.
pub(super) fn git_folder_of<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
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

/// The part of a git folder that `path` is in, if that holds commits or their names.
pub(super) fn history_at(path: &Path) -> Option<&Path> {
    let in_git_folder = path.ancestors().take_while(|part| !part.file_name().is_some_and(is_git));
    in_git_folder.filter(|part| ["objects", "refs", "packed-refs"].iter().any(|name| part.ends_with(name))).last()
}

/// Whether git replaces the file when it switches branches.
pub(super) fn names_the_branch(path: &Path) -> bool {
    (path.ends_with("HEAD") || path.ends_with("reftable/tables.list")) && crate::has_git_part(path)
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
