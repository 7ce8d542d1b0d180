//! Merges two sets of changes to the same lines of text.
//!
//! Git refuses changes that merely touch. Here they merge, unless there is doubt about which line went where.

use std::ops::Range;

use bstr::ByteSlice;
use similar::{DiffOp, DiffTag, DiffableStr, TextDiff};

use crate::diff::is_binary;
use crate::encoding::Utf16;

/// A merge has no deadline, and takes seconds when this many lines all differ. A longer file is a conflict.
const MAX_MERGED_LINES: usize = 200_000;

type Line<'a> = &'a [u8];

/// One side's replacement for some lines of the base.
#[derive(PartialEq)]
struct Splice<'a> {
    old: Range<usize>,
    new: &'a [Line<'a>],
}

/// `None` for a conflict.
pub(crate) fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let texts = [base, ours, theirs];
    let Some(utf16) = Utf16::of(base) else { return merge_bytes(texts) };
    let [base, ours, theirs] = texts.map(|bytes| utf16.decode(bytes));
    let merged = merge_bytes([base?.as_bytes(), ours?.as_bytes(), theirs?.as_bytes()])?;
    Some(utf16.encode(merged.to_str().ok()?))
}

fn merge_bytes(texts: [&[u8]; 3]) -> Option<Vec<u8>> {
    if texts.into_iter().any(|bytes| is_binary(bytes) || bytes.find_iter("\n").count() > MAX_MERGED_LINES) {
        return None;
    }
    let [base, ours, theirs] = texts.map(DiffableStr::tokenize_lines);
    let mut all = splices(&base, &ours);
    all.extend(splices(&base, &theirs));
    all.sort_by_key(|splice| (splice.old.start, splice.old.end));
    all.dedup();
    if all.windows(2).any(|pair| collide(&base, &pair[0], &pair[1])) {
        return None;
    }
    let (mut merged, mut at) = (Vec::<Line>::new(), 0);
    for Splice { old, new } in all {
        merged.extend(base[at..old.start].iter().chain(new));
        at = old.end;
    }
    merged.extend(&base[at..]);
    // A line that one side left unterminated must not run into one that the other added.
    let is_whole = merged.iter().rev().skip(1).all(|line| line.ends_with_newline());
    is_whole.then(|| merged.concat())
}

fn splices<'a>(base: &[Line<'a>], side: &'a [Line<'a>]) -> Vec<Splice<'a>> {
    let is_change = |op: &DiffOp| op.tag() != DiffTag::Equal;
    let diff = TextDiff::from_slices(base, side);
    let (mut splices, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for ops in diff.ops().chunk_by(|a, b| is_change(a) == is_change(b)) {
        let old = old_at..old_at + ops.iter().map(|op| op.old_range().len()).sum::<usize>();
        let new = new_at..new_at + ops.iter().map(|op| op.new_range().len()).sum::<usize>();
        (old_at, new_at) = (old.end, new.end);
        if ops.iter().any(is_change) {
            splices.push(Splice { old, new: &side[new] });
        }
    }
    splices
}

fn collide(base: &[Line], upper: &Splice, lower: &Splice) -> bool {
    if upper.old.end != lower.old.start {
        return upper.old.end > lower.old.start;
    }
    // Both may have added lines at this spot, and nothing says in which order.
    let grows = |splice: &Splice| splice.new.len() > splice.old.len();
    let is_unordered = (upper.old.is_empty() || lower.old.is_empty()) && grows(upper) && grows(lower);
    // Among repeated lines, a diff could as well have put the change inside its neighbour.
    let slides_down =
        upper.added_or_removed(base).first().is_some_and(|line| base[lower.old.clone()].first() == Some(line));
    let slides_up =
        lower.added_or_removed(base).last().is_some_and(|line| base[upper.old.clone()].last() == Some(line));
    is_unordered || slides_down || slides_up
}

impl<'a> Splice<'a> {
    /// Empty if it both adds and removes lines.
    fn added_or_removed(&self, base: &'a [Line<'a>]) -> &'a [Line<'a>] {
        match (&base[self.old.clone()], self.new) {
            ([], lines) | (lines, []) => lines,
            _ => &[],
        }
    }
}
