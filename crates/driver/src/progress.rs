//! What is told of a task while it runs.

use crate::Progress;

const MAX_LINE_CHARS: usize = 200;

pub type OnProgress<'a> = dyn FnMut(Progress<'_>) + Send + 'a;

/// A call on one line.
pub(crate) fn call_line(tool: &str, about: &str) -> String {
    let first: String = about.lines().next().unwrap_or_default().chars().take(MAX_LINE_CHARS).collect();
    let cut = if first.len() < about.trim_end().len() { " …" } else { "" };
    format!("{tool} {first}{cut}").trim_end().into()
}
