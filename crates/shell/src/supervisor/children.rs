//! Follows what a script starts with `&`.
//!
//! Only the shell knows how its children ended, since it collects those that end before it does. So it is given further
//! lines: it writes the script's exit code to a pipe, stays to wait for its children, and exits as the first to fail did.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd, ioctl_fionbio};

use crate::End;

/// Above the descriptors that scripts choose by number.
const LOWEST_DESCRIPTOR: RawFd = 60;
/// A trap on exit may be what ends the children, so it is not put off.
const BEFORE_WAITING: &str = r#"{ _code=$?; set +eux; } 2>/dev/null
[ -n "$!" ] && [ -z "$(trap -p EXIT)" ] || exit $_code"#;
/// `wait -n` gives 127 once no child is left. The bash of macOS lacks it, and so waits only for the last child.
const WAIT: &str = r"((BASH_VERSINFO > 4)) && for _ in $(jobs -p); do wait -n; _code=$?; ((_code % 127)) && exit $_code; done
wait $!";

/// Where the shell writes the script's exit code.
pub(super) struct ExitPipe(File);

impl ExitPipe {
    /// Also returns the other end, which the next process that is spawned inherits.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&reader, true)?;
        let inherited = fcntl_dupfd_cloexec(&writer, LOWEST_DESCRIPTOR)?;
        fcntl_setfd(&inherited, FdFlags::empty())?;
        Ok((Self(OwnedFd::from(reader).into()), inherited))
    }

    pub(super) fn source(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Fails if nothing has come yet. `None` if no code will come.
    pub(super) fn read(&mut self) -> io::Result<Option<End>> {
        let mut bytes = [0; 8];
        let length = self.0.read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[..length]).trim().parse().ok().map(End::Exited))
    }
}

/// `script`, made to wait for its children. Without a pipe, only the shell's own end is known.
pub(super) fn waiting_for_children(script: &str, exit_pipe: Option<&OwnedFd>) -> String {
    // Bash forgets a child that is disowned, and without a terminal it would not hang up on it anyway.
    let before = if script.contains("disown") { "disown() { :; }; " } else { "" };
    let tell = exit_pipe.map_or("((_code == 0))".into(), |pipe| format!("echo $_code >&{}", pipe.as_raw_fd()));
    format!("{before}{script}\n{BEFORE_WAITING}\n{tell} || exit $_code\n{WAIT}")
}
