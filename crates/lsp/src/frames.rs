//! Bounds what a server sends. The protocol library would believe any length, and listen for ever.

use std::io;
use std::time::{Duration, Instant};

use tokio_util::bytes::BytesMut;
use tokio_util::codec::Decoder;

const MAX_HEADER_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// More messages than this within `FLOOD_WINDOW` are a flood.
const MAX_MESSAGES: u32 = 10_000;
const FLOOD_WINDOW: Duration = Duration::from_secs(10);

/// Passes on whole messages, with their headers.
pub(crate) struct Frames {
    since: Instant,
    count: u32,
}

impl Frames {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), count: 0 }
    }
}

impl Decoder for Frames {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        let garbled = || io::Error::other("its output is not the Language Server Protocol");
        let Some(end) = input.windows(4).take(MAX_HEADER_BYTES).position(|bytes| bytes == b"\r\n\r\n") else {
            return if input.len() > MAX_HEADER_BYTES { Err(garbled()) } else { Ok(None) };
        };
        let header = String::from_utf8_lossy(&input[..end]).to_ascii_lowercase();
        let length = header.lines().rev().find_map(|line| line.strip_prefix("content-length: "));
        let length: usize = length.and_then(|length| length.parse().ok()).ok_or_else(garbled)?;
        if length > MAX_MESSAGE_BYTES {
            return Err(io::Error::other(format!("it sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20)));
        }
        if input.len() < end + 4 + length {
            return Ok(None);
        }
        if self.since.elapsed() > FLOOD_WINDOW {
            *self = Self::new();
        }
        self.count += 1;
        if self.count > MAX_MESSAGES {
            return Err(io::Error::other("it sent a flood of messages"));
        }
        let mut message = input.split_to(end + 4 + length);
        sprag_core::repair_surrogates(&mut message);
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_replaced_within_the_stated_length() {
        let message = Frames::new().decode(&mut "Content-Length: 8\r\n\r\n\"\\ud83d\"".into()).unwrap().unwrap();
        assert_eq!(message, "Content-Length: 8\r\n\r\n\"\\ufffd\"");
    }
}
