//! Finds the secrets in the text of a `.env` file.
//!
//! The dotenv crates stop at a line of another dialect, expand variables, and return only the decoded value. Masking
//! must read on, and needs each value as it is written too.

use std::path::Path;

use super::names;
use super::scan::Scan;

const EXAMPLE_WORDS: &str = "example examples sample template tpl tmpl dist schema";
/// `.env.ts` is source code.
const SOURCE_ENDINGS: &str = "js mjs cjs ts py rs go md";

/// Whether a file of this name holds variables, and is no example.
pub fn is_dotenv(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let is_named = [".env.", ".env-", ".env_", ".envrc."].iter().any(|start| name.starts_with(start))
        || name.ends_with(".env")
        || matches!(name, ".envrc" | ".flaskenv" | ".dev.vars");
    is_named
        && !name.split(['.', '-', '_']).any(|word| names::is_among(EXAMPLE_WORDS, word))
        && !name.rsplit('.').next().is_some_and(|ending| names::is_among(SOURCE_ENDINGS, ending))
}

/// `text` has no byte order mark, and its lines end in `\n`.
pub(super) fn read(text: &str, scan: &mut Scan) {
    let mut rest = text;
    while !rest.is_empty() {
        let line_end = rest.find('\n').map_or(rest.len(), |at| at + 1);
        let Some(assignment) = Assignment::at(rest, line_end) else {
            rest = &rest[line_end..];
            continue;
        };
        scan.add(assignment.name, assignment.label, assignment.value);
        rest = &rest[line_end.max(assignment.end)..];
    }
}

struct Assignment<'a> {
    name: &'a str,
    /// From the name to the value, with the opening quote.
    label: &'a str,
    /// As written.
    value: &'a str,
    /// The offset after the value.
    end: usize,
}

impl<'a> Assignment<'a> {
    /// The assignment on the first line. One that is commented out counts, since its value may well still work.
    fn at(text: &'a str, line_end: usize) -> Option<Self> {
        let line = &text[..line_end];
        let bare = line.trim_start_matches([' ', '\t', '#']);
        let bare = bare.strip_prefix("export ").unwrap_or(bare).trim_start();
        let (name, after) = bare.split_once(['=', ':'])?;
        let name = name.trim_end();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)) {
            return None;
        }
        let (name_at, after) = (line_end - bare.len(), after.trim_start_matches([' ', '\t']));
        let is_comment = line[..name_at].contains('#');
        if is_comment && !bare[name.len()..].starts_with('=') {
            return None;
        }
        let value_at = line_end - after.len();
        let (start, end) = match quoted_length(if is_comment { after } else { &text[value_at..] }) {
            Some(length) => (value_at + 1, value_at + 1 + length),
            None => {
                let comment = [" #", "\t#"].iter().filter_map(|mark| after.find(mark)).min();
                (value_at, value_at + after[..comment.unwrap_or(after.len())].trim_end().len())
            }
        };
        Some(Self { name, label: &text[name_at..start], value: &text[start..end], end })
    }
}

/// The length of what stands between the quotes that `text` starts with. `None` without them, or if they never close.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.bytes().next().filter(|byte| b"\"'`".contains(byte))?;
    let mut is_escaped = false;
    let length = text.bytes().skip(1).position(|byte| {
        let closes = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped && quote == b'"';
        closes
    })?;
    // A quote that was left open would otherwise swallow the lines up to the next value's opening quote.
    let after = text[length + 2..].trim_start_matches([' ', '\t', ';']);
    (!text[..length + 1].contains('\n') || after.is_empty() || after.starts_with(['\n', '#'])).then_some(length)
}
