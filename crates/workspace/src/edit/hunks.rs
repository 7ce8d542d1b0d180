//! Finds where each hunk of a patch belongs in a file, and puts it there.

use bstr::ByteSlice;

use super::lines::{self, Line};
use super::{Edited, Mismatch, loose};
use crate::disk::MAX_FILE_BYTES;

/// How much text one patch may search. A file is searched anew for each hunk and each anchor.
pub(super) const MAX_SEARCH_BYTES: usize = 512 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Hunk {
    /// Lines that lead to the place, outermost first.
    pub(super) anchors: Vec<String>,
    /// Whole lines, context included.
    pub(super) old: String,
    pub(super) new: String,
    pub(super) at_end: bool,
}

/// Hunks come in the order of the file. Whether it ends in a newline does not change.
pub(super) fn apply(text: &[u8], hunks: &[Hunk], search_bytes_left: &mut usize) -> Result<Edited, Mismatch> {
    let searches = hunks.iter().map(|hunk| 1 + hunk.anchors.len()).sum::<usize>().max(1);
    *search_bytes_left =
        search_bytes_left.checked_sub(text.len().saturating_mul(searches)).ok_or(Mismatch::TooManyHunks)?;
    let ending = lines::usual_ending(text);
    let mut file = lines::split(text);
    let lacks_final_ending = file.pop_if(|last| last.text.is_empty()).is_none();
    if let Some(last) = file.last_mut().filter(|_| lacks_final_ending) {
        last.ending = ending;
    }
    let mut edited = Edited { bytes: Vec::with_capacity(text.len()), loose_line: None };
    let mut cursor = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let (old, new) = (whole_lines(&hunk.old), whole_lines(&hunk.new));
        let repeats = hunks[index..].iter().take_while(|later| later.old == hunk.old).take(Mismatch::PLACES).count();
        let start = place(&file, cursor, hunk, repeats)?;
        let found = &file[start..start + old.len()];
        lines::append(&mut edited.bytes, &file[cursor..start]);
        edited.bytes.extend(if found.iter().zip(&old).all(|(found, old)| found.text == old.text) {
            lines::rewrite(found, &old, &new, ending)
        } else {
            edited.loose_line.get_or_insert(start + 1);
            loose::rewrite(&file, found, &old, &new, ending).ok_or(Mismatch::Inexact { line: start + 1 })?
        });
        if edited.bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Mismatch::TooLarge);
        }
        cursor = start + old.len();
    }
    lines::append(&mut edited.bytes, &file[cursor..]);
    if lacks_final_ending && edited.bytes.pop_if(|byte| *byte == b'\n').is_some() {
        edited.bytes.pop_if(|byte| *byte == b'\r' && !text.ends_with(b"\r"));
    }
    Ok(edited)
}

fn whole_lines(text: &str) -> Vec<Line<'_>> {
    let mut lines = lines::split(text.as_bytes());
    lines.pop();
    lines
}

/// The line at which `hunk` starts. It is the first of `repeats` hunks in a row with the same old text.
fn place(file: &[Line], cursor: usize, hunk: &Hunk, repeats: usize) -> Result<usize, Mismatch> {
    let mut anchored = None;
    for anchor in &hunk.anchors {
        let from = anchored.map_or(cursor, |line| line + 1);
        match find_anchor(&file[from..], anchor) {
            Some(index) => anchored = Some(from + index),
            // An earlier hunk has already gone into that function or class.
            None if find_anchor(&file[..from], anchor).is_some() => {}
            None => return Err(Mismatch::missing(anchor)),
        }
    }
    let old = whole_lines(&hunk.old);
    if old.is_empty() {
        return Ok(anchored.filter(|_| !hunk.at_end).map_or(file.len(), |line| line + 1));
    }
    // The anchor is often repeated as the first line of context, so the search includes it.
    let from = if hunk.at_end { file.len().saturating_sub(old.len()).max(cursor) } else { anchored.unwrap_or(cursor) };
    let exact = loose::find(&file[from..], &old, loose::exact_key);
    let means_first = !exact.is_empty() && (anchored.is_some() || exact.len() == repeats);
    let starts = if exact.is_empty() { loose::find(&file[from..], &old, loose::loose_key) } else { exact };
    match starts[..] {
        [] => Err(Mismatch::missing(&hunk.old)),
        [start, ..] if means_first || starts.len() == 1 => Ok(from + start),
        _ => Err(Mismatch::ambiguous(starts.iter().map(|start| from + start))),
    }
}

/// A whole line is preferred to a part of one, so that `fn run` does not stop at `fn run_all`.
fn find_anchor(lines: &[Line], anchor: &str) -> Option<usize> {
    let holds_anchor = |line: &Line| line.text.contains_str(anchor);
    let ends_at_word = |line: &Line| {
        let rest = line.text.split_once_str(anchor).map(|(_, rest)| rest.first());
        rest.is_some_and(|next| next.is_none_or(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_'))
    };
    let whole = loose::find(lines, &lines::split(anchor.as_bytes()), loose::loose_key);
    whole
        .first()
        .copied()
        .or_else(|| lines.iter().position(ends_at_word))
        .or_else(|| lines.iter().position(holds_anchor))
}
