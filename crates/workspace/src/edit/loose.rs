//! Matches whole lines that a model copied with the wrong spacing or punctuation, and fits its new lines to the file.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::Mismatch;
use super::lines::{self, Line};
use crate::disk::MAX_FILE_BYTES;

/// Spaces to a tab, when the lines at hand do not show it.
const USUAL_TAB_WIDTH: isize = 4;

/// The index of every line at which `wanted` starts, when lines are compared by `key`.
pub(super) fn find(lines: &[Line], wanted: &[Line], key: fn(&[u8], &mut Vec<u8>)) -> Vec<usize> {
    let join = |lines: &[Line]| {
        let mut joined = vec![b'\n'];
        for line in lines {
            key(line.text, &mut joined);
            joined.push(b'\n');
        }
        joined
    };
    let (haystack, needle) = (join(lines), join(wanted));
    let mut counted = (0, 0);
    let to_index = |offset| {
        counted = (offset, counted.1 + haystack[counted.0..offset].find_iter("\n").count());
        counted.1
    };
    overlapping(&haystack, &needle).map(to_index).collect()
}

/// The first few offsets of `needle`. Overlaps count, since each is a place that the model might mean.
pub(super) fn overlapping<'a>(haystack: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let from = move |start: usize| Some(start + haystack.get(start..)?.find(needle)?);
    std::iter::successors(from(0), move |last| from(last + 1)).take(Mismatch::PLACES)
}

pub(super) fn exact_key(text: &[u8], key: &mut Vec<u8>) {
    key.extend_from_slice(text);
}

/// Drops the spacing around a line and flattens typographic characters. Bytes that are not UTF-8 become U+FFFD, which
/// is how the model saw them.
pub(super) fn loose_key(text: &[u8], key: &mut Vec<u8>) {
    for c in text.to_str_lossy().trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').chars() {
        let plain = match c {
            '\u{2018}'..='\u{201b}' => '\'',
            '\u{201c}'..='\u{201f}' => '"',
            '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
            c if c.is_whitespace() => ' ',
            c => c,
        };
        key.extend_from_slice(plain.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Like [`lines::rewrite`] for lines that match loosely. `None` if the new lines cannot be fitted with certainty.
pub(super) fn rewrite(
    file: &[Line],
    found: &[Line],
    old: &[Line],
    new: &[Line],
    ending: &'static [u8],
) -> Option<Vec<u8>> {
    let indents = Indents::learn(file, found, old)?;
    let fit = |lines: &[Line]| {
        let mut fitted = Vec::new();
        for line in lines {
            let (indent, text) = split_indent(line.text);
            if !text.is_empty() {
                fitted.extend(indents.translate(indent)?);
            }
            lines::append(&mut fitted, &[Line { text, ending: line.ending }]);
            // One space of the model's may stand for any number in the file.
            if fitted.len() as u64 > MAX_FILE_BYTES {
                return None;
            }
        }
        Some(fitted)
    };
    let (old, new) = (fit(old)?, fit(new)?);
    let rewritten = lines::rewrite(found, &lines::split(&old), &lines::split(&new), ending);
    // A replacement character in a changed line stands for bytes that the model never saw, and would destroy them.
    let replacements = |text: &[u8]| text.find_iter("\u{fffd}").count();
    (replacements(&rewritten) <= found.iter().map(|line| replacements(line.text)).sum()).then_some(rewritten)
}

fn split_indent(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.find_not_byteset(" \t").unwrap_or(text.len()))
}

/// How the model's indentation corresponds to the file's.
struct Indents<'a> {
    known: BTreeMap<&'a [u8], &'a [u8]>,
    /// What the file indents with, if it does so at all.
    unit: Option<u8>,
    is_verbatim: bool,
}

impl<'a> Indents<'a> {
    /// `None` if the model's lines are nested differently from the file's.
    fn learn(file: &[Line], found: &[Line<'a>], old: &[Line<'a>]) -> Option<Self> {
        let mut known = BTreeMap::new();
        for (found, old) in found.iter().zip(old) {
            let ((actual, _), (given, text)) = (split_indent(found.text), split_indent(old.text));
            if !text.is_empty() && known.insert(given, actual).is_some_and(|earlier| earlier != actual) {
                return None;
            }
        }
        let nests_alike = known.values().is_sorted_by(|outer, inner| outer.len() < inner.len());
        let is_verbatim = known.iter().all(|(given, actual)| given == actual);
        let unit = found.iter().chain(file).find_map(|line| split_indent(line.text).0.first().copied());
        (nests_alike || is_verbatim).then_some(Self { known, unit, is_verbatim })
    }

    /// A depth that the old lines did not have is scaled from those that they did.
    fn translate(&self, indent: &[u8]) -> Option<Vec<u8>> {
        if let Some(actual) = self.known.get(indent) {
            return Some(actual.to_vec());
        }
        if self.is_verbatim {
            return Some(indent.to_vec());
        }
        let mut widths = self.known.iter().map(|(given, actual)| (given.len() as isize, actual.len() as isize));
        let (given, actual) = widths.next()?;
        let given_unit = *self.known.keys().chain([&indent]).find_map(|indent| indent.first())?;
        let unit = self.unit.unwrap_or(given_unit);
        let (per_given, per_actual) = match widths.next() {
            Some((deeper_given, deeper_actual)) => (deeper_given - given, deeper_actual - actual),
            None if unit == given_unit => (1, 1),
            None if given > 0 && actual > 0 => (given, actual),
            None if unit == b'\t' => (USUAL_TAB_WIDTH, 1),
            None => (1, USUAL_TAB_WIDTH),
        };
        let scaled = (indent.len() as isize - given) * per_actual;
        let width = usize::try_from(actual + scaled.checked_div(per_given)?).ok()?;
        (scaled % per_given == 0 && width as u64 <= MAX_FILE_BYTES).then(|| vec![unit; width])
    }
}
