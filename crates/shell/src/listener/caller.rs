//! Looks into the process that made a call: at its memory, and at where its paths lead.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use rustix::fs::{Mode, OFlags, fcntl_getfl, open, openat, readlinkat};
use rustix::io::Errno;
use rustix::path::DecInt;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;
/// The smallest that there are. A read that stays within one page either fails or is whole.
const PAGE_BYTES: usize = 4096;
/// Enough for most paths, and far cheaper to copy than a page.
const FIRST_READ_BYTES: usize = 256;
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// Names that mean something else to each process, and what they are beneath its folder in `/proc`.
const OWN_NAMES: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

/// Kept open, since finding it takes as long as reading a link in it. Once a supervisor listens, it forks only to exec.
static OWN_FILES: LazyLock<Result<OwnedFd, Errno>> =
    LazyLock::new(|| open("/proc/self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));

/// `PIDFD_THREAD`, since Linux 6.9. Before that, only a process's first thread has a pidfd.
const ANY_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL.cast_unsigned());

pub(super) struct Caller {
    pub(super) thread: u32,
    /// Reaches the caller's open files several times quicker than `/proc` does.
    pidfd: OnceCell<Option<OwnedFd>>,
}

impl Caller {
    pub(super) fn new(thread: u32) -> Self {
        Self { thread, pidfd: OnceCell::new() }
    }

    /// False also if that cannot be told.
    pub(super) fn has_open_for_writing(&self, descriptor: i32) -> bool {
        let flags = self.copy_of(descriptor).and_then(|file| fcntl_getfl(file).ok());
        flags.is_some_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))
    }

    fn copy_of(&self, descriptor: i32) -> Option<OwnedFd> {
        let pid = Pid::from_raw(self.thread.cast_signed())?;
        let open = || pidfd_open(pid, PidfdFlags::empty()).or_else(|_| pidfd_open(pid, ANY_THREAD)).ok();
        pidfd_getfd(self.pidfd.get_or_init(open).as_ref()?, descriptor, PidfdGetfdFlags::empty()).ok()
    }

    pub(super) fn number_at(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(address as usize, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    pub(super) fn text_at(&self, address: u64) -> io::Result<PathBuf> {
        let mut text = Vec::new();
        while text.len() < MAX_PATH_BYTES {
            let (start, at) = (text.len(), (address as usize).wrapping_add(text.len()));
            let wanted = if start == 0 { FIRST_READ_BYTES } else { PAGE_BYTES };
            text.resize(start + wanted.min(PAGE_BYTES - at % PAGE_BYTES), 0);
            self.read(at, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|byte| *byte == 0) {
                text.truncate(start + end);
                return Ok(OsString::from_vec(text).into());
            }
        }
        Err(Errno::NAMETOOLONG.into())
    }

    #[expect(unsafe_code, reason = "rustix does not wrap `process_vm_readv`")]
    fn read(&self, address: usize, buffer: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), iov_len: buffer.len() };
        // SAFETY: the kernel writes only to `buffer`, and checks the other address itself.
        match unsafe { libc::process_vm_readv(self.thread.cast_signed(), &ours, 1, &theirs, 1, 0) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// The real path of `path`, which starts at the caller's descriptor `folder`. Only its last part may be missing.
    pub(super) fn resolve(&self, folder: i32, path: &Path, follows: bool) -> io::Result<PathBuf> {
        if !follows
            && folder != libc::AT_FDCWD
            && let Some((parent, name)) = path.parent().zip(path.file_name()).filter(|_| path.is_relative())
            && let Some(folder) = self.copy_of(folder)
        {
            let parent = openat(folder, Path::new(".").join(parent), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            return Ok(path_of(&parent)?.join(name));
        }
        let start = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        if path.as_os_str().is_empty() {
            return absolute(fs::read_link(self.entry(start))?);
        }
        let mut path = self.as_ours(&self.entry(start), path);
        for _ in 0..MAX_LINKS {
            let Some((parent, name)) = path.parent().zip(path.file_name()) else {
                return real_path(&path);
            };
            match follows.then(|| fs::read_link(&path)) {
                // The link of a descriptor spells its file's real path, or else something like `pipe:[7]`.
                Some(Ok(target))
                    if parent.starts_with("/proc") && parent.ends_with("fd") && parent.iter().count() == 4 =>
                {
                    return absolute(target);
                }
                Some(Ok(target)) => path = self.as_ours(parent, &target),
                _ => return Ok(real_path(parent)?.join(name)),
            }
        }
        Err(Errno::LOOP.into())
    }

    /// Spells the caller's path so that it leads to the same place from this process.
    fn as_ours(&self, start: &Path, path: &Path) -> PathBuf {
        if path.is_relative() {
            return start.join(path);
        }
        let own =
            OWN_NAMES.iter().find_map(|(name, entry)| Some(self.entry(entry).join(path.strip_prefix(name).ok()?)));
        // With nothing after the name, joining leaves a slash at the end, behind which a link cannot be read.
        own.map_or_else(|| path.into(), |own| own.components().collect())
    }

    fn entry(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }
}

fn real_path(path: &Path) -> io::Result<PathBuf> {
    path_of(&open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn path_of(file: &OwnedFd) -> io::Result<PathBuf> {
    let own_files = OWN_FILES.as_ref().map_err(|error| *error)?;
    let path = readlinkat(own_files, DecInt::from_fd(file), Vec::new())?;
    absolute(OsString::from_vec(path.into_bytes()).into())
}

fn absolute(path: PathBuf) -> io::Result<PathBuf> {
    if path.is_absolute() { Ok(path) } else { Err(Errno::NOENT.into()) }
}
