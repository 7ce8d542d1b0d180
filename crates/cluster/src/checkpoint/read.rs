//! Reads the files of a checkpoint. Everything here blocks.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use sprag_core::{ContentId, Mask};

use super::State;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Enough for git's index of 40,000 files, and too little for most things that a build leaves.
const MAX_IGNORED_FILE_BYTES: u64 = 4 << 20;

/// Changes whenever the file does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp([i64; 4]);

impl Stamp {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let stamp = |it: Metadata| Self([it.ino() as i64, it.len() as i64, it.ctime(), it.ctime_nsec()]);
        path.symlink_metadata().ok().map(stamp)
    }
}

/// The state of `path` in `top`, with its contents. No link is followed, since a command may have planted it.
pub(super) fn read(top: &Path, path: &Path, is_ignored: bool, mask: &Mask) -> (State, Vec<u8>) {
    let bare = |mode| (State::of_mode(mode), Vec::new());
    let left_out = if is_ignored { State::IGNORED } else { State::LEFT_OUT };
    let is_folder = |folder: &Path| top.join(folder).symlink_metadata().is_ok_and(|it| it.is_dir());
    let file = top.join(path);
    let found = match file.symlink_metadata() {
        Ok(found) if path.ancestors().skip(1).all(is_folder) => found,
        Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return bare(left_out);
        }
        _ => return bare(State::ABSENT),
    };
    let limit = if is_ignored { MAX_IGNORED_FILE_BYTES } else { MAX_FILE_BYTES };
    let content = match () {
        () if found.is_dir() => return bare(found.mode() as i32),
        () if found.is_symlink() => fs::read_link(&file).map(|target| target.into_os_string().into_vec()),
        () if !found.is_file() => return bare(State::ABSENT),
        () if found.len() > limit => return bare(left_out),
        () => read_file(&file, limit),
    };
    match content {
        Ok(content) if content.len() as u64 <= limit && !may_hold_secret(&content, mask) => {
            (State { mode: found.mode() as i32, hash: Some(ContentId::of(&content)) }, content)
        }
        _ => bare(left_out),
    }
}

fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (flags, mut content) = ((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32, Vec::new());
    File::options().read(true).custom_flags(flags).open(path)?.take(limit + 1).read_to_end(&mut content)?;
    Ok(content)
}

/// Git's objects are compressed. A loose one is looked into, and a pack cannot be.
fn may_hold_secret(content: &[u8], mask: &Mask) -> bool {
    let inflated = || {
        let mut plain = Vec::new();
        let _ = flate2::read::ZlibDecoder::new(content).take(MAX_FILE_BYTES).read_to_end(&mut plain);
        plain
    };
    !mask.is_complete()
        || mask.finds_in(content)
        || content.starts_with(b"PACK\0\0\0")
        || (content.starts_with(b"x") && mask.finds_in(&inflated()))
}

/// The files beneath `folder` in `top`, by their paths from `top`.
pub(super) fn files_in(top: &Path, folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_real = top.join(folder).symlink_metadata().is_ok_and(|it| it.is_dir());
    let (mut files, mut pending) = (Vec::new(), Vec::from_iter(is_real.then(|| folder.to_owned())));
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(top.join(&folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            if is_wanted(&path) {
                if entry.file_type().is_ok_and(|it| it.is_dir()) { &mut pending } else { &mut files }.push(path);
            }
        }
    }
    files
}
