//! Handles the signals that ask the process to stop, and SIGXFSZ, which must not stop it.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Makes a write past `ulimit -f` fail like any other. Had the signal been ignored instead, commands would inherit that.
pub(crate) fn survive_large_files() -> io::Result<()> {
    // The handler stays when its listener goes.
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop)
}

pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
