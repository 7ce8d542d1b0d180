//! Lines in and lines out.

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

/// Replaces each half of a UTF-16 pair that stands alone. JavaScript writes one where it has cut a text inside an
/// emoji, and it then stays in the history that it sends or exports.
pub fn mend_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < json.len() {
        at += match (unit(json, at), unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                json[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
}

pub(crate) struct Output(Mutex<Box<dyn Write + Send>>);

impl Output {
    pub(crate) fn new(output: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(output)))
    }

    /// A host that has stopped reading closes our input too, which is what ends the work.
    pub(crate) fn emit(&self, mut event: Value) {
        if let Some(fields) = event.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        if let Ok(mut output) = self.0.lock() {
            let _ = output.write_all(format!("{event}\n").as_bytes()).and_then(|()| output.flush());
        }
    }
}
