//! Draws a call as a card: a title row, with its output or diff beneath.

use ratatui::style::Style;
use sprag_core::{Ask, Call, CallStatus, EXTERNAL, Outcome, Session, Todo, ToolDetail, ToolKind, Turn};
use sprag_engine::{kind_of, title_of};

use crate::diff::Diff;
use crate::numbers;
use crate::row::{Row, Wrap};
use crate::theme::{ACCENT, BAD, BOLD, DIM, GOOD, HIGHLIGHT, NOTICE, PLAIN};
use crate::untrusted::stripped;

const LIVE_OUTPUT_LINES: usize = 6;
const GUTTER: &str = "  │ ";

/// How much of a call's output and diff is shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Detail {
    output_lines: usize,
    diff_rows: usize,
}

impl Detail {
    pub(crate) const BRIEF: Self = Self { output_lines: 6, diff_rows: 40 };
    /// Without the diff, which was shown when the call was approved.
    pub(crate) const APPROVED: Self = Self { diff_rows: 0, ..Self::BRIEF };
    pub(crate) const FULL: Self = Self { output_lines: usize::MAX, diff_rows: usize::MAX };
}

pub(crate) fn running(call: &Call, directory: &str, spinner: &str, output: &str) -> Vec<Row> {
    let title = heading(&call.tool, &subject(&call.tool, &call.arguments, directory)).wrapped(Wrap::Cut);
    let start = output.trim_end().rmatch_indices('\n').nth(LIVE_OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
    let output = output_rows(&output[start..], LIVE_OUTPUT_LINES, DIM);
    [title.prefixed(format!("{spinner} "), ACCENT)].into_iter().chain(output).collect()
}

pub(crate) fn finished(call: &Call, outcome: &Outcome, directory: &str, detail: Detail) -> Vec<Row> {
    let subject = subject(&call.tool, &call.arguments, directory);
    let mut title = heading(&call.tool, &subject);
    if detail != Detail::FULL && subject.contains('\n') {
        title = title.wrapped(Wrap::Cut);
    }
    let mut body = Vec::new();
    let is_completed = outcome.status == CallStatus::Completed;
    let is_job = outcome.detail == ToolDetail::Job;
    let is_good = is_completed && (call.tool != "bash" || is_job || outcome.exit().code == Some(0));
    if let Some(todos) = outcome.todos() {
        body.extend(todos.iter().map(|todo| todo_row(todo).prefixed("  ", PLAIN)));
    } else if !is_good || detail == Detail::FULL || !hides_output(&call.tool) {
        let text = outcome.text.strip_suffix("[Exit code 0]").unwrap_or(&outcome.text);
        body.extend(output_rows(text, detail.output_lines, if is_completed { DIM } else { BAD }));
    }
    if let Some(found) = outcome.found() {
        title = title.and(format!("  {found} found"), DIM);
    }
    if let Some(diff) = &outcome.files.diff {
        let Diff { rows, added, removed, .. } = Diff::read(diff, &subject);
        title = title.and(format!("  +{added}"), GOOD).and(format!(" -{removed}"), BAD);
        let hidden = rows.len().saturating_sub(detail.diff_rows);
        body.extend(rows.into_iter().take(detail.diff_rows).map(|row| row.prefixed("  ", PLAIN)));
        body.extend((hidden > 0 && detail.diff_rows > 0).then(|| more(hidden).prefixed("  ", PLAIN)));
    }
    let (mark, style) = if is_good { ("● ", GOOD) } else { ("✗ ", BAD) };
    [title.prefixed(mark, style)].into_iter().chain(body).collect()
}

/// Enough to tell which request a dialog is about, when other cards have come in between.
pub(crate) fn short_title(ask: &Ask, directory: &str) -> String {
    let subject = subject(&ask.tool, &ask.arguments, directory);
    let first = format!("{:.60}", subject.lines().next().unwrap_or_default());
    let rest = match subject.lines().count() {
        lines @ 2.. => format!(" … ({lines} lines, shown above)"),
        _ if first.len() < subject.len() => " … (shown above)".into(),
        _ => String::new(),
    };
    format!("{} {first}{rest}", ask.tool)
}

/// The call that the user is asked to allow. Control codes are not stripped, so that they show as escapes.
pub(crate) fn request(ask: &Ask, directory: &str) -> Vec<Row> {
    let subject = subject(&ask.tool, &ask.arguments, directory);
    let mut rows = vec![heading(&ask.tool, &subject).prefixed("? ", NOTICE)];
    if kind_of(&ask.tool).is_none() {
        rows.push(Row::new(&ask.arguments, PLAIN).with_gutter(GUTTER));
    }
    let arguments: serde_json::Value = serde_json::from_str(&ask.arguments).unwrap_or_default();
    if let Some(folder) = arguments["workdir"].as_str().filter(|folder| !["", ".", directory].contains(folder)) {
        rows.push(Row::new(format!("It runs in {folder}"), NOTICE).prefixed("  ", PLAIN));
    }
    for need in ask.request.needs.iter().filter(|need| need.permission != sprag_core::permission_of(&ask.tool)) {
        let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
        let why = match &*need.permission {
            EXTERNAL => "It reaches outside the project".into(),
            sprag_core::DOOM_LOOP => "It repeats earlier calls".into(),
            other => format!("It needs {other}"),
        };
        rows.push(Row::new(format!("{why}: {}", subjects.join(", ")), NOTICE).prefixed("  ", PLAIN));
    }
    if ask.request.might_be_denied {
        rows.push(Row::new("It may do something that a rule denies.", NOTICE).prefixed("  ", PLAIN));
    }
    let diff = ask.request.diff.iter().flat_map(|diff| Diff::read(diff, &subject).rows);
    rows.into_iter().chain(diff.map(|row| row.prefixed("  ", PLAIN))).collect()
}

pub(crate) fn latest_calls(session: &Session) -> String {
    let calls: Vec<_> =
        session.turns.iter().rfind(|it| it.message.kind.asks_model()).into_iter().flat_map(Turn::calls).collect();
    let line = |call: &&Call| {
        let subject = subject(&call.tool, &call.arguments, &session.setup.directory);
        format!("{} {}\n", call.tool, subject.lines().next().unwrap_or_default())
    };
    calls[calls.len().saturating_sub(LIVE_OUTPUT_LINES)..].iter().map(line).collect()
}

pub(crate) fn todo_row(todo: &Todo) -> Row {
    let (mark, style) = match &*todo.status {
        "completed" => ("[x] ", DIM),
        "in_progress" => ("[>] ", HIGHLIGHT),
        "cancelled" => ("[-] ", DIM.crossed_out()),
        _ => ("[ ] ", PLAIN),
    };
    Row::new(stripped(&todo.content), style).prefixed(mark, style)
}

/// Whether the tool's output is hidden when it succeeds.
fn hides_output(tool: &str) -> bool {
    tool == "skill" || matches!(kind_of(tool), Some(ToolKind::Read | ToolKind::Edit | ToolKind::Network))
}

fn subject(tool: &str, arguments: &str, directory: &str) -> String {
    let title = title_of(tool, arguments).unwrap_or_default();
    let inside = title.strip_prefix(directory).and_then(|path| path.strip_prefix('/')).filter(|_| tool != "bash");
    inside.unwrap_or(&title).trim_end().into()
}

fn heading(tool: &str, subject: &str) -> Row {
    let name = match tool {
        "bash" => "$",
        "todowrite" => "todos",
        "apply_patch" => "patch",
        other => other,
    };
    Row::new(name, BOLD).and(format!(" {subject}").trim_end(), PLAIN)
}

/// The last lines of an output, which usually hold the result.
fn output_rows(text: &str, most: usize, style: Style) -> Vec<Row> {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let hidden = lines.len().saturating_sub(most);
    // An error's lines are wrapped and not cut, so that none of it is lost.
    let wrap = if most == usize::MAX || style == BAD { Wrap::Words } else { Wrap::Cut };
    let shown = lines[hidden..].iter().map(|line| Row::new(stripped(line), style).wrapped(wrap));
    (hidden > 0).then(|| more(hidden)).into_iter().chain(shown).map(|row| row.with_gutter(GUTTER)).collect()
}

fn more(lines: usize) -> Row {
    Row::new(format!("… {} (ctrl-o shows all)", numbers::counted(lines, "more line")), DIM)
}
