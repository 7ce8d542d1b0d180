//! The parent that a session's supervisors share, so that their commands are in one scope.
//!
//! A supervisor whose command has left processes behind stays with them. The parent then forks the next one, whose
//! commands can signal those processes and connect to their sockets.

use std::io::{self, PipeWriter, Read, Write};

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::Scope;
use crate::sandbox::system;

/// A supervisor's link to the parent.
pub(super) struct Parent {
    pipe: PipeWriter,
    /// Whether earlier supervisors have stayed with processes.
    pub(super) has_others: bool,
}

impl Parent {
    /// Has the parent fork another supervisor, which takes the next request.
    pub(super) fn hand_over(mut self) -> io::Result<()> {
        self.pipe.write_all(&[0])
    }
}

/// Enters the scope, and returns in each supervisor. The parent itself exits when one ends without handing over.
#[expect(unsafe_code, reason = "std cannot fork without running another program")]
pub(super) fn fork_supervisors(scope: &Scope) -> io::Result<Parent> {
    system::enter(scope)?;
    // SAFETY: this installs no handler. Supervisors that end are reaped by the kernel, and each sets its own handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let mut has_others = false;
    loop {
        let (mut handed_over, pipe) = io::pipe()?;
        // SAFETY: this process has one thread, so the child inherits no lock that is held.
        let child = match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Ok(Parent { pipe, has_others }),
            child => Pid::from_raw(child),
        };
        drop(pipe);
        if handed_over.read_exact(&mut [0]).is_err() {
            // Left as an orphan, it would stay a zombie in a container that has no init.
            let _ = waitpid(child, WaitOptions::empty());
            std::process::exit(0);
        }
        has_others = true;
    }
}
