//! A call as rows: what it is about, and what came of it.

use ratatui::style::Style;
use sprag_core::{Ask, Call, CallStatus, EXTERNAL, Outcome, Session, Todo, ToolKind, Turn};
use sprag_engine::{kind_of, title_of};

use crate::diff::Diff;
use crate::figures;
use crate::row::{Fold, Row};
use crate::theme::{ACCENT, BAD, BOLD, CHOSEN, DIM, GOOD, NOTICE, PLAIN};
use crate::untrusted::stripped;

const LIVE_OUTPUT_LINES: usize = 6;
const GUTTER: &str = "  │ ";

/// How much of a call's output and diff is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Detail {
    output_lines: usize,
    diff_rows: usize,
}

impl Detail {
    pub(super) const BRIEF: Self = Self { output_lines: 6, diff_rows: 40 };
    /// Its diff was shown for approval.
    pub(super) const APPROVED: Self = Self { diff_rows: 0, ..Self::BRIEF };
    pub(super) const WHOLE: Self = Self { output_lines: usize::MAX, diff_rows: usize::MAX };
}

pub(super) fn running(call: &Call, directory: &str, spinner: &str, output: &str) -> Vec<Row> {
    let title = heading(&call.tool, &subject(&call.tool, &call.arguments, directory)).folded(Fold::Cut);
    let start = output.trim_end().rmatch_indices('\n').nth(LIVE_OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
    let output = output_rows(&output[start..], LIVE_OUTPUT_LINES, DIM);
    [title.led(format!("{spinner} "), ACCENT)].into_iter().chain(output).collect()
}

pub(super) fn finished(call: &Call, outcome: &Outcome, directory: &str, detail: Detail) -> Vec<Row> {
    let subject = subject(&call.tool, &call.arguments, directory);
    let mut title = heading(&call.tool, &subject);
    if detail != Detail::WHOLE && subject.contains('\n') {
        title = title.folded(Fold::Cut);
    }
    let mut body = Vec::new();
    let is_completed = outcome.status == CallStatus::Completed;
    let is_good = is_completed && (call.tool != "bash" || outcome.exit().code == Some(0));
    if let Some(todos) = outcome.todos() {
        body.extend(todos.iter().map(|todo| todo_row(todo).led("  ", PLAIN)));
    } else if !is_good || detail == Detail::WHOLE || !is_routine(&call.tool) {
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
        body.extend(rows.into_iter().take(detail.diff_rows).map(|row| row.led("  ", PLAIN)));
        body.extend((hidden > 0 && detail.diff_rows > 0).then(|| more(hidden).led("  ", PLAIN)));
    }
    let (mark, style) = if is_good { ("● ", GOOD) } else { ("✗ ", BAD) };
    [title.led(mark, style)].into_iter().chain(body).collect()
}

/// Enough to tell which request a dialog is about, when other cards have come in between.
pub(super) fn gist(ask: &Ask, directory: &str) -> String {
    let subject = subject(&ask.tool, &ask.arguments, directory);
    let first = format!("{:.60}", subject.lines().next().unwrap_or_default());
    let rest = match subject.lines().count() {
        lines @ 2.. => format!(" … ({lines} lines, shown above)"),
        _ if first.len() < subject.len() => " … (shown above)".into(),
        _ => String::new(),
    };
    format!("{} {first}{rest}", ask.tool)
}

/// What a person is asked to allow. Nothing is stripped.
pub(super) fn request(ask: &Ask, directory: &str) -> Vec<Row> {
    let subject = subject(&ask.tool, &ask.arguments, directory);
    let mut rows = vec![heading(&ask.tool, &subject).led("? ", NOTICE)];
    if kind_of(&ask.tool).is_none() {
        rows.push(Row::new(&ask.arguments, PLAIN).barred(GUTTER));
    }
    let arguments: serde_json::Value = serde_json::from_str(&ask.arguments).unwrap_or_default();
    if let Some(folder) = arguments["workdir"].as_str().filter(|folder| !["", ".", directory].contains(folder)) {
        rows.push(Row::new(format!("It runs in {folder}"), NOTICE).led("  ", PLAIN));
    }
    for need in ask.request.needs.iter().filter(|need| need.permission != sprag_engine::permission_of(&ask.tool)) {
        let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
        let why = match &*need.permission {
            EXTERNAL => "It reaches outside the project".into(),
            "doom_loop" => "It repeats earlier calls".into(),
            other => format!("It needs {other}"),
        };
        rows.push(Row::new(format!("{why}: {}", subjects.join(", ")), NOTICE).led("  ", PLAIN));
    }
    if ask.request.might_be_denied {
        rows.push(Row::new("It may do something that a rule denies.", NOTICE).led("  ", PLAIN));
    }
    let diff = ask.request.diff.iter().flat_map(|diff| Diff::read(diff, &subject).rows);
    rows.into_iter().chain(diff.map(|row| row.led("  ", PLAIN))).collect()
}

pub(super) fn latest_calls(session: &Session) -> String {
    let calls: Vec<_> = session.turns.last().into_iter().flat_map(Turn::calls).collect();
    let line = |call: &&Call| {
        let subject = subject(&call.tool, &call.arguments, &session.setup.directory);
        format!("{} {}\n", call.tool, subject.lines().next().unwrap_or_default())
    };
    calls[calls.len().saturating_sub(LIVE_OUTPUT_LINES)..].iter().map(line).collect()
}

pub(super) fn todo_row(todo: &Todo) -> Row {
    let (mark, style) = match &*todo.status {
        "completed" => ("[x] ", DIM),
        "in_progress" => ("[>] ", CHOSEN),
        "cancelled" => ("[-] ", DIM.crossed_out()),
        _ => ("[ ] ", PLAIN),
    };
    Row::new(stripped(&todo.content), style).led(mark, style)
}

/// When it succeeds, its output is of no interest to a person.
fn is_routine(tool: &str) -> bool {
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

/// The end of an output, where its verdict usually is.
fn output_rows(text: &str, most: usize, style: Style) -> Vec<Row> {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let hidden = lines.len().saturating_sub(most);
    // An error is worth its whole line.
    let fold = if most == usize::MAX || style == BAD { Fold::Words } else { Fold::Cut };
    let shown = lines[hidden..].iter().map(|line| Row::new(stripped(line), style).folded(fold));
    (hidden > 0).then(|| more(hidden)).into_iter().chain(shown).map(|row| row.barred(GUTTER)).collect()
}

fn more(lines: usize) -> Row {
    Row::new(format!("… {} (ctrl-o shows all)", figures::counted(lines, "more line")), DIM)
}
