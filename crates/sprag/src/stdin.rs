//! Reads piped input to its end, however long that takes.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::terminal::{self, YELLOW};

/// Some programs leave stdin open and never write to it. After this long, the user is told what Sprag waits for.
const NOTE_AFTER: Duration = Duration::from_secs(3);

/// Stops early only once it has more than `limit` bytes. `advice` ends the note about a slow pipe.
pub(crate) fn read_to_end(limit: usize, advice: &str) -> io::Result<Vec<u8>> {
    let (stdin, mut input, mut buffer) = (io::stdin(), Vec::new(), vec![0; 64 << 10]);
    let mut note_at = Some(Instant::now() + NOTE_AFTER);
    while input.len() <= limit {
        if note_at.take_if(|at| *at <= Instant::now()).is_some() {
            terminal::note(YELLOW, format!("Waiting for the input on stdin to end. {advice}").trim_end());
        }
        let timeout = note_at.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let read = match poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref()) {
            Ok(0) => continue,
            polled => polled.and_then(|_| rustix::io::read(&stdin, &mut buffer[..])),
        };
        match read {
            // `nohup` leaves a stdin that is not open for reading.
            Ok(0) | Err(Errno::BADF) => break,
            Ok(length) => input.extend_from_slice(&buffer[..length]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(input)
}
