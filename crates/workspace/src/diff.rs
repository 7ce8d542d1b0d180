//! Shows changes as a git-style unified diff.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use similar::TextDiff;
use sprag_core::{Change, Version};

use crate::Workspace;
use crate::disk::Body;
use crate::encoding::Utf16;

/// A longer diff is cut, and says so.
const MAX_DIFF_BYTES: usize = 1 << 20;
/// Work on lines takes far more memory than a short line does.
pub(crate) const MAX_LINES: usize = 1_000_000;
/// After this long a diff is still right, but no longer the shortest.
pub(crate) const DIFF_DEADLINE: Duration = Duration::from_millis(500);

impl Workspace {
    /// `None` unless it is a text file in UTF-8 or UTF-16 whose contents were kept.
    pub fn text_of(&self, version: &Version) -> Option<String> {
        match self.contents.load(version)? {
            Body::File { bytes, .. } => {
                String::from_utf8(without_utf16(&bytes).into()).ok().filter(|text| !is_binary(text.as_bytes()))
            }
            _ => None,
        }
    }

    /// For people to read: bytes that are not UTF-8 are replaced, and binary files are only named.
    pub fn diff(&self, changes: &[Change]) -> String {
        let deadline = Instant::now() + DIFF_DEADLINE;
        let mut out = String::new();
        for (index, change) in changes.iter().enumerate() {
            let path = &change.path;
            match (self.contents.load(&change.before), self.contents.load(&change.after)) {
                (Some(before @ Body::File { .. }), Some(after @ Body::Symlink { .. }))
                | (Some(before @ Body::Symlink { .. }), Some(after @ Body::File { .. })) => {
                    out += &file_diff(path, &before, &Body::Absent, deadline);
                    out += &file_diff(path, &Body::Absent, &after, deadline);
                }
                (Some(before), Some(after)) => out += &file_diff(path, &before, &after, deadline),
                _ => out += &format!("{}Changed, but the contents were not kept\n", heading(path)),
            }
            if out.len() > MAX_DIFF_BYTES {
                let end = out.as_bytes()[..MAX_DIFF_BYTES].iter().rposition(|&byte| byte == b'\n');
                out.truncate(end.map_or(0, |end| end + 1));
                out += &match changes.len() - index - 1 {
                    0 => "[diff cut here]\n".into(),
                    more => format!("[diff cut here; {more} more files changed]\n"),
                };
                break;
            }
        }
        out
    }
}

fn without_utf16(bytes: &[u8]) -> Cow<'_, [u8]> {
    Utf16::of(bytes).and_then(|utf16| utf16.decode(bytes)).map_or(bytes.into(), |text| text.into_bytes().into())
}

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.contains(&0)
}

pub(crate) fn has_too_many_lines(bytes: &[u8]) -> bool {
    bytes.len() > MAX_LINES && bytes.lines().nth(MAX_LINES).is_some()
}

fn file_diff(path: &str, before: &Body, after: &Body, deadline: Instant) -> String {
    let ((old_mode, old), (new_mode, new)) = (as_git_sees(before), as_git_sees(after));
    let mut out = heading(path);
    match (old_mode, new_mode) {
        (None, Some(mode)) => out += &format!("new file mode {mode:o}\n"),
        (Some(mode), None) => out += &format!("deleted file mode {mode:o}\n"),
        (Some(old), Some(new)) if old != new => out += &format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => {}
    }
    if old == new {
        return out;
    }
    let side = |prefix, mode: Option<u32>| mode.map_or("/dev/null".to_owned(), |_| label(prefix, path));
    let (from, to) = (side('a', old_mode), side('b', new_mode));
    let (old, new) = (&*without_utf16(old), &*without_utf16(new));
    if old == new {
        return out + "Only the encoding changed\n";
    }
    if is_binary(old) || is_binary(new) {
        return out + &format!("Binary files {from} and {to} differ\n");
    }
    if has_too_many_lines(old) || has_too_many_lines(new) {
        return out + &format!("Changed, but over {MAX_LINES} lines long\n");
    }
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old, new);
    out + &diff.unified_diff().header(&from, &to).to_string()
}

fn as_git_sees(body: &Body) -> (Option<u32>, &[u8]) {
    match body {
        Body::Absent => (None, b""),
        Body::File { bytes, mode } => (Some(if mode & 0o100 == 0 { 0o100644 } else { 0o100755 }), bytes),
        Body::Symlink { target } => (Some(0o120000), target.as_bytes()),
    }
}

fn heading(path: &str) -> String {
    format!("diff --git {} {}\n", label('a', path), label('b', path))
}

/// Quoted as git would, so that a file's name cannot pass for lines of the diff.
fn label(prefix: char, path: &str) -> String {
    let label = format!("{prefix}/{}", path.trim_start_matches('/'));
    let is_special = |c: char| c.is_ascii_control() || c == '"' || c == '\\';
    if !label.contains(is_special) {
        return label;
    }
    let escaped = label.chars().map(|c| if is_special(c) { format!("\\{:03o}", c as u32) } else { c.to_string() });
    format!("\"{}\"", escaped.collect::<String>())
}
