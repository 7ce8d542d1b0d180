//! Pauses between the reads of a very fast stream, so that several chunks are read at once. Waking up for each token
//! costs more than decoding it.

use std::ops::Range;
use std::time::Duration;

/// Subscribers get at most one frame in this time anyway.
const PAUSE: Duration = Duration::from_millis(1);
/// Only these waits call for a pause. After a shorter one there is a backlog to read, and after a longer one the stream
/// is too slow for a pause to collect anything.
const QUICK_WAITS: Range<Duration> = Duration::from_micros(20)..PAUSE;
/// Short replies are never held up, and a busy machine, where every wait seems long, does not pause at each chunk.
const CHUNKS_BETWEEN_PAUSES: usize = 32;

#[derive(Default)]
pub(crate) struct Pacer {
    chunks: usize,
    last_wait: Duration,
}

impl Pacer {
    pub(crate) fn note_chunk(&mut self, wait: Duration) {
        (self.chunks, self.last_wait) = (self.chunks + 1, wait);
    }

    /// How long to leave the stream alone before the next read.
    pub(crate) fn take_pause(&mut self) -> Option<Duration> {
        let is_due = self.chunks >= CHUNKS_BETWEEN_PAUSES && QUICK_WAITS.contains(&self.last_wait);
        is_due.then(|| {
            self.chunks = 0;
            PAUSE
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_quick_stream_that_has_been_caught_up_with_is_paused() {
        for (chunks, wait_micros, pauses) in [(20, 100, 0), (320, 100, 10), (320, 2, 0), (320, 5000, 0)] {
            let mut pacer = Pacer::default();
            let paused = (0..chunks).filter_map(|_| {
                pacer.note_chunk(Duration::from_micros(wait_micros));
                pacer.take_pause()
            });
            assert_eq!(paused.count(), pauses, "{chunks} chunks, {wait_micros} µs apart");
        }
    }
}
