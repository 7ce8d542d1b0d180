//! Folds output that was meant for a terminal into the text that a person would be left looking at.

mod escapes;
mod screen;

use sprag_core::{Mask, MaskStream};

pub use self::escapes::Escapes;
use self::escapes::Piece;
use self::screen::Screen;

/// Drops escape sequences and whatever was drawn over. Other bytes pass unchanged, but for the secrets in `mask`.
pub fn fold_terminal_output(bytes: &[u8], mask: &Mask) -> Vec<u8> {
    let mut folding = Folding::new(mask.clone());
    let mut folded = folding.push(bytes);
    folded.extend(folding.finish());
    folded
}

/// Folds a stream. It masks what comes out, since folding joins a secret that `grep --color` has cut in pieces.
pub(crate) struct Folding {
    escapes: Escapes,
    screen: Screen,
    mask: MaskStream,
}

impl Folding {
    pub(crate) fn new(mask: Mask) -> Self {
        Self { escapes: Escapes::default(), screen: Screen::default(), mask: mask.stream() }
    }

    /// What can no longer change.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.escapes.split(bytes, |piece| match piece {
            Piece::Text(text) => self.screen.print(text),
            Piece::Control(action, parameter) => self.screen.control(action, parameter),
        });
        self.mask.push(&std::mem::take(&mut self.screen.settled))
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        let mut rest = self.mask.push(&self.screen.finish());
        rest.extend(self.mask.finish());
        rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold_in_pieces(bytes: &[u8], size: usize) -> Vec<u8> {
        let mut folding = Folding::new(Mask::new(["hunter2-secret".into()]));
        let mut folded: Vec<_> = bytes.chunks(size).flat_map(|piece| folding.push(piece)).collect();
        folded.extend(folding.finish());
        folded
    }

    #[test]
    fn output_is_folded_alike_wherever_it_is_cut() {
        for (printed, shown) in [
            ("a\r\nb\r\n\r\n\tc\0d\n", "a\r\nb\r\n\r\n\tc\0d\n"),
            ("\x1b[1;31mred\x1b[0m\x1b(B \x1b[?25lplain", "red plain"),
            ("10%\r20%\r100%\r\nend\r", "100%\r\nend"),
            ("a long line\r\x1b[Kshort\n", "short\n"),
            ("a long line\x1b[2K\x1b[1Gshort\n", "short\n"),
            ("██░░ 2\r███░ 3\rab", "ab█░ 3"),
            ("wait |\x08/\x08-\x08ok\n\x08N\x08N", "wait ok\nN"),
            ("top\na 1\r\nb 1\r\n\x1b[2Aa 2\r\nb 2\r\nend", "top\na 2\r\nb 2\r\nend"),
            ("a 1\nb 1\n\x1b[2A\x1b[2Ka 2\r\x1b[2Bend", "a 2\nb 1\nend"),
            ("kept\nx\ny\n\x1b[2F\x1b[Jz\n", "kept\nz\n"),
            ("step \x1b71\x1b82\x1b[u3", "step 3"),
            ("error\x1b[H\x1b[2J\x1b[3Jagain", "error\nagain"),
            ("a\x1b[2Cb\x1b[9999Cc", "a  b        c"),
            ("\x1b]0;títle\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\n", "link\n"),
            ("\x1b]never ended\nerror\n\x1b日本", "\nerror\n日本"),
            ("key=\x1b[31m\x1b[Khunter\x1b[m\x1b[K2-secret\n", "key=[secret hidden]\n"),
            ("hunter2-secrex\x08t", "[secret hidden]"),
        ] {
            for size in 1..=printed.len() {
                let folded = fold_in_pieces(printed.as_bytes(), size);
                assert_eq!(String::from_utf8_lossy(&folded), shown, "{printed:?} in pieces of {size}");
            }
        }
    }

    #[test]
    fn a_long_text_without_controls_is_unchanged() {
        let text = b"caf\xe9 \x9b\xff\r\n".repeat(30_000);
        assert!(fold_in_pieces(&text, 4097) == text);
    }

    #[test]
    fn random_controls_leave_whole_characters_and_no_escape() {
        let mut random = fastrand::Rng::with_seed(15);
        let parts = "a é 世 \n \r \r\n \x08 \x1b \x1b7 \x1b8 \x1b[A \x1b[2B \x1b[3C \x1b[D \x1b[2G \x1b[H \x1b[J \x1b[K \x1b[1K";
        let parts: Vec<_> = parts.split(' ').collect();
        for _ in 0..3000 {
            let printed: String = (0..30).map(|_| parts[random.usize(..parts.len())]).collect();
            let shown = String::from_utf8(fold_in_pieces(printed.as_bytes(), random.usize(1..9))).unwrap();
            assert!(!shown.replace("\r\n", "").contains(['\x1b', '\r', '\x08']), "{printed:?} gave {shown:?}");
        }
    }
}
