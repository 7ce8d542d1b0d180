//! Keeps a file in its encoding.
//!
//! UTF-16 declares itself with a byte order mark, so it is converted and converted back. Shift-JIS, Latin-1 and the
//! like declare nothing, and a wrong guess would damage the file, so only their ASCII may change.

/// The byte order of a file in UTF-16.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Utf16 {
    Little,
    Big,
}

impl Utf16 {
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xff, 0xfe, ..] => Some(Self::Little),
            [0xfe, 0xff, ..] => Some(Self::Big),
            _ => None,
        }
    }

    /// The text without its mark. `None` if encoding it would not give these bytes again.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<String> {
        let text = sprag_core::decode_text(bytes);
        (self.encode(&text) == bytes).then(|| text.into_owned())
    }

    /// With a mark.
    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        let to_bytes = if self == Self::Little { u16::to_le_bytes } else { u16::to_be_bytes };
        std::iter::once(0xfeff).chain(text.trim_start_matches('\u{feff}').encode_utf16()).flat_map(to_bytes).collect()
    }
}

/// Whether every word of `after` that is not plain ASCII comes whole from `before`, and in the same order.
pub(crate) fn changes_only_ascii(before: &[u8], after: &[u8]) -> bool {
    let mut old = non_ascii_runs(before);
    non_ascii_runs(after).all(|run| old.any(|known| known == run))
}

/// In Shift-JIS, GBK and Big5 a character's later bytes can look like ASCII: `表` ends in a backslash. So a run takes
/// in the byte after it, if that could be one of those.
fn non_ascii_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let may_continue = |byte: &u8| *byte >= b'@' || byte.is_ascii_digit();
    bytes.chunk_by(move |byte, next| !byte.is_ascii() && may_continue(next)).filter(|run| !run.is_ascii())
}

/// Whether file tools take this for something other than text. UTF-16 has to be decoded first.
pub fn looks_binary(text: &[u8]) -> bool {
    text.iter().take(8192).any(|byte| *byte == 0)
}
