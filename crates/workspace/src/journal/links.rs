//! Finds the other names of a file that has hard links, since a write through one changes them all.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::scope::JournalScope;
use crate::locate::is_git;

/// Only a walk of the workspace finds them, so a command gets this many walks, each of this many entries.
const MAX_WALKS: usize = 8;
const MAX_ENTRIES: usize = 200_000;

#[derive(Default)]
pub(super) struct Links {
    /// By inode. `None` before the first walk, and once a name has been added since.
    names: Option<HashMap<u64, Vec<PathBuf>>>,
    walks: usize,
}

impl Links {
    /// Call it when a name is about to be added to a file.
    pub(super) fn outdate(&mut self) {
        self.names.take_if(|_| self.walks < MAX_WALKS);
    }

    /// All names in the workspace of the file that `found` describes.
    pub(super) fn names_of(&mut self, found: &Metadata, root: &Path, scope: &mut JournalScope) -> Vec<PathBuf> {
        self.walks += usize::from(self.names.is_none());
        let names = self.names.get_or_insert_with(|| walk(root, scope));
        names.get(&found.ino()).cloned().unwrap_or_default()
    }
}

fn walk(root: &Path, scope: &mut JournalScope) -> HashMap<u64, Vec<PathBuf>> {
    let (mut names, mut folders, mut left) = (HashMap::<_, Vec<_>>::new(), vec![root.to_owned()], MAX_ENTRIES);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(left) {
            left -= 1;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                names.entry(entry.ino()).or_default().push(entry.path());
            } else if !is_git(&entry.file_name()) && scope.is_recorded(&entry.path(), true) {
                folders.push(entry.path());
            }
        }
    }
    names.retain(|_, names| names.len() > 1);
    names
}
