//! Runs a program to its end, and hands over each line that it prints.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use sprag_process::StderrTail;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::retry::AttemptError;
use crate::{MAX_MESSAGE_BYTES, Oversized, child};

/// How long output is still read after the exit, if something that the program left behind holds the pipes open.
pub(crate) const LINGER: Duration = Duration::from_secs(2);

pub(super) enum Exit {
    Exited { status: ExitStatus, stderr: String },
    Unreadable(io::Error),
    Cancelled,
}

/// Fails only if the program did not start. Its process group has ended when this returns.
pub(super) async fn run(
    command: &mut Command,
    on_line: &mut (dyn FnMut(&[u8]) + Send),
    cancel: &CancellationToken,
) -> Result<Exit, AttemptError> {
    let mut guarded = child::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let child = &mut guarded.child;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let stderr = StderrTail::on(stderr);
    let work = async {
        tokio::select! {
            biased;
            read = read_lines(stdout, on_line) => read?,
            () = async { drop(child.wait().await); tokio::time::sleep(LINGER).await } => {}
        }
        child.wait().await
    };
    let ended = cancel.run_until_cancelled(work).await;
    guarded.end().await;
    Ok(match ended {
        Some(Ok(status)) => Exit::Exited { status, stderr: stderr.text().await },
        Some(Err(error)) => Exit::Unreadable(error),
        None => Exit::Cancelled,
    })
}

async fn read_lines(pipe: impl AsyncRead + Unpin, on_line: &mut (dyn FnMut(&[u8]) + Send)) -> io::Result<()> {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while (&mut pipe).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await? > 0 {
        if line.len() > MAX_MESSAGE_BYTES || sprag_core::has_too_many_values(&line) {
            return Err(io::Error::other(format!("a line is {Oversized}")));
        }
        on_line(&line);
        line.clear();
    }
    Ok(())
}
