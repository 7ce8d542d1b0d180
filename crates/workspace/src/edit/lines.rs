//! Rewrites lines so that those which stay keep their exact bytes, and new ones take their neighbours' endings.

use std::time::Instant;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices_by_key_deadline};

use crate::diff::DIFF_DEADLINE;

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) text: &'a [u8],
    /// LF or CRLF, or nothing for the last line.
    pub(super) ending: &'static [u8],
}

impl Line<'_> {
    pub(super) const EMPTY: Self = Self { text: b"", ending: b"" };
}

/// The last line is whatever follows the last line ending, so it is often empty.
pub(super) fn split(bytes: &[u8]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut rest = bytes;
    while let Some((text, after)) = rest.split_once_str("\n") {
        lines.push(match text.strip_suffix(b"\r") {
            Some(text) => Line { text, ending: b"\r\n" },
            None => Line { text, ending: b"\n" },
        });
        rest = after;
    }
    lines.push(Line { text: rest, ending: b"" });
    lines
}

pub(super) fn append(out: &mut Vec<u8>, lines: &[Line]) {
    for line in lines {
        out.extend_from_slice(line.text);
        out.extend_from_slice(line.ending);
    }
}

pub(super) fn usual_ending(bytes: &[u8]) -> &'static [u8] {
    if bytes.find_iter("\r\n").count() * 2 > bytes.find_iter("\n").count() { b"\r\n" } else { b"\n" }
}

/// Does to `found` what turns `old` into `new`. The lines of `found` and `old` correspond one to one.
pub(super) fn rewrite(found: &[Line], old: &[Line], new: &[Line], usual_ending: &'static [u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let deadline = Some(Instant::now() + DIFF_DEADLINE);
    for step in capture_diff_slices_by_key_deadline(Algorithm::Myers, old, new, |line| line.text, deadline) {
        let (tag, from, to) = step.as_tag_tuple();
        for (offset, line) in new[to].iter().enumerate() {
            let place = (from.start + offset).min(from.end.saturating_sub(1));
            let neighbour = found.get(place).unwrap_or(&Line::EMPTY);
            let text = if tag == DiffTag::Equal { neighbour.text } else { line.text };
            let ending = match (line.ending, neighbour.ending) {
                (b"\n", b"") => usual_ending,
                (b"\n", ending) | (ending, _) => ending,
            };
            append(&mut out, &[Line { text, ending }]);
        }
    }
    out
}
