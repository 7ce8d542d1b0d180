//! A unified diff as coloured rows, with line numbers.

use crate::row::{Row, Wrap};
use crate::theme::{BAD, BOLD, DIM, GOOD, NOTICE, PLAIN};

/// What git writes above the hunks and a reader does not need.
const NOISE: [&str; 4] = ["--- ", "+++ ", "index ", "new file mode 100644"];
/// A row takes far more memory than its text.
const MAX_ROWS: usize = 50_000;

#[derive(Default)]
pub(crate) struct Diff {
    pub(crate) rows: Vec<Row>,
    /// For each row, its line number in the new file.
    pub(crate) line_numbers: Vec<u64>,
    pub(crate) added: usize,
    pub(crate) removed: usize,
}

impl Diff {
    /// A file's name is left out if it is `known`.
    pub(crate) fn read(text: &str, known: &str) -> Self {
        let mut diff = Self::default();
        let (mut old, mut new, mut is_in_header) = (0, 0, true);
        for line in text.lines() {
            if diff.rows.len() == MAX_ROWS {
                diff.rows.push(cut_notice());
                break;
            }
            let numbered = |number: u64, style| Row::new(line, style).prefixed(format!("{number:>4} "), DIM);
            let row = if let Some(names) = line.strip_prefix("diff --git ") {
                is_in_header = true;
                let name = names.rsplit_once(" b/").map_or(names, |(_, name)| name);
                (name != known).then(|| Row::new(name, BOLD))
            } else if let Some(starts) = hunk_starts(line) {
                (old, new) = starts;
                (!std::mem::take(&mut is_in_header)).then(|| Row::new("   ⋮", DIM))
            } else if is_in_header {
                (!NOISE.iter().any(|noise| line.starts_with(noise))).then(|| Row::new(line, NOTICE))
            } else if line.starts_with('+') {
                (new, diff.added) = (new + 1, diff.added + 1);
                Some(numbered(new - 1, GOOD))
            } else if line.starts_with('-') {
                (old, diff.removed) = (old + 1, diff.removed + 1);
                Some(numbered(old - 1, BAD))
            } else if line.starts_with(' ') {
                (old, new) = (old + 1, new + 1);
                Some(numbered(new - 1, PLAIN))
            } else {
                // This is either git's note on a missing last newline, or a notice that the diff was truncated.
                Some(Row::new(line, if line.starts_with('\\') { DIM } else { NOTICE }).prefixed("     ", PLAIN))
            };
            if let Some(row) = row {
                diff.rows.push(row.wrapped(Wrap::Anywhere));
                diff.line_numbers.push(new.saturating_sub(1));
            }
        }
        diff
    }
}

pub(crate) fn cut_notice() -> Row {
    Row::new("The rest of this diff is not shown.", NOTICE)
}

/// The first old and new line in `@@ -12,3 +14,4 @@`.
fn hunk_starts(line: &str) -> Option<(u64, u64)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse::<u32>().ok().map(u64::from);
    start(old).zip(start(new))
}
