//! Reads lines from standard input only while they are wanted, so that a later prompt loses nothing.

use std::io::{self, PipeReader, PipeWriter};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use tokio::sync::mpsc;

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 16 * 1024;

pub(crate) struct PastedLines {
    lines: mpsc::Receiver<String>,
    /// Closing it ends the reading thread.
    _stop: PipeWriter,
}

impl PastedLines {
    pub(crate) fn start() -> io::Result<Self> {
        let ((stopped, stop), (sender, lines)) = (io::pipe()?, mpsc::channel(1));
        std::thread::Builder::new().spawn(move || {
            while let Some(line) = read_line(&stopped)
                && sender.blocking_send(line).is_ok()
            {}
        })?;
        Ok(Self { lines, _stop: stop })
    }

    /// `None` at the end of the input.
    pub(crate) async fn next(&mut self) -> Option<String> {
        self.lines.recv().await
    }
}

fn read_line(stopped: &PipeReader) -> Option<String> {
    let mut line = Vec::new();
    loop {
        match read_byte(stopped) {
            None if line.is_empty() => return None,
            None | Some(b'\n') => return Some(String::from_utf8_lossy(&line).into_owned()),
            Some(byte) if line.len() < MAX_LINE_BYTES => line.push(byte),
            Some(_) => {}
        }
    }
}

fn read_byte(stopped: &PipeReader) -> Option<u8> {
    let (stdin, mut byte) = (io::stdin(), [0]);
    let mut waited = [PollFd::new(&stdin, PollFlags::IN), PollFd::new(stopped, PollFlags::IN)];
    retry_on_intr(|| poll(&mut waited, None)).ok()?;
    let has_read = waited[1].revents().is_empty() && retry_on_intr(|| rustix::io::read(&stdin, &mut byte)) == Ok(1);
    has_read.then_some(byte[0])
}
