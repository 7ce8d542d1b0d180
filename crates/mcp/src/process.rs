//! The process of a local server.

use std::time::Duration;

use sprag_process::{Guarded, StderrTail};
use tokio::process::{ChildStdin, ChildStdout, Command};

/// How long a server whose stdin was closed has to exit by itself.
const EXIT_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Process {
    guarded: Guarded,
    stderr: StderrTail,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> std::io::Result<(Self, ChildStdout, ChildStdin)> {
        let (guarded, stdin, stdout, stderr) = Guarded::spawn_piped(command)?;
        Ok((Self { guarded, stderr }, stdout, stdin))
    }

    /// Ends it, and adds to `cause` how it exited and what it last wrote.
    pub(crate) async fn explain(mut self, mut cause: String) -> String {
        if let Ok(Ok(status)) = tokio::time::timeout(EXIT_WAIT, self.guarded.child.wait()).await {
            cause += &format!(" ({status})");
        }
        self.guarded.end().await;
        match self.stderr.text().await.as_str() {
            "" => cause,
            words => format!("{cause}. It last wrote: {words}"),
        }
    }

    pub(crate) async fn end(mut self) {
        let _ = tokio::time::timeout(EXIT_WAIT, self.guarded.child.wait()).await;
        self.guarded.end().await;
    }
}
