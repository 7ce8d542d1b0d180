//! Bounds what a server sends. The protocol library would believe any length, and listen for ever.

use std::io;
use std::time::{Duration, Instant};

use sprag_core::{MAX_JSON_VALUES, screen_rpc};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::Decoder;

use crate::cut::ListCutter;

const MAX_HEADER_BYTES: usize = 1024;
/// Of a message before its lists are cut, and after.
const MAX_SENT_BYTES: usize = 512 << 20;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// Half of the limit, which leaves room for the fields that follow a list, such as the message's id.
const KEPT_VALUES: usize = MAX_JSON_VALUES / 2;
/// More messages than this within `FLOOD_WINDOW` are a flood.
const MAX_MESSAGES: u32 = 10_000;
const FLOOD_WINDOW: Duration = Duration::from_secs(10);

/// Passes on whole messages, with their headers.
pub(crate) struct Frames {
    since: Instant,
    count: u32,
    body: Option<Body>,
}

/// A message of which only a part has arrived.
struct Body {
    missing_bytes: usize,
    cutter: ListCutter,
}

impl Frames {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), count: 0, body: None }
    }

    fn count_message(&mut self) -> io::Result<()> {
        if self.since.elapsed() > FLOOD_WINDOW {
            (self.since, self.count) = (Instant::now(), 0);
        }
        self.count += 1;
        if self.count > MAX_MESSAGES { Err(io::Error::other("it sent a flood of messages")) } else { Ok(()) }
    }
}

impl Decoder for Frames {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        loop {
            if self.body.is_none() {
                self.body = take_header(input)?
                    .map(|missing_bytes| Body { missing_bytes, cutter: ListCutter::new(KEPT_VALUES) });
            }
            let Some(body) = &mut self.body else { return Ok(None) };
            let piece = input.split_to(body.missing_bytes.min(input.len()));
            body.missing_bytes -= piece.len();
            body.cutter.push(&piece);
            if body.cutter.kept.len() > MAX_KEPT_BYTES {
                return Err(too_large(MAX_KEPT_BYTES));
            }
            let Some(body) = self.body.take_if(|body| body.missing_bytes == 0) else { return Ok(None) };
            self.count_message()?;
            if let Some(json) = screen_rpc(&String::from_utf8_lossy(&body.cutter.kept)).into_input() {
                let mut message = BytesMut::from(format!("Content-Length: {}\r\n\r\n", json.len()).as_str());
                message.extend_from_slice(json.as_bytes());
                return Ok(Some(message));
            }
        }
    }
}

/// Returns the length of the body, once the header is whole.
fn take_header(input: &mut BytesMut) -> io::Result<Option<usize>> {
    let garbled = || io::Error::other("its output is not the Language Server Protocol");
    let Some(end) = input.windows(4).take(MAX_HEADER_BYTES).position(|bytes| bytes == b"\r\n\r\n") else {
        return if input.len() > MAX_HEADER_BYTES { Err(garbled()) } else { Ok(None) };
    };
    let header = String::from_utf8_lossy(&input.split_to(end + 4)).to_ascii_lowercase();
    let length = header.lines().rev().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.and_then(|length| length.parse().ok()).ok_or_else(garbled)?;
    if length > MAX_SENT_BYTES { Err(too_large(MAX_SENT_BYTES)) } else { Ok(Some(length)) }
}

fn too_large(max_bytes: usize) -> io::Error {
    io::Error::other(format!("it sent a message of more than {} MiB", max_bytes >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_replaced_within_the_stated_length() {
        let message = Frames::new().decode(&mut "Content-Length: 8\r\n\r\n\"\\ud83d\"".into()).unwrap().unwrap();
        assert_eq!(message, "Content-Length: 8\r\n\r\n\"\\ufffd\"");
    }

    #[test]
    fn what_cannot_be_cut_is_left_out_and_the_next_message_is_read() {
        let fields = r#""a":0,"#.repeat(MAX_JSON_VALUES);
        let bodies = [format!(r#"{{{fields}"method":"m"}}"#), format!(r#"{{{fields}"id":1}}"#), "{}".into()];
        let sent = bodies.map(|body| format!("Content-Length: {}\r\n\r\n{body}", body.len())).concat();
        let (mut frames, mut input) = (Frames::new(), BytesMut::from(sent.as_str()));
        let mut next = || String::from_utf8(frames.decode(&mut input).unwrap().unwrap().into()).unwrap();
        assert!(next().ends_with(r#"JSON values; ask for less"}}"#));
        assert_eq!(next(), "Content-Length: 2\r\n\r\n{}");
    }
}
