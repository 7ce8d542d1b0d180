//! Sprag's confined file access, edits, change tracking and undo.
//!
//! Every write is a list of [`Change`](sprag_core::Change)s. Planning one touches nothing in the workspace and keeps
//! the contents on both sides; [`Workspace::apply`] then carries it out, in this process or a later one. Everything
//! here blocks.

mod apply;
mod contents;
mod copies;
mod diff;
mod disk;
mod edit;
mod encoding;
mod journal;
mod later_change;
mod locate;
mod lock;
mod merge;
mod repository;
mod reverted;
mod rules;
mod stamp;
mod track;
mod undo;
mod within;

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use apply::ApplyError;
pub use copies::Copies;
pub use disk::MAX_FILE_BYTES;
pub use edit::{EditError, Mismatch, Patch, PatchedFile, Plan, SeenFiles};
pub use encoding::looks_binary;
pub use journal::{
    Access, Effects, Entry, FolderChange, Journal, JournalTarget, MAX_LISTED_CHANGES, Processes, ThreadId, is_journal,
};
pub use locate::{FileError, Located};
pub use track::TrackError;
pub use undo::{Reversal, Unattributed, UndoError, abridged};
pub use within::{has_git_part, is_within};

use contents::Contents;
use track::Tracking;

const CONTENTS: &str = "contents";
const MANIFESTS: &str = "manifests";

/// A folder that an agent works in. Sessions share one. Dropping it clears its tracking files away.
#[derive(Debug)]
pub struct Workspace {
    root: PathBuf,
    data_dir: PathBuf,
    /// What `~` stands for.
    home: Option<PathBuf>,
    contents: Contents,
    tracking: Tracking,
    umask: OnceLock<u32>,
}

impl Workspace {
    /// Opens `root` without reading it. `data_dir` is created if need be, and may be shared by any number of
    /// workspaces and processes.
    pub fn open(root: &Path, data_dir: &Path) -> Result<Self, FileError> {
        let failed = |path: &Path, source| FileError::new(path.display().to_string(), source);
        // The trailing dot makes this fail for anything but a folder.
        let root = root.join(".").metadata().and_then(|_| root.canonicalize()).map_err(|error| failed(root, error))?;
        let data_dir = create_private_folder(data_dir)
            .and_then(|()| data_dir.canonicalize())
            .map_err(|error| failed(data_dir, error))?;
        let contents = Contents::new(data_dir.join(CONTENTS));
        let tracking = Tracking::new(&root, &data_dir.join(MANIFESTS));
        Ok(Self { root, data_dir, home: None, contents, tracking, umask: OnceLock::new() })
    }

    /// For contents that a change names, and that were kept on another machine.
    pub fn keep_copy(&self, bytes: &[u8]) -> std::io::Result<()> {
        self.contents.keep(bytes).map(drop)
    }

    /// Lets a path start with `~`.
    pub fn with_home(mut self, home: Option<&Path>) -> Self {
        self.home = home.filter(|home| home.is_absolute()).map(Into::into);
        self
    }

    /// The workspace's folder: absolute, with no symlink in it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn manifests(&self) -> PathBuf {
        self.data_dir.join(MANIFESTS)
    }
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens one of our own files, making its folder first if that is new or someone has cleared it away.
fn open_private(path: &Path, options: &mut std::fs::OpenOptions) -> io::Result<std::fs::File> {
    let options = std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    match (options.open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folder(folder)?;
            options.open(path)
        }
        (opened, _) => opened,
    }
}
