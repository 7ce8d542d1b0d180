//! The latest output, with a cursor that can go back and draw over it.
//!
//! Unlike a terminal's screen it has no width, keeps tabs and CRLF as they are, and is never cleared as a whole: what
//! scrolled by before a `clear` may be the error that the reader wants.

use memchr::{memchr, memchr3, memrchr};

/// How far back the cursor can always go.
const REACH_BYTES: usize = 32 << 10;
/// The most spaces that a move past the end of a line adds.
const MAX_PADDING: usize = 8;
const BACKSPACE: u8 = 8;

#[derive(Default)]
pub(super) struct Screen {
    /// It holds a carriage return only before a line feed.
    text: Vec<u8>,
    /// An offset in `text`.
    cursor: usize,
    saved_cursor: Option<usize>,
    follows_return: bool,
    /// What has gone out of the cursor's reach.
    pub(super) settled: Vec<u8>,
}

impl Screen {
    pub(super) fn print(&mut self, bytes: &[u8]) {
        for mut bytes in bytes.chunks(REACH_BYTES) {
            while let [first, ..] = bytes {
                // At the end of the text, whole lines can be taken at once.
                let stop = if self.cursor == self.text.len() && !self.follows_return { b'\r' } else { b'\n' };
                let plain = memchr3(b'\r', BACKSPACE, stop, bytes).unwrap_or(bytes.len());
                match first {
                    _ if plain > 0 => self.overwrite(&bytes[..plain]),
                    b'\r' => self.cursor = self.line_start(),
                    b'\n' => self.line_feed(),
                    _ => self.left(1),
                }
                self.follows_return = *first == b'\r';
                bytes = &bytes[plain.max(1)..];
            }
            self.scroll();
        }
    }

    /// Acts on an ECMA-48 control sequence.
    pub(super) fn control(&mut self, action: u8, parameter: usize) {
        let count = parameter.max(1);
        match (action, parameter) {
            (b'A', _) => self.keeping_column(|screen| screen.up(count)),
            (b'B', _) => self.keeping_column(|screen| screen.down(count)),
            (b'C', _) => self.right(count),
            (b'D', _) => self.left(count),
            (b'E', _) => self.down(count),
            (b'F', _) => self.up(count),
            (b'G', _) => {
                self.cursor = self.line_start();
                self.right(count - 1);
            }
            // Where the screen's rows lie is not known, so what is drawn there goes on a new line.
            (b'H' | b'f', _) => {
                self.text.extend(self.text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                self.cursor = self.text.len();
            }
            (b'J', 0) => self.text.truncate(self.cursor),
            (b'K', 0) => drop(self.text.drain(self.cursor..self.line_end())),
            (b'K', 1 | 2) => {
                let (start, end) = (self.line_start(), if parameter == 1 { self.cursor } else { self.line_end() });
                self.text.drain(start..end);
                self.cursor = start;
            }
            (b's', _) => self.saved_cursor = Some(self.cursor),
            (b'u', _) if let Some(saved) = self.saved_cursor => {
                self.cursor = saved.min(self.text.len());
                // The text may have changed since, and the cursor must not land inside a character or a CRLF.
                self.keeping_column(|screen| screen.cursor = screen.line_start());
            }
            _ => {}
        }
        self.scroll();
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.settled.append(&mut self.text);
        self.settled
    }

    fn scroll(&mut self) {
        if self.text.len() > 2 * REACH_BYTES {
            let count = self.text.len() - REACH_BYTES;
            self.settled.extend_from_slice(&self.text[..count]);
            self.text.drain(..count);
            self.cursor = self.cursor.saturating_sub(count);
            self.saved_cursor = self.saved_cursor.and_then(|saved| saved.checked_sub(count));
        }
    }

    fn overwrite(&mut self, bytes: &[u8]) {
        if self.cursor == self.text.len() {
            self.text.extend_from_slice(bytes);
        } else {
            let end = self.ahead(characters(bytes)).0;
            self.text.splice(self.cursor..end, bytes.iter().copied());
        }
        self.cursor += bytes.len();
    }

    fn line_feed(&mut self) {
        self.cursor = self.next_line().unwrap_or_else(|| {
            self.text.extend_from_slice(if self.follows_return { b"\r\n" } else { b"\n" });
            self.text.len()
        });
    }

    fn left(&mut self, count: usize) {
        let line = self.text[..self.cursor].iter().enumerate().rev().take_while(|(_, byte)| **byte != b'\n');
        self.cursor = line.filter(|(_, byte)| starts_character(byte)).take(count).last().map_or(self.cursor, |it| it.0);
    }

    fn right(&mut self, count: usize) {
        let (cursor, missing) = self.ahead(count);
        self.cursor = cursor;
        self.overwrite(&[b' '; MAX_PADDING][..missing.min(MAX_PADDING)]);
    }

    /// To the start of that line.
    fn up(&mut self, count: usize) {
        self.cursor = memchr::memrchr_iter(b'\n', &self.text[..self.cursor]).nth(count).map_or(0, |end| end + 1);
    }

    /// To the start of that line, or of the last.
    fn down(&mut self, count: usize) {
        let passed = memchr::memchr_iter(b'\n', &self.text[self.cursor..]).take(count).last();
        self.cursor = passed.map_or_else(|| self.line_start(), |end| self.cursor + end + 1);
    }

    fn keeping_column(&mut self, go: impl FnOnce(&mut Self)) {
        let column = characters(&self.text[self.line_start()..self.cursor]);
        go(self);
        self.cursor = self.ahead(column).0;
    }

    /// The offset that is `count` characters on, and how many of them the line lacks.
    fn ahead(&self, mut count: usize) -> (usize, usize) {
        let mut at = self.cursor;
        while let Some(byte) = self.text.get(at).filter(|byte| !matches!(byte, b'\r' | b'\n')) {
            match count.checked_sub(starts_character(byte).into()) {
                Some(left) => (at, count) = (at + 1, left),
                None => break,
            }
        }
        (at, count)
    }

    fn line_start(&self) -> usize {
        memrchr(b'\n', &self.text[..self.cursor]).map_or(0, |end| end + 1)
    }

    fn line_end(&self) -> usize {
        memchr::memchr2(b'\r', b'\n', &self.text[self.cursor..]).map_or(self.text.len(), |at| self.cursor + at)
    }

    fn next_line(&self) -> Option<usize> {
        memchr(b'\n', &self.text[self.cursor..]).map(|at| self.cursor + at + 1)
    }
}

fn starts_character(byte: &u8) -> bool {
    byte & 0xc0 != 0x80
}

fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| starts_character(byte)).count()
}
