//! Handles the signals that ask the process to stop, and SIGXFSZ, which must not stop it.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Makes a write past `ulimit -f` fail like any other. Had the signal been ignored instead, commands would inherit that.
pub(crate) fn survive_large_files() -> io::Result<()> {
    // The handler stays when its listener goes.
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Ctrl-C: a person no longer wants the work.
    Cancel,
    /// SIGTERM or SIGHUP: the process has to go, as when CI or `docker stop` interrupts it, but the work is still wanted.
    Terminate,
}

pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`.
    hangup: Option<Signal>,
}

impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        let hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    pub(crate) async fn next(&mut self) -> Stop {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Stop::Cancel,
            _ = self.terminate.recv() => Stop::Terminate,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Stop::Terminate,
        }
    }

    /// For a command to which every signal means the same.
    pub(crate) async fn any(&mut self) {
        self.next().await;
    }
}

#[expect(unsafe_code, reason = "neither std nor rustix can read how a signal is handled")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
