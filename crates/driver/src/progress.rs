//! What is told of a task while it runs.

use sprag_core::{Millis, Objection, SessionId, Spend};

const MAX_LINE_CHARS: usize = 200;

/// What happens while an agent works.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    /// More of the agent's own words.
    Text(&'a str),
    /// One line about a call that has begun.
    Call(&'a str),
    /// One line from the driver, such as why it tries again.
    Note(&'a str),
    /// The built-in agent's session for the task.
    Session(&'a SessionId),
    /// All that the task has cost so far, failed attempts included. It replaces the figure before.
    Spent(Spend),
    /// A provider has failed, and is asked again at `until`.
    Waiting { cause: &'a str, until: Millis },
}

pub type OnProgress<'a> = dyn FnMut(Progress<'_>) + Send + 'a;

/// A call on one line.
pub(crate) fn call_line(tool: &str, about: &str) -> String {
    let first: String = about.lines().next().unwrap_or_default().chars().take(MAX_LINE_CHARS).collect();
    let cut = if first.len() < about.trim_end().len() { " …" } else { "" };
    format!("{tool} {first}{cut}").trim_end().into()
}

pub(crate) fn refusal_line(call: &str, objection: &Objection) -> String {
    format!("Refused {call}: {}", objection.for_person)
}
