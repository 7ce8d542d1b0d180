//! Parts a stream of output into text and the controls that move a terminal's cursor.

use anstyle_parse::state::{State, state_change};
use anstyle_parse::{Params, Parser, Perform};

const ESC: u8 = 0x1b;
/// An escape sequence that goes on for longer is taken to be none.
const MAX_SEQUENCE_BYTES: usize = 1 << 20;

pub(super) enum Piece<'a> {
    /// Any bytes but escape sequences.
    Text(&'a [u8]),
    /// The final byte of a control sequence, and its first parameter.
    Control(u8, usize),
}

/// The parser is given only the escape sequences, so that bytes which are not UTF-8 pass unchanged.
#[derive(Default)]
pub struct Escapes {
    parser: Parser,
    /// A copy of the parser's own, which it does not show.
    state: State,
    sequence_bytes: usize,
}

impl Escapes {
    /// The next piece of a stream, without its escape sequences.
    pub fn strip(&mut self, text: &str) -> String {
        let mut plain = Vec::new();
        self.split(text.as_bytes(), |piece| {
            if let Piece::Text(text) = piece {
                plain.extend_from_slice(text);
            }
        });
        String::from_utf8_lossy(&plain).into_owned()
    }

    pub(super) fn split(&mut self, mut bytes: &[u8], mut take: impl FnMut(Piece)) {
        while let [byte, rest @ ..] = bytes {
            if self.state == State::Ground && *byte != ESC {
                let (text, rest) = bytes.split_at(memchr::memchr(ESC, bytes).unwrap_or(bytes.len()));
                take(Piece::Text(text));
                (bytes, self.sequence_bytes) = (rest, 0);
            } else if self.is_broken_by(*byte) {
                *self = Self::default();
            } else {
                self.parser.advance(&mut Controls(&mut take), *byte);
                self.state =
                    Some(state_change(self.state, *byte).0).filter(|it| *it != State::Anywhere).unwrap_or(self.state);
                self.sequence_bytes += 1;
                bytes = rest;
            }
        }
    }

    /// A terminal would wait for the end of a stray sequence, and swallow all the output until then.
    fn is_broken_by(&self, byte: u8) -> bool {
        let holds_text = matches!(self.state, State::OscString | State::DcsPassthrough | State::SosPmApcString);
        byte == b'\n' || (!byte.is_ascii() && !holds_text) || self.sequence_bytes > MAX_SEQUENCE_BYTES
    }
}

struct Controls<F>(F);

impl<F: FnMut(Piece)> Perform for Controls<F> {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        if intermediates.is_empty() {
            self.0(Piece::Control(action, params.iter().flatten().next().map_or(0, |first| usize::from(*first))));
        }
    }

    /// The older spellings of "save the cursor", "restore it" and "up".
    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        match (intermediates, byte) {
            ([], b'7') => self.0(Piece::Control(b's', 0)),
            ([], b'8') => self.0(Piece::Control(b'u', 0)),
            ([], b'M') => self.0(Piece::Control(b'A', 1)),
            _ => {}
        }
    }
}
