//! The system calls that touch files, and where each has its arguments.

use std::io;
use std::path::PathBuf;

use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_NOFOLLOW, c_long};

use self::Flags::{Fixed, In, PointedAt};
use self::Named::{At, Descriptor, Path};
use super::Operation;
use super::caller::Caller;

/// How a call names a file, by the positions of its arguments.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Path(usize),
    /// A folder's descriptor, followed by a path that starts there.
    At(usize),
    Descriptor,
}

#[derive(Clone, Copy)]
pub(super) enum Flags {
    Fixed(i32),
    In(usize),
    /// The first field of a structure.
    PointedAt(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open(Named, Flags),
    Create(Named),
    Remove(Named),
    Rename(Named, Named, Flags),
    Link(Named, Named, Flags),
    Truncate(Named),
    SetMode(Named, Flags),
    SetAttribute(Named, Flags),
}

// New calls have one number on every architecture, and libc does not list these for all of them.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// arm64 has it too, but libc leaves it out.
const RENAMEAT: c_long = if cfg!(target_arch = "aarch64") { 38 } else { 264 };

const FOLLOWS: Flags = Fixed(0);
const STOPS_AT_LINK: Flags = Fixed(AT_SYMLINK_NOFOLLOW);

pub(super) const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::Open(At(0), In(2))),
    (libc::SYS_openat2, Call::Open(At(0), PointedAt(2))),
    (libc::SYS_mkdirat, Call::Create(At(0))),
    (libc::SYS_mknodat, Call::Create(At(0))),
    (libc::SYS_symlinkat, Call::Create(At(1))),
    (libc::SYS_unlinkat, Call::Remove(At(0))),
    (RENAMEAT, Call::Rename(At(0), At(2), Fixed(0))),
    (libc::SYS_renameat2, Call::Rename(At(0), At(2), In(4))),
    (libc::SYS_linkat, Call::Link(At(0), At(2), In(4))),
    (libc::SYS_truncate, Call::Truncate(Path(0))),
    (libc::SYS_fchmod, Call::SetMode(Descriptor, FOLLOWS)),
    (libc::SYS_fchmodat, Call::SetMode(At(0), FOLLOWS)),
    (FCHMODAT2, Call::SetMode(At(0), In(3))),
    (libc::SYS_fchown, Call::SetAttribute(Descriptor, FOLLOWS)),
    (libc::SYS_fchownat, Call::SetAttribute(At(0), In(4))),
    (libc::SYS_setxattr, Call::SetAttribute(Path(0), FOLLOWS)),
    (libc::SYS_lsetxattr, Call::SetAttribute(Path(0), STOPS_AT_LINK)),
    (libc::SYS_fsetxattr, Call::SetAttribute(Descriptor, FOLLOWS)),
    (SETXATTRAT, Call::SetAttribute(At(0), In(2))),
    (libc::SYS_removexattr, Call::SetAttribute(Path(0), FOLLOWS)),
    (libc::SYS_lremovexattr, Call::SetAttribute(Path(0), STOPS_AT_LINK)),
    (libc::SYS_fremovexattr, Call::SetAttribute(Descriptor, FOLLOWS)),
    (REMOVEXATTRAT, Call::SetAttribute(At(0), In(2))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Call::Open(Path(0), In(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Call::Open(Path(0), Fixed(O_CREAT | libc::O_WRONLY | libc::O_TRUNC))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Call::Create(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Call::Create(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Call::Create(Path(1))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Call::Remove(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Call::Remove(Path(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Call::Rename(Path(0), Path(1), Fixed(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Call::Link(Path(0), Path(1), Fixed(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Call::SetMode(Path(0), FOLLOWS)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Call::SetAttribute(Path(0), FOLLOWS)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Call::SetAttribute(Path(0), STOPS_AT_LINK)),
];

/// `None` if the call names no file, has been recorded already, or is bound to fail, as when a folder in its path is missing.
pub(super) fn operation(notification: &libc::seccomp_notif, caller: &Caller) -> Option<Operation> {
    let (_, call) = CALLS.iter().find(|(number, _)| *number == c_long::from(notification.data.nr))?;
    // Archivers do this to every file that they unpack. Opening it was permitted, and it is recorded until it is closed.
    if matches!(call, Call::SetMode(Descriptor, _) | Call::SetAttribute(Descriptor, _))
        && caller.has_open_for_writing(notification.data.args[0] as i32)
    {
        return None;
    }
    match (Arguments { caller, values: notification.data.args }).operation(*call) {
        Ok(operation) => Some(operation),
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => Some(Operation::Unreadable),
        Err(_) => None,
    }
}

struct Arguments<'a> {
    caller: &'a Caller,
    values: [u64; 6],
}

impl Arguments<'_> {
    fn operation(&self, call: Call) -> io::Result<Operation> {
        Ok(match call {
            Call::Open(file, flags) => {
                let flags = self.flags(flags)?;
                let follows = flags & O_NOFOLLOW == 0 && flags & (O_CREAT | O_EXCL) != O_CREAT | O_EXCL;
                Operation::Open { path: self.path(file, follows)?, flags }
            }
            Call::Create(file) => Operation::Create(self.path(file, false)?),
            Call::Remove(file) => Operation::Remove(self.path(file, false)?),
            Call::Rename(from, to, flags) => Operation::Rename {
                from: self.path(from, false)?,
                to: self.path(to, false)?,
                is_exchange: self.flags(flags)?.cast_unsigned() & libc::RENAME_EXCHANGE != 0,
            },
            Call::Link(from, to, flags) => {
                let from = self.path(from, self.flags(flags)? & AT_SYMLINK_FOLLOW != 0)?;
                Operation::Link { from, to: self.path(to, false)? }
            }
            Call::Truncate(file) => Operation::Truncate(self.path(file, true)?),
            Call::SetMode(file, flags) | Call::SetAttribute(file, flags) => {
                Operation::SetAttribute(self.path(file, self.flags(flags)? & AT_SYMLINK_NOFOLLOW == 0)?)
            }
        })
    }

    fn flags(&self, flags: Flags) -> io::Result<i32> {
        Ok(match flags {
            Fixed(flags) => flags,
            In(index) => self.values[index] as i32,
            PointedAt(index) => self.caller.number_at(self.values[index])? as i32,
        })
    }

    fn path(&self, file: Named, follows: bool) -> io::Result<PathBuf> {
        let text = |index: usize| self.caller.text_at(self.values[index]);
        match file {
            Path(index) => self.caller.resolve(AT_FDCWD, &text(index)?, follows),
            At(index) => self.caller.resolve(self.values[index] as i32, &text(index + 1)?, follows),
            Descriptor => self.caller.resolve(self.values[0] as i32, "".as_ref(), follows),
        }
    }
}
