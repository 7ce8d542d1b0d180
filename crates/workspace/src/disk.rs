//! Reads and writes single paths without ever following a symlink.
//!
//! A path is opened one folder at a time, so what was checked is what is used, whatever is swapped in meanwhile.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use sprag_core::{ContentId, Version};

/// The largest file that is edited, merged or shown in a diff.
pub const MAX_FILE_BYTES: u64 = 16 << 20;
/// The largest file that is kept for undo.
pub(crate) const MAX_KEPT_BYTES: u64 = 4 << 30;

const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const LIST: OFlags = NO_FOLLOW.union(OFlags::DIRECTORY);
/// Passing through a folder should not need the right to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = LIST.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = LIST;

const TEMP_PREFIX: &str = ".sprag-";
const TEMP_SUFFIX: &str = ".tmp";

pub(crate) enum Opened {
    Absent,
    /// Absent because this ancestor is a file or a symlink.
    Behind(PathBuf),
    Folder,
    File(File),
    Symlink(Vec<u8>),
    Special,
}

/// What is at a path, with its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    Absent,
    File { bytes: Vec<u8>, mode: u32 },
    Symlink { target: String },
}

impl Body {
    pub(crate) fn version(&self) -> Version {
        match self {
            Self::Absent => Version::Absent,
            Self::File { bytes, mode } => Version::File { content: ContentId::of(bytes), mode: *mode },
            Self::Symlink { target } => Version::Symlink { target: target.clone() },
        }
    }
}

impl Opened {
    /// As `read`, for a file of any size that can be kept. `identify` hashes the file, and may keep it too.
    pub(crate) fn version(self, identify: impl FnOnce(&File) -> io::Result<ContentId>) -> io::Result<Option<Version>> {
        let Self::File(file) = self else { return Ok(self.read()?.as_ref().map(Body::version)) };
        let metadata = file.metadata()?;
        let mode = metadata.permissions().mode() & 0o7777;
        (metadata.len() <= MAX_KEPT_BYTES).then(|| Ok(Version::File { content: identify(&file)?, mode })).transpose()
    }

    /// `None` for what cannot be kept. Folders are not versioned, so one counts as absent.
    pub(crate) fn read(self) -> io::Result<Option<Body>> {
        Ok(match self {
            Self::Absent | Self::Behind(_) | Self::Folder => Some(Body::Absent),
            Self::Symlink(target) => String::from_utf8(target).ok().map(|target| Body::Symlink { target }),
            Self::Special => None,
            Self::File(file) => {
                let metadata = file.metadata()?;
                if metadata.len() > MAX_FILE_BYTES {
                    return Ok(None);
                }
                let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
                let length = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
                let mode = metadata.permissions().mode() & 0o7777;
                (length as u64 <= MAX_FILE_BYTES).then_some(Body::File { bytes, mode })
            }
        })
    }
}

/// `None` if what is there cannot be read or kept.
pub(crate) fn read(path: &Path) -> Option<Body> {
    open(path).and_then(Opened::read).ok().flatten()
}

pub(crate) fn open(path: &Path) -> io::Result<Opened> {
    let Ok((folder, name)) = split(path) else { return Ok(Opened::Folder) };
    let opened = descend(folder, false).and_then(|folder| {
        let folder = match folder {
            Ok(folder) => folder,
            Err(obstacle) => return Ok(Opened::Behind(obstacle)),
        };
        // Merely opening a device can have effects, so look first.
        Ok(match FileType::from_raw_mode(sys::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
            FileType::Directory => Opened::Folder,
            FileType::Symlink => Opened::Symlink(sys::readlinkat(&folder, name, Vec::new())?.into_bytes()),
            FileType::RegularFile => {
                let flags = NO_FOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
                let file = File::from(sys::openat(&folder, name, flags, Mode::empty())?);
                if file.metadata()?.is_file() { Opened::File(file) } else { Opened::Special }
            }
            _ => Opened::Special,
        })
    });
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Opened::Absent),
        opened => opened,
    }
}

/// Opens a folder so that it can be listed or synced.
pub(crate) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    open_subfolder(&reach(path, false)?, OsStr::new("."))
}

pub(crate) fn open_subfolder(folder: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    Ok(sys::openat(folder, name, LIST, Mode::empty())?)
}

