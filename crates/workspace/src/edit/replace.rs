//! Replaces a piece of text in a file: exactly if it can, else loosely.

use bstr::ByteSlice;

use super::lines::{self, Line};
use super::{Edited, Mismatch, loose};
use crate::disk::MAX_FILE_BYTES;

pub(super) fn replace(text: &[u8], old: &str, new: &str, all: bool) -> Result<Edited, Mismatch> {
    // The file's byte order mark is not in `text`, though the model may have copied it.
    let old = old.strip_prefix('\u{feff}').filter(|rest| !rest.is_empty() && !text.contains_str(old)).unwrap_or(old);
    // A model that spells out carriage returns means its line endings to be taken literally.
    let literal = old.contains('\r') && text.contains_str(old);
    let flatten = |bytes: &[u8]| if literal { bytes.to_vec() } else { bytes.replace("\r\n", "\n") };
    let (haystack, needle) = (flatten(text), flatten(old.as_bytes()));
    let starts: Vec<usize> =
        if all { haystack.find_iter(&needle).collect() } else { loose::overlapping(&haystack, &needle).collect() };
    if starts.is_empty() {
        return replace_loosely(text, old, new);
    }
    if starts.len() > 1 && !all {
        return Err(Mismatch::ambiguous(starts.iter().map(|&start| haystack[..start].find_iter("\n").count())));
    }
    if starts.len().saturating_mul(new.len()) as u64 > MAX_FILE_BYTES {
        return Err(Mismatch::TooLarge);
    }

    // Where each CRLF that was flattened lies in the haystack.
    let flattened: Vec<usize> = text.find_iter("\r\n").filter(|_| !literal).zip(0..).map(|(at, n)| at - n).collect();
    let in_text = |offset: usize| offset + flattened.partition_point(|&at| at < offset);
    let (new_lines, ending) = (lines::split(new.as_bytes()), lines::usual_ending(text));
    let (mut bytes, mut copied) = (Vec::with_capacity(text.len()), 0);
    for start in starts {
        let (start, end) = (in_text(start), in_text(start + needle.len()));
        bytes.extend_from_slice(&text[copied..start]);
        if flattened.is_empty() {
            bytes.extend_from_slice(new.as_bytes());
        } else {
            let found = lines::split(&text[start..end]);
            bytes.extend(lines::rewrite(&found, &found, &new_lines, ending));
        }
        copied = end;
    }
    bytes.extend_from_slice(&text[copied..]);
    Ok(Edited { bytes, loose_line: None })
}

fn replace_loosely(text: &[u8], old: &str, new: &str) -> Result<Edited, Mismatch> {
    if old.trim().is_empty() {
        return Err(Mismatch::missing(old));
    }
    let file = lines::split(text);
    let (mut old_lines, mut new_lines) = (lines::split(old.as_bytes()), lines::split(new.as_bytes()));
    let takes_ending = old_lines.pop_if(|last| last.text.is_empty()).is_some();
    let start = match loose::find(&file, &old_lines, loose::loose_key)[..] {
        [] => return Err(Mismatch::missing(old)),
        [start] => start,
        ref starts => return Err(Mismatch::ambiguous(starts.iter().copied())),
    };
    let end = start + old_lines.len();
    let mut found = file[start..end].to_vec();
    let mut kept_ending = Line::EMPTY;
    if takes_ending && end < file.len() {
        found.push(Line::EMPTY);
        old_lines.push(Line::EMPTY);
    } else {
        kept_ending.ending = file[end - 1].ending;
        // The model gave an ending to a last line that has none.
        if takes_ending && new_lines.pop_if(|last| last.text.is_empty()).is_some() {
            new_lines.last_mut().into_iter().for_each(|last| last.ending = b"");
        }
    }
    let rewritten = loose::rewrite(&file, &found, &old_lines, &new_lines, lines::usual_ending(text));
    let mut bytes = Vec::with_capacity(text.len());
    lines::append(&mut bytes, &file[..start]);
    bytes.extend(rewritten.ok_or(Mismatch::Inexact { line: start + 1 })?);
    lines::append(&mut bytes, &[kept_ending]);
    lines::append(&mut bytes, &file[end..]);
    Ok(Edited { bytes, loose_line: Some(start + 1) })
}
