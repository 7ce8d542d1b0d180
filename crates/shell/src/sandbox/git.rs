//! The folders outside a workspace that git needs there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sprag_git::{read_small, verified_common_dir, worktree_of};

/// The git folder that commands may write to. They can make `.git` a link or a file, so neither is simply followed.
pub(super) fn folder_of(workspace: &Path) -> Option<PathBuf> {
    let worktree = worktree_of(workspace)?;
    let dot_git = worktree.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    verified_common_dir(worktree).filter(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

/// The folders of objects that a checkout borrows.
pub(super) fn borrowed_objects(checkout: &Path) -> Vec<PathBuf> {
    let listing = read_small(&checkout.join(".git/objects/info/alternates")).unwrap_or_default();
    let folders =
        listing.split(|byte| *byte == b'\n').flat_map(|line| Path::new(OsStr::from_bytes(line)).canonicalize());
    folders.filter(|folder| folder.ends_with("objects") && folder.with_file_name("HEAD").is_file()).collect()
}
