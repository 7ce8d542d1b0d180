//! A long-lived child, such as a server, that cannot outlive this process.
//!
//! Its process group is led by a guardian: a shell that waits on a pipe from us. The kernel closes that pipe however we
//! die, and the guardian then ends the group. It is there before the child is, and keeps the group's id from being reused.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::{StderrTail, descriptors};

/// How long the child has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);
const GUARDIAN: &str = r#"trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep "$1"; kill -s KILL 0"#;

/// Dropping it kills the whole group at once. A descendant that leaves the group is the child's to end.
pub struct Guarded {
    pub child: Child,
    guardian: Child,
}

impl Guarded {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let guardian = Command::new("/bin/sh")
            .args(["-c", GUARDIAN, "sprag-guardian", &GRACE.as_secs().to_string()])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let group = group_of(&guardian).ok_or_else(|| io::Error::other("its guardian has no process id"))?;
        descriptors::restore_limit(command.as_std_mut());
        Ok(Self { child: command.process_group(group.as_raw_nonzero().get()).spawn()?, guardian })
    }

    /// For a server that talks on stdin and stdout.
    pub fn spawn_piped(command: &mut Command) -> io::Result<(Self, ChildStdin, ChildStdout, StderrTail)> {
        let mut guarded = Self::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let Child { stdin, stdout, stderr, .. } = &mut guarded.child;
        let ((stdin, stdout), stderr) = stdin.take().zip(stdout.take()).zip(stderr.take()).expect("all are piped");
        Ok((guarded, stdin, stdout, StderrTail::on(stderr)))
    }

    /// Asks the group to end, and kills what is left of it when the child has gone or has had its time.
    pub async fn end(mut self) {
        self.signal(Signal::TERM);
        let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        self.signal(Signal::KILL);
        let _ = self.child.kill().await;
        let _ = self.guardian.kill().await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = group_of(&self.guardian) {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// `None` once the guardian has been reaped, when its id could be another's.
fn group_of(guardian: &Child) -> Option<Pid> {
    Pid::from_raw(guardian.id()?.try_into().ok()?)
}
