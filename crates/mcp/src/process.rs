//! The process of a local server.

use std::collections::VecDeque;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sprag_shell::Guarded;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::task::AbortOnDropHandle;

/// How much of the end of its stderr is kept, to explain a failure.
const KEPT_STDERR_BYTES: usize = 1500;
/// How long a server whose stdin was closed has to exit by itself.
const EXIT_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Process {
    guarded: Guarded,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    drain: AbortOnDropHandle<()>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> std::io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut guarded = Guarded::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let child = &mut guarded.child;
        let (Some(stdin), Some(stdout), Some(pipe)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three were piped")
        };
        let stderr = Arc::default();
        let drain = AbortOnDropHandle::new(tokio::spawn(keep_tail(pipe, Arc::clone(&stderr))));
        Ok((Self { guarded, stderr, drain }, stdout, stdin))
    }

    /// Ends it, and adds to `cause` how it exited and what it last wrote.
    pub(crate) async fn explain(mut self, mut cause: String) -> String {
        if let Ok(Ok(status)) = tokio::time::timeout(EXIT_WAIT, self.guarded.child.wait()).await {
            cause += &format!(" ({status})");
        }
        self.guarded.end().await;
        let _ = tokio::time::timeout(EXIT_WAIT, self.drain).await;
        let mut tail = self.stderr.lock();
        let is_cut = tail.len() == KEPT_STDERR_BYTES;
        let text = String::from_utf8_lossy(tail.make_contiguous());
        // Half a secret would not be recognised and hidden, so a cut line is left out.
        match if is_cut { text.split_once('\n').unwrap_or_default().1.trim() } else { text.trim() } {
            "" => cause,
            words => format!("{cause}. It last wrote: {words}"),
        }
    }

    pub(crate) async fn end(mut self) {
        let _ = tokio::time::timeout(EXIT_WAIT, self.guarded.child.wait()).await;
        self.guarded.end().await;
    }
}

/// A server blocks if nobody reads its stderr.
async fn keep_tail(mut pipe: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut piece = vec![0; 4096];
    while let Ok(read @ 1..) = pipe.read(&mut piece).await {
        let mut tail = tail.lock();
        tail.extend(&piece[..read]);
        let excess = tail.len().saturating_sub(KEPT_STDERR_BYTES);
        tail.drain(..excess);
    }
}
