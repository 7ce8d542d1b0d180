//! Replaces known secrets in text and in streams of bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr_iter, memmem};
use serde::{Deserialize, Serialize};

/// What stands where a secret was.
pub const MASK: &str = "[secret hidden]";
/// What stands for a whole text while the secrets are not all known.
const UNCHECKED: &str = "[hidden, because Sprag was short of open files and could not look for secrets; try again]";
/// What tools put where they cut a long line.
const CUT: &str = " …";
/// The start of a secret is hidden before a cut too, if at least this much of it shows.
const MIN_CUT_BYTES: usize = 8;

/// The start of a text that is not masked yet, with the mark by which a mask finds half a secret at its end.
pub fn shortened(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.into(), |(end, _)| [&text[..end], CUT].concat())
}

/// The secrets to hide. Its serialised form holds them, so that is for a pipe and never for a file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    patterns: Arc<[Pattern]>,
    #[serde(default)]
    is_incomplete: bool,
}

/// A secret, and the text that must stand around it for it to be hidden.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    text: String,
    before_bytes: usize,
    after_bytes: usize,
}

impl Pattern {
    pub fn anywhere(secret: &str) -> Self {
        Self::between("", secret, "")
    }

    /// For a secret that is also an ordinary word, and would garble other text if it were hidden everywhere.
    pub fn between(before: &str, secret: &str, after: &str) -> Self {
        Self { text: [before, secret, after].concat(), before_bytes: before.len(), after_bytes: after.len() }
    }

    pub fn secret(&self) -> &str {
        &self.text[self.before_bytes..self.text.len() - self.after_bytes]
    }

    /// The secret with what must stand around it.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        memmem::find(bytes, self.text.as_bytes()).is_some()
    }
}

impl Mask {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        values.into_iter().map(|text| Pattern { text, before_bytes: 0, after_bytes: 0 }).collect()
    }

    /// For when some secrets could not be read. Any text may hold one of those, so it hides all of every text.
    pub fn incomplete() -> Self {
        Self { is_incomplete: true, ..Self::default() }
    }

    pub fn is_complete(&self) -> bool {
        !self.is_incomplete
    }

    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    pub fn hide(&self, text: &mut String) {
        // A match of UTF-8 in UTF-8 begins and ends between characters, so nothing is lost here.
        if let Cow::Owned(masked) = self.hidden(text.as_bytes()) {
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
        let cuts: Vec<_> = memmem::find_iter(text.as_bytes(), CUT).collect();
        let mut rest = text.len();
        for cut in cuts.into_iter().rev() {
            let start = self.undecided_from(&text.as_bytes()[..cut.min(rest)]);
            if cut <= rest && cut - start >= MIN_CUT_BYTES {
                text.replace_range(start..cut, MASK);
                rest = start;
            }
        }
    }

    pub fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.hide(&mut text);
        text
    }

    /// Whether two texts differ in more than that one of them has been masked.
    pub fn tells_apart(&self, one: &str, other: &str) -> bool {
        one != other && (self.is_incomplete || self.masked(one) != self.masked(other))
    }

    pub fn with(&self, other: &Self) -> Self {
        let both = self.patterns.iter().chain(other.patterns()).cloned().collect();
        Self { is_incomplete: self.is_incomplete || other.is_incomplete, ..both }
    }

    /// Borrowed if the bytes hold no secret.
    pub fn hidden<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.finds_in(bytes) { Cow::Owned(self.replace(bytes, bytes.len(), &mut 0)) } else { Cow::Borrowed(bytes) }
    }

    pub fn finds_in(&self, bytes: &[u8]) -> bool {
        (self.is_incomplete && !bytes.is_empty()) || self.patterns.iter().any(|pattern| pattern.is_in(bytes))
    }

    pub fn stream(self) -> MaskStream {
        MaskStream { mask: self, held: Vec::new(), hidden_bytes: 0 }
    }

    /// Masks `bytes[..end]`. `hidden_bytes` counts the bytes at the start that an earlier marker already stands for,
    /// and becomes the same count for `bytes[end..]`. Secrets that overlap share one marker.
    fn replace(&self, bytes: &[u8], end: usize, hidden_bytes: &mut usize) -> Vec<u8> {
        if self.is_incomplete && end > 0 {
            return UNCHECKED.into();
        }
        let (mut shown, mut done) = (Vec::with_capacity(end), *hidden_bytes);
        for found in self.matches(bytes, end) {
            if found.start >= done {
                shown.extend_from_slice(&bytes[done..found.start]);
                shown.extend_from_slice(MASK.as_bytes());
            }
            done = done.max(found.end);
        }
        shown.extend_from_slice(&bytes[done.min(end)..end]);
        *hidden_bytes = done.saturating_sub(end);
        shown
    }

    /// Where the secrets are whose patterns begin before `end`, in order.
    fn matches(&self, bytes: &[u8], end: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for Pattern { text, before_bytes, after_bytes } in self.patterns.iter() {
            let starts = memmem::find_iter(bytes, text).take_while(|start| *start < end);
            found.extend(starts.map(|start| start + before_bytes..start + text.len() - after_bytes));
        }
        found.sort_unstable_by_key(|range| range.start);
        found
    }

    /// Where the longest end begins that more bytes could turn into a match.
    fn undecided_from(&self, bytes: &[u8]) -> usize {
        if self.is_incomplete {
            return 0;
        }
        let start_of = |pattern: &Pattern| {
            let text = pattern.text.as_bytes();
            let first = bytes.len().saturating_sub(text.len() - 1);
            memchr_iter(text[0], &bytes[first..]).map(|at| first + at).find(|at| text.starts_with(&bytes[*at..]))
        };
        self.patterns.iter().filter_map(start_of).min().unwrap_or(bytes.len())
    }
}

