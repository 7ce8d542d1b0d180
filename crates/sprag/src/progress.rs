//! Shows a turn on stderr as it happens.

use std::io::{self, IsTerminal};

use anstyle::Style;
use sprag_core::{Author, Call, CallState, CallStatus, Channel, Mask, Outcome, Update, UserNotice};
use sprag_engine::{SessionHandle, title_of};

use crate::terminal::{self, BOLD, DIM, PLAIN, RED, YELLOW};

const MAX_DIFF_LINES: usize = 60;
const OUTPUT_TAIL_LINES: usize = 8;
const MAX_LINE_CHARS: usize = 200;

pub(crate) struct ProgressPrinter {
    session: SessionHandle,
    /// With stdout on the terminal too, text is shown as it streams and the answer is not printed again.
    streams: bool,
    /// The text of the current reply.
    reply: String,
    is_mid_line: bool,
}

/// A call on one line. Its arguments are stored as the model wrote them, so they go through `mask`.
pub(crate) fn call_title(tool: &str, arguments: &str, mask: &Mask) -> String {
    let about = mask.masked(&title_of(tool, arguments).unwrap_or_default());
    clip(&if tool == "bash" { format!("$ {about}") } else { format!("→ {tool} {about}") })
}

fn clip(text: &str) -> String {
    let text = text.trim_end();
    let line: String = text.lines().next().unwrap_or_default().chars().take(MAX_LINE_CHARS).collect();
    if line.len() < text.len() { line + " …" } else { line }
}

impl ProgressPrinter {
    pub(crate) fn new(session: &SessionHandle) -> Self {
        let streams = io::stdout().is_terminal() && io::stderr().is_terminal();
        Self { session: session.clone(), streams, reply: String::new(), is_mid_line: false }
    }

    pub(crate) fn show(&mut self, update: &Update) {
        match update {
            Update::StepStarted { author: Author::Model, .. } => self.reply.clear(),
            Update::Text { channel: Channel::Text, text, .. } => {
                self.reply += text;
                if self.streams {
                    self.write_text(text);
                }
            }
            Update::TextWithdrawn { .. } => {
                if !std::mem::take(&mut self.reply).is_empty() && self.streams {
                    self.note(YELLOW, Update::WITHDRAWN);
                }
            }
            Update::ReplyFinished { has_calls, .. } => {
                // A reply without calls is the answer, which belongs on stdout.
                if *has_calls && !self.streams {
                    self.write_text(&self.reply.clone());
                }
                self.end_line();
            }
            Update::Call { call, .. } => self.show_call(call),
            Update::Notice(notice @ UserNotice::Compacted) => self.note(DIM, &notice.to_string()),
            other => other.note().into_iter().for_each(|note| self.note(YELLOW, &note)),
        }
    }

    /// Prints a note on a line of its own, even in the middle of streamed text.
    pub(crate) fn note(&mut self, style: Style, text: &str) {
        self.end_line();
        terminal::note(style, text);
    }

    pub(crate) fn answer(&mut self, answer: &str) -> io::Result<()> {
        if self.streams && self.reply == answer { Ok(()) } else { terminal::print(answer.trim_end()) }
    }

    fn write_text(&mut self, text: &str) {
        terminal::put(PLAIN, text);
        self.is_mid_line = !text.is_empty() && !text.ends_with('\n');
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            terminal::put(PLAIN, "\n");
        }
    }

    fn show_call(&mut self, call: &Call) {
        let never_started = call.outcome().is_some() && call.started_at.is_none();
        if call.state == CallState::Started || never_started {
            self.note(BOLD, &call_title(&call.tool, &call.arguments, &self.session.mask()));
        }
        call.outcome().into_iter().for_each(|outcome| self.show_outcome(&call.tool, outcome));
    }

    fn show_outcome(&mut self, tool: &str, outcome: &Outcome) {
        let lines: Vec<_> = outcome.text.lines().collect();
        if outcome.status != CallStatus::Completed {
            self.note(RED, &format!("  {}", clip(lines.last().unwrap_or(&""))));
        } else if tool == "bash" {
            for line in &lines[lines.len().saturating_sub(OUTPUT_TAIL_LINES)..] {
                self.note(DIM, &format!("  {}", clip(&anstream::adapter::strip_str(line).to_string())));
            }
        }
        if let Some(diff) = &outcome.files.diff {
            terminal::diff(diff, MAX_DIFF_LINES, clip);
        }
    }
}
