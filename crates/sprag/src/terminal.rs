//! Writes to the terminal. Text from a model, a file or a command is shown, never obeyed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
pub(crate) use sprag_tui::{counted, escape_controls};

use crate::output;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// Text on stderr. Progress that nobody reads must not stop the work, so a failure is ignored.
pub(crate) fn put(style: Style, text: &str) {
    let style = if AutoStream::choice(&io::stderr()) == ColorChoice::Never { PLAIN } else { style };
    let _ = output::stderr().write_all(format!("{style}{}{style:#}", escape_controls(text)).as_bytes());
}

/// A line on stderr.
pub(crate) fn note(style: Style, text: &str) {
    put(style, &format!("{text}\n"));
}

pub(crate) fn warn(warning: impl Display) {
    note(YELLOW, &format!("warning: {warning}"));
}

/// A line on stdout, unchanged unless that is a terminal. A reader that has left is no failure.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let line = if io::stdout().is_terminal() { escape_controls(text) + "\n" } else { format!("{text}\n") };
    let written = output::stdout().write_all(line.as_bytes());
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// At most `max_lines` of a unified diff on stderr, in colour, each as `shorten` leaves it.
pub(crate) fn diff(diff: &str, max_lines: usize, shorten: fn(&str) -> String) {
    let mut is_in_header = false;
    // A file's header is shown as its one line that names it.
    let mut lines = diff.lines().filter(|line| {
        is_in_header = line.starts_with("diff --git ") || (is_in_header && !line.starts_with("@@"));
        !(is_in_header && (line.starts_with("--- ") || line.starts_with("+++ ")))
    });
    for line in lines.by_ref().take(max_lines) {
        let (style, line) = match (line.as_bytes(), line.strip_prefix("diff --git ")) {
            (_, Some(names)) => (BOLD, names.rsplit_once(" b/").map_or(names, |(_, name)| name)),
            ([b'+', ..], _) => (GREEN, line),
            ([b'-', ..], _) => (RED, line),
            ([b'@', ..], _) => (CYAN, line),
            _ => (PLAIN, line),
        };
        note(style, &format!("  {}", shorten(line)));
    }
    match lines.count() {
        0 => {}
        more => note(DIM, &format!("  … {more} more lines")),
    }
}
