//! Reads the host's requests and writes events, one JSON object a line.

use std::io::Write;
use std::sync::Mutex;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Room for a long history with images.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;

pub(crate) enum Line {
    Whole(Vec<u8>),
    TooLarge,
}

pub(crate) struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    /// The rest of an oversized line is dropped as it comes.
    is_skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(256 << 10, input), line: Vec::new(), is_skipping: false }
    }

    /// The next line that is not blank; `None` once the input is closed. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Line> {
        loop {
            let buffered = self.input.fill_buf().await.ok()?;
            let (is_closed, end) = (buffered.is_empty(), buffered.iter().position(|byte| *byte == b'\n'));
            let taken = end.map_or(buffered.len(), |end| end + 1);
            if !self.is_skipping {
                self.line.extend_from_slice(&buffered[..taken]);
            }
            self.input.consume(taken);
            let is_too_large = self.line.len() > MAX_LINE_BYTES;
            self.is_skipping = (self.is_skipping || is_too_large) && end.is_none();
            if is_too_large || end.is_some() || is_closed {
                let line = std::mem::take(&mut self.line);
                match line.trim_ascii() {
                    _ if is_too_large => return Some(Line::TooLarge),
                    [] if is_closed => return None,
                    [] => {}
                    text => return Some(Line::Whole(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).into())),
                }
            }
        }
    }
}

pub(crate) struct Output(Mutex<Box<dyn Write + Send>>);

impl Output {
    pub(crate) fn new(output: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(output)))
    }

    /// A failed write is ignored: a host that closes our output also closes our input, and that ends the work.
    pub(crate) fn emit(&self, mut event: Value) {
        if let Some(fields) = event.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        if let Ok(mut output) = self.0.lock() {
            let _ = output.write_all(format!("{event}\n").as_bytes()).and_then(|()| output.flush());
        }
    }
}
