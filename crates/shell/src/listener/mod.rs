//! Intercepts a command's system calls on files before they happen, through seccomp's user notification.
//!
//! A path can change between the moment it is read and the moment the kernel uses it. So what is decided here is
//! bookkeeping and a guard against mistakes. Landlock is the boundary.

#[cfg(target_os = "linux")]
mod caller;
#[cfg(target_os = "linux")]
mod decode;
#[cfg(target_os = "linux")]
mod filter;
#[cfg_attr(target_os = "linux", path = "seccomp.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

pub use self::system::is_available;
pub(crate) use self::system::{Installer, Listener, availability, channel, intercepts};

/// What a process is about to do. Paths are absolute, with every link resolved that the call would follow.
#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a listener"))]
pub(crate) enum Operation {
    Open {
        path: PathBuf,
        flags: i32,
    },
    /// Of a folder, a symbolic link or a special file.
    Create(PathBuf),
    Remove(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        is_exchange: bool,
    },
    Link {
        from: PathBuf,
        to: PathBuf,
    },
    Truncate(PathBuf),
    /// The mode, the owner or an extended attribute.
    SetAttribute(PathBuf),
    /// The process's memory cannot be read, so it may be about to do any of these.
    Unreadable,
}

impl Operation {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let paths = match self {
            Self::Open { path, .. }
            | Self::Create(path)
            | Self::Remove(path)
            | Self::Truncate(path)
            | Self::SetAttribute(path) => [Some(path), None],
            Self::Rename { from, to, .. } | Self::Link { from, to } => [Some(from), Some(to)],
            Self::Unreadable => [None, None],
        };
        paths.into_iter().flatten().map(PathBuf::as_path)
    }

    pub(crate) fn writes(&self) -> bool {
        !matches!(self, Self::Open { flags, .. } if flags & WRITING == 0)
    }
}

/// The flags with which opening a file can change it.
const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// Which calls are intercepted, since each costs some microseconds. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Level {
    /// Those that change what undo restores.
    Writes,
    /// Changes of owners and extended attributes.
    Attributes,
    /// Opening a file with no flag at all. Compilers, loaders and most languages' libraries set one.
    PlainReads,
    AllReads,
}

pub(crate) enum Reply {
    Continue,
    /// The call fails with `EACCES`, as it would under Landlock.
    Refuse,
    /// The supervisor has made the call itself.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a listener"))]
    Done(std::io::Result<()>),
    /// The call returns this file, without the kernel opening one.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a listener"))]
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
}
