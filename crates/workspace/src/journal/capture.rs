//! Looks at what is at a path, and keeps its contents.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use sprag_core::Version;

use super::record::State;
use crate::contents::{self, Contents};
use crate::disk::MAX_KEPT_BYTES;

/// The most that one command's journal copies. Past it, changes are noticed but not kept.
const MAX_COPIED_BYTES: u64 = 4 << 30;
/// For a smaller file, a copy costs no more than a link.
const MIN_LINKED_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    /// Only the hash is needed.
    Nothing,
    Copy,
    /// The file is about to be removed or replaced, so it can be kept by giving it another name.
    Link,
}

pub(super) struct Capturer {
    pub(super) contents: Contents,
    bytes_left: u64,
}

impl Capturer {
    pub(super) fn new(contents: Contents) -> Self {
        Self { contents, bytes_left: MAX_COPIED_BYTES }
    }

    /// `found` is the path's metadata, without following a link.
    pub(super) fn state(&mut self, path: &Path, found: Option<&Metadata>, file: Option<File>, keep: Keep) -> State {
        State::Other(match found {
            Some(found) if found.is_dir() => return State::Folder(found.mode() & 0o7777),
            Some(found) if found.is_file() => self.version(path, found, file, keep).unwrap_or(Version::Unkept),
            Some(found) if found.is_symlink() => {
                let target = path.read_link().ok().and_then(|target| target.into_os_string().into_string().ok());
                target.map_or(Version::Unkept, |target| Version::Symlink { target })
            }
            // Sockets, pipes and devices have no contents to lose.
            _ => Version::Absent,
        })
    }

    fn version(&mut self, path: &Path, found: &Metadata, file: Option<File>, keep: Keep) -> io::Result<Version> {
        let size = Some(found.len()).filter(|size| *size <= MAX_KEPT_BYTES).ok_or(io::ErrorKind::FileTooLarge)?;
        let file = file.map_or_else(|| open(path), Ok)?;
        let can_link = keep == Keep::Link && size >= MIN_LINKED_BYTES && found.nlink() == 1;
        let linked = (can_link && is_open_for_writing(&file) == Some(false)).then(|| self.contents.link(path, &file));
        let content = match (keep, linked) {
            (Keep::Nothing, _) => contents::hash(&file)?,
            (_, Some(Ok(content))) => content,
            _ => {
                self.bytes_left = self.bytes_left.checked_sub(size).ok_or(io::ErrorKind::QuotaExceeded)?;
                self.contents.keep_file(&file)?
            }
        };
        Ok(Version::File { content, mode: found.mode() & 0o7777 })
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    // Something else may have taken the file's place since it was looked at.
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Whether any process has the file open for writing. `None` if that cannot be told, as on a network file system.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix does not wrap leases")]
pub(super) fn is_open_for_writing(file: &File) -> Option<bool> {
    const F_SETSIG: i32 = 10;
    // SAFETY: these commands take a number, and touch no memory.
    let control =
        |command, argument: i32| unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, argument) };
    // A writer that comes during the lease has its holder signalled. Unlike the usual signal, this one is ignored.
    control(F_SETSIG, libc::SIGURG);
    // The kernel grants a lease for reading only on a file that nobody can write to.
    if control(libc::F_SETLEASE, libc::F_RDLCK) != 0 {
        return (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true);
    }
    control(libc::F_SETLEASE, libc::F_UNLCK);
    Some(false)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_open_for_writing(_: &File) -> Option<bool> {
    None
}
