//! A task's files in PostgreSQL: the latest state of each path that it has changed since its checkout was reset, and the
//! artifacts and copies that undo needs.
//!
//! The write journal names what a call has changed, so a checkpoint reads only those files, and runs no git. The bytes
//! are kept as they are, which a commit would not do for ignored files, permissions or line endings.

mod candidates;
mod mirror;
mod read;
mod restore;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use sprag_core::ContentId;

pub(crate) use self::mirror::Mirror;
pub(crate) use self::restore::{artifact, restore_checkout, restore_records};

/// How the names of the checkout's files start. Any other name is a path in the task's folder.
const CHECKOUT: &str = "checkout";
const ARTIFACTS: &str = "artifacts";
const COPIES: &str = "contents";
/// How many bytes of contents go with one statement.
const BATCH_BYTES: usize = 8 << 20;

/// What goes to PostgreSQL together with a result.
#[derive(Default)]
pub(crate) struct Checkpoint {
    /// Names the checkout's last reset, if it has a checkout.
    pub(crate) key: Option<String>,
    pub(crate) files: Vec<(Name, State)>,
    /// The contents that PostgreSQL does not have yet.
    pub(crate) blobs: Vec<(ContentId, Vec<u8>)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Vec<u8>);

#[derive(Clone, PartialEq)]
pub(crate) struct State {
    /// As `stat` has it, or one of the constants.
    pub(crate) mode: i32,
    /// Of a file's contents or a link's target.
    pub(crate) hash: Option<ContentId>,
}

impl State {
    const ABSENT: i32 = 0;
    /// It holds a secret, or is too large.
    const LEFT_OUT: i32 = -1;
    /// The same, for a file that is no part of the task's result.
    const IGNORED: i32 = -2;
    const TYPE: i32 = 0o170_000;
    const FOLDER: i32 = 0o040_000;
    const LINK: i32 = 0o120_000;

    fn of_mode(mode: i32) -> Self {
        Self { mode, hash: None }
    }
}

impl Name {
    fn new(area: &str, path: &Path) -> Self {
        Self(Path::new(area).join(path).components().collect::<std::path::PathBuf>().as_os_str().as_bytes().into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn path(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }

    /// `None` if it is in another area, or would lead out of this one.
    fn within(&self, area: &str) -> Option<&Path> {
        let is_plain = |path: &&Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        self.path().strip_prefix(area).ok().filter(is_plain).filter(|path| *path != Path::new(""))
    }

    fn is_in_git_folder(&self) -> bool {
        self.within(CHECKOUT).is_some_and(|path| path.starts_with(".git"))
    }
}
