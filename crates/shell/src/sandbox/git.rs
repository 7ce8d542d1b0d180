//! Finds the folder in which git keeps a workspace's repository.
//!
//! A command can write a `.git` file, so what it points at counts only if that is a repository and points back. A
//! command can forge both ends only where it may write already.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// How much of one of git's files is read. `core.worktree` is in the first lines of a submodule's settings.
const MAX_FILE_BYTES: u64 = 64 * 1024;

pub(super) fn folder_of(workspace: &Path) -> Option<PathBuf> {
    let (checkout, entry) =
        workspace.ancestors().find_map(|folder| Some((folder, fs::symlink_metadata(folder.join(".git")).ok()?)))?;
    let dot_git = checkout.join(".git");
    if entry.is_dir() {
        return Some(dot_git);
    }
    let checkout = checkout.canonicalize().ok()?;
    let target = checkout.join(value_in(&dot_git, "gitdir:")?).canonicalize().ok()?;
    let is_checkout = |path: &Path| target.join(path).canonicalize().is_ok_and(|path| path == checkout);

    let repository = if let Some(back) = value_in(&target.join("gitdir"), "") {
        // A linked worktree. Its `commondir` file is writable, so the layout is trusted instead.
        let worktrees = target.parent().filter(|parent| parent.ends_with("worktrees"))?;
        is_checkout(back.parent()?).then_some(worktrees.parent()?)?
    } else {
        // A submodule.
        let back = ["config", "config.worktree"].iter().find_map(|file| value_in(&target.join(file), "worktree ="))?;
        is_checkout(&back).then_some(target.as_path())?
    };
    (repository.join("HEAD").is_file() && repository.join("objects").is_dir()).then(|| repository.to_owned())
}

/// The folders of objects that a checkout borrows.
pub(super) fn borrowed_objects(checkout: &Path) -> Vec<PathBuf> {
    let listing = read_start(&checkout.join(".git/objects/info/alternates")).unwrap_or_default();
    let folders =
        listing.split(|byte| *byte == b'\n').flat_map(|line| Path::new(OsStr::from_bytes(line)).canonicalize());
    folders.filter(|folder| folder.ends_with("objects") && folder.with_file_name("HEAD").is_file()).collect()
}

pub(crate) fn read_start(file: &Path) -> Option<Vec<u8>> {
    // A named pipe in the file's place must not hold up the engine.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file).ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The rest of the first line that starts with `key`.
pub(crate) fn value_in(file: &Path, key: &str) -> Option<PathBuf> {
    let bytes = read_start(file)?;
    let value = bytes.split(|byte| *byte == b'\n').find_map(|line| line.trim_ascii().strip_prefix(key.as_bytes()))?;
    let value = value.trim_ascii();
    let unquoted = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value);
    Some(OsStr::from_bytes(unquoted).into())
}