impl FromIterator<Pattern> for Mask {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> Self {
        let mut patterns: Vec<_> = patterns.into_iter().filter(|pattern| !pattern.secret().is_empty()).collect();
        patterns.sort_unstable();
        patterns.dedup();
        Self { patterns: patterns.into(), is_incomplete: false }
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mask(..)")
    }
}

/// Masks bytes that arrive in pieces, wherever the pieces are cut.
#[derive(Default)]
pub struct MaskStream {
    mask: Mask,
    held: Vec<u8>,
    hidden_bytes: usize,
}

impl MaskStream {
    /// What may be shown now. An end that could begin a secret is held back.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let end = self.mask.undecided_from(&self.held);
        let shown = self.mask.replace(&self.held, end, &mut self.hidden_bytes);
        self.held.drain(..end);
        shown
    }

    /// `push`, for a stream of text.
    pub fn push_str(&mut self, text: &str) -> String {
        String::from_utf8_lossy(&self.push(text.as_bytes())).into_owned()
    }

    /// For secrets that have become known since the stream began.
    pub fn set_mask(&mut self, mask: Mask) {
        self.mask = mask;
    }

    /// What was held back.
    pub fn finish(mut self) -> Vec<u8> {
        self.mask.replace(&self.held, self.held.len(), &mut self.hidden_bytes)
    }

    /// `finish`, for a stream of text. The stream can then be used again.
    pub fn flush_str(&mut self) -> String {
        let ended = std::mem::replace(self, self.mask.clone().stream());
        String::from_utf8_lossy(&ended.finish()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_like_the_whole_text_wherever_it_is_cut() {
        let anywhere = ["sk-sk-é-0123", "0123456789", "abcd", "abcdefgh", ""].map(Pattern::anywhere);
        let mask: Mask = anywhere.into_iter().chain([Pattern::between("me:", "word", "@")]).collect();
        for (text, expected) in [
            ("sk-sk-sk-é-0123, not sk-sk-é!", "sk-#, not sk-sk-é!"),
            ("<sk-sk-é-0123456789>", "<#>"),
            ("abcdefgh abcdefg abcdabcd abc", "# #efg ## abc"),
            ("a word, me:word@host, me:word", "a word, me:#@host, me:word"),
        ] {
            let (mut whole, expected) = (text.to_owned(), expected.replace('#', MASK));
            mask.hide(&mut whole);
            assert_eq!(whole, expected);
            for size in 1..=text.len() {
                let mut stream = mask.clone().stream();
                let mut shown: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
                shown.extend(stream.finish());
                assert_eq!(String::from_utf8_lossy(&shown), expected, "in pieces of {size}");
            }
        }
    }

    #[test]
    fn the_start_of_a_secret_is_hidden_where_a_line_was_cut() {
        let mask = Mask::new(["0123456789abcdef".into()]);
        assert_eq!(mask.masked("a 0123456789 …\nb 012 …"), format!("a {MASK} …\nb 012 …"));
        assert_eq!(mask.masked(&shortened("é 0123456789abcdef", 17)), format!("é {MASK} …"));
    }

    #[test]
    fn an_incomplete_mask_shows_nothing_and_holds_a_stream_until_the_secrets_are_known() {
        let known = Mask::new(["secret-1".into()]);
        assert_eq!(known.with(&Mask::incomplete()).masked("secret-2"), UNCHECKED);
        let mut stream = Mask::incomplete().stream();
        assert_eq!(stream.push_str("a secr"), "");
        stream.set_mask(known);
        assert_eq!(stream.push_str("et-1 b"), format!("a {MASK} b"));
    }

    #[test]
    fn other_bytes_pass_at_once_and_unchanged() {
        let mut stream = Mask::new(["secret-1".into()]).stream();
        assert_eq!(stream.push(b"\xff\0ready\n"), b"\xff\0ready\n");
    }
}
