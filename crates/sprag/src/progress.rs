//! Shows a turn on stderr as it happens.

use std::collections::HashMap;
use std::io::{self, IsTerminal};

use anstyle::Style;
use sprag_core::{
    Author, CallId, CallStatus, Channel, Event, Live, Millis, Outcome, PartialReply, Reply, Session, StepId, Turn,
};
use sprag_engine::{Notice, title_of};

use crate::terminal::{self, BOLD, DIM, PLAIN, RED, YELLOW};

const MAX_DIFF_LINES: usize = 60;
const OUTPUT_TAIL_LINES: usize = 8;
const MAX_LINE_CHARS: usize = 200;

pub(crate) struct Progress {
    /// With stdout on the terminal too, text is shown as it streams and the answer is not printed again.
    streams: bool,
    /// What has been shown of the current reply.
    shown: PartialReply,
    is_mid_line: bool,
    /// The current step is a compaction's, whose text is for the model.
    is_summary: bool,
    calls: HashMap<CallId, CallLine>,
}

struct CallLine {
    title: String,
    is_command: bool,
    is_shown: bool,
}

impl CallLine {
    fn new(tool: &str, arguments: &str) -> Self {
        Self { title: call_title(tool, arguments), is_command: tool == "bash", is_shown: false }
    }
}

/// A call on one line.
pub(crate) fn call_title(tool: &str, arguments: &str) -> String {
    let about = title_of(tool, arguments).unwrap_or_default();
    clip(&if tool == "bash" { format!("$ {about}") } else { format!("→ {tool} {about}") })
}

fn clip(text: &str) -> String {
    let text = text.trim_end();
    let line: String = text.lines().next().unwrap_or_default().chars().take(MAX_LINE_CHARS).collect();
    if line.len() < text.len() { line + " …" } else { line }
}

impl Progress {
    /// Starts from the calls that are open now.
    pub(crate) fn of(session: &Session) -> Self {
        let open = session.current_turn().into_iter().flat_map(Turn::open_calls);
        Self {
            streams: io::stdout().is_terminal() && io::stderr().is_terminal(),
            shown: PartialReply::default(),
            is_mid_line: false,
            is_summary: false,
            calls: open.map(|call| (call.id.clone(), CallLine::new(&call.tool, &call.arguments))).collect(),
        }
    }

    pub(crate) fn show(&mut self, notice: &Notice) {
        match notice {
            Notice::Live(live) => {
                if let Live::TextDelta { channel: Channel::Text, offset, text, .. } = &**live {
                    self.stream(*offset, text);
                }
            }
            Notice::Stored(record) => self.show_event(&record.event, record.created_at),
        }
    }

    /// A line of its own, whatever is being streamed.
    pub(crate) fn note(&mut self, style: Style, text: &str) {
        self.end_line();
        terminal::note(style, text);
    }

    pub(crate) fn answer(&mut self, answer: &str) -> io::Result<()> {
        if self.streams && self.shown.on(Channel::Text) == answer { Ok(()) } else { terminal::print(answer.trim_end()) }
    }

    fn show_event(&mut self, event: &Event, at: Millis) {
        match event {
            Event::AnswerRejected { correction, .. } => {
                self.note(YELLOW, &clip(&correction.text.replace("<note>", "").replace("</note>", "")));
            }
            Event::StepStarted { author: Author::Model, .. } | Event::TurnResumed { .. } => {
                self.shown = PartialReply::default()
            }
            Event::TextStreamed { channel: Channel::Text, offset, text, .. } => self.stream(*offset, text),
            Event::StepRetrying { failure, retry_at, .. } => {
                self.shown = PartialReply::default();
                self.note(
                    YELLOW,
                    &format!("Trying again in {:.1} s. The last attempt: {failure}", retry_at.since(at).as_secs_f64()),
                );
            }
            Event::ModelReplaced { model, failure } => {
                self.shown = PartialReply::default();
                self.note(YELLOW, &format!("Going on with {model}. The last model: {failure}"));
            }
            Event::StepStarted { author: Author::Summary, .. } => self.is_summary = true,
            Event::StepFinished { .. } if self.is_summary => self.is_summary = false,
            Event::Compacted(_) => self.note(DIM, "Compacted the history."),
            Event::StepFinished { step, reply, .. } => self.show_reply(step, reply),
            Event::ContextFixed(context) => {
                context.warnings.iter().for_each(|warning| self.note(YELLOW, &format!("warning: {warning}")));
            }
            Event::CallStarted { call, .. } => self.show_call(call),
            Event::CallFinished { call, outcome } => self.show_outcome(call, outcome),
            _ => {}
        }
    }

    fn stream(&mut self, offset: usize, text: &str) {
        if self.streams {
            self.put_text(offset, text);
        }
    }

    fn put_text(&mut self, offset: usize, text: &str) {
        let new = self.shown.extend(Channel::Text, offset, text);
        if !new.is_empty() {
            terminal::put(PLAIN, new);
            self.is_mid_line = !new.ends_with('\n');
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            terminal::put(PLAIN, "\n");
        }
    }

    fn show_reply(&mut self, step: &StepId, reply: &Reply) {
        let proposals = reply.proposals().enumerate();
        self.calls =
            proposals.map(|(n, call)| (CallId::of(step, n), CallLine::new(&call.tool, &call.arguments))).collect();
        // A reply without calls is the answer, which belongs on stdout.
        if self.streams || !self.calls.is_empty() {
            self.put_text(0, &reply.written(Channel::Text));
            self.end_line();
        }
    }

    fn show_call(&mut self, id: &CallId) {
        if let Some(call) = self.calls.get_mut(id).filter(|call| !call.is_shown) {
            call.is_shown = true;
            terminal::note(BOLD, &call.title);
        }
    }

    fn show_outcome(&mut self, id: &CallId, outcome: &Outcome) {
        self.show_call(id);
        let lines: Vec<_> = outcome.text.lines().collect();
        if outcome.status != CallStatus::Completed {
            self.note(RED, &format!("  {}", clip(lines.last().unwrap_or(&""))));
        } else if self.calls.get(id).is_some_and(|call| call.is_command) {
            for line in &lines[lines.len().saturating_sub(OUTPUT_TAIL_LINES)..] {
                self.note(DIM, &format!("  {}", clip(&anstream::adapter::strip_str(line).to_string())));
            }
        }
        if let Some(diff) = &outcome.files.diff {
            terminal::diff(diff, MAX_DIFF_LINES, clip);
        }
    }
}