/// What to put at a path.
pub(crate) enum Replacement<'a> {
    Nothing,
    File { contents: File, mode: u32 },
    Symlink { target: &'a str },
}

/// Replaces what is at `path` in one step, creating the folders above it. The caller syncs its folder.
pub(crate) fn put(path: &Path, source: Replacement) -> io::Result<()> {
    let (folder, name) = split(path)?;
    let folder = reach(folder, !matches!(source, Replacement::Nothing))?;
    let temp = temp_name(name);
    let staged = match source {
        Replacement::Nothing => return Ok(sys::unlinkat(&folder, name, AtFlags::empty())?),
        Replacement::File { contents, mode } => stage_file(&folder, &temp, name, contents, mode),
        Replacement::Symlink { target } => sys::symlinkat(target, &folder, &temp).map_err(Into::into),
    };
    staged
        .and_then(|()| Ok(sys::renameat(&folder, &temp, &folder, name)?))
        .inspect_err(|_| _ = sys::unlinkat(&folder, &temp, AtFlags::empty()))
}

fn stage_file(folder: &OwnedFd, temp: &str, name: &OsStr, mut contents: File, mode: u32) -> io::Result<()> {
    let flags = NO_FOLLOW | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut file = File::from(sys::openat(folder, temp, flags, Mode::RUSR | Mode::WUSR)?);
    io::copy(&mut contents, &mut file)?;
    if let Ok(old) = sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        // Root in a container must not take over the user's files. Anyone else may well be refused.
        _ = fchown(&file, Some(old.st_uid), Some(old.st_gid));
    }
    file.set_permissions(Permissions::from_mode(mode))?;
    Ok(sys::fsync(&file)?)
}

/// Removes what a crash in the middle of [`put`] left behind.
pub(crate) fn remove_temp(path: &Path) {
    if let Ok((folder, name)) = split(path) {
        _ = put(&folder.join(temp_name(name)), Replacement::Nothing);
    }
}

/// The same for every attempt, so that a later one finds it.
fn temp_name(name: &OsStr) -> String {
    format!("{TEMP_PREFIX}{}{TEMP_SUFFIX}", &blake3::hash(name.as_bytes()).to_hex()[..16])
}

pub(crate) fn is_temp(name: &str) -> bool {
    name.starts_with(TEMP_PREFIX) && name.ends_with(TEMP_SUFFIX)
}

/// Makes the folder if it is missing, and gives it this mode.
pub(crate) fn put_folder(path: &Path, mode: u32) -> io::Result<()> {
    // This fails if it is a link. The mode is set by path, since its present mode may not allow opening it.
    reach(path, true)?;
    std::fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Fails unless the folder is empty.
pub(crate) fn remove_folder(path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    Ok(sys::unlinkat(reach(folder, false)?, name, AtFlags::REMOVEDIR)?)
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| Errno::ISDIR.into())
}

fn reach(folder: &Path, create: bool) -> io::Result<OwnedFd> {
    descend(folder, create)?.map_err(|_| Errno::NOTDIR.into())
}

/// The inner error is the first part of the absolute path `folder` that is a file or a symlink.
fn descend(folder: &Path, create: bool) -> io::Result<Result<OwnedFd, PathBuf>> {
    let mut at = sys::open("/", PASS, Mode::empty())?;
    for (depth, component) in folder.components().enumerate().skip(1) {
        let Component::Normal(name) = component else { return Err(Errno::INVAL.into()) };
        let mut next = sys::openat(&at, name, PASS, Mode::empty());
        if create && matches!(next, Err(Errno::NOENT)) {
            match sys::mkdirat(&at, name, Mode::RWXU | Mode::RWXG | Mode::RWXO) {
                Ok(()) | Err(Errno::EXIST) => _ = open_subfolder(&at, OsStr::new(".")).map(sys::fsync),
                Err(error) => return Err(error.into()),
            }
            next = sys::openat(&at, name, PASS, Mode::empty());
        }
        at = match next {
            Err(Errno::NOTDIR | Errno::LOOP) => return Ok(Err(folder.iter().take(depth + 1).collect())),
            next => next?,
        };
    }
    Ok(Ok(at))
}
