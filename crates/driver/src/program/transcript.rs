//! Folds a program's lines into an answer, or into an error with evidence. Knows no program's format.

use std::borrow::Cow;

use serde_json::Value;
use sprag_core::{Spend, Usage};

use super::Description;
use super::process::Exit;
use crate::retry::{AttemptError, Cause, Evidence, is_thinking_conflict};
use crate::{Answer, OnProgress, Progress, call_line};

const MAX_ERROR_CHARS: usize = 2048;

/// What a line of any program's output can mean.
pub(super) enum CliEvent<'a> {
    Session(&'a str),
    /// The program is at work, even if it had ended before: some retry by themselves.
    Working,
    /// A piece of a message that `Message` will give whole.
    Delta(&'a str),
    /// A message. The last is the answer.
    Message(Cow<'a, str>),
    /// A program may report the same call twice: when it begins and when it ends.
    Call {
        id: &'a str,
        tool: &'a str,
        input: &'a Value,
    },
    /// More usage, with its cost in dollars if the program says.
    Usage(Usage, Option<f64>),
    Structured(&'a Value),
    /// Ignored if the program later ends with success.
    Error {
        message: &'a str,
        status: Option<u16>,
    },
    /// The program's own closing event.
    Ended {
        is_success: bool,
    },
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn status(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}

/// The HTTP status with which a message such as `503 try later` begins.
pub(super) fn leading_status(message: &str) -> Option<u16> {
    message.split([' ', ':']).next()?.parse().ok().filter(|status| (400..600).contains(status))
}

pub(super) struct Transcript<'a> {
    program: &'a Description,
    on_progress: &'a mut OnProgress<'a>,
    answer: Answer,
    spend: Spend,
    session: Option<String>,
    error: Option<(String, Option<u16>)>,
    has_succeeded: Option<bool>,
    last_call: Option<String>,
    /// An event could not be read, and it may have been a call.
    has_gap: bool,
    is_mid_message: bool,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(program: &'a Description, on_progress: &'a mut OnProgress<'a>) -> Self {
        Self {
            program,
            on_progress,
            answer: Answer::default(),
            spend: Spend::default(),
            session: None,
            error: None,
            has_succeeded: None,
            last_call: None,
            has_gap: false,
            is_mid_message: false,
        }
    }

    pub(super) fn push(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        match serde_json::from_str(&sprag_core::with_surrogates_repaired(line.trim_start_matches('\u{feff}'))) {
            Ok(json) => (self.program.read)(&json).into_iter().for_each(|event| self.apply(event)),
            // A launcher may print a banner, which is no event.
            Err(_) => self.has_gap |= line.contains('{'),
        }
    }

    fn apply(&mut self, event: CliEvent<'_>) {
        match event {
            CliEvent::Session("") | CliEvent::Delta("") | CliEvent::Error { message: "", .. } => {}
            CliEvent::Session(id) => self.session = Some(id.into()),
            CliEvent::Working => self.has_succeeded = None,
            CliEvent::Delta(piece) => self.show(piece),
            CliEvent::Message(message) if message.is_empty() => {}
            CliEvent::Message(message) => {
                if !self.is_mid_message {
                    self.show(&message);
                }
                self.is_mid_message = false;
                self.answer.text = message.into();
            }
            CliEvent::Call { id, .. } if self.last_call.as_deref() == Some(id) => {}
            CliEvent::Call { id, tool, input } => {
                self.last_call = Some(id.into());
                let subject = input.as_str().or_else(|| input.as_object()?.values().find_map(Value::as_str));
                (self.on_progress)(Progress::Call(&call_line(tool, subject.unwrap_or_default())));
            }
            CliEvent::Usage(usage, cost_usd) => {
                self.answer.usage += usage;
                self.spend += crate::cost::stated(usage, cost_usd);
                (self.on_progress)(Progress::Spent(self.spend));
            }
            CliEvent::Structured(value) => self.answer.structured = Some(value.clone()),
            CliEvent::Error { message, status } => self.error = Some((message.into(), status)),
            CliEvent::Ended { is_success } => {
                self.has_succeeded = Some(is_success);
                self.error.take_if(|_| is_success);
            }
        }
    }

    fn show(&mut self, words: &str) {
        if !self.is_mid_message && !self.answer.text.is_empty() {
            (self.on_progress)(Progress::Text("\n\n"));
        }
        self.is_mid_message = true;
        (self.on_progress)(Progress::Text(words));
    }

    pub(super) fn finish(self, exit: Exit) -> Result<Answer, AttemptError> {
        let name = self.program.name;
        // A program that was cut short may have gone on after what looked like its end.
        let has_exited = matches!(&exit, Exit::Exited { status, .. } if status.code().is_some());
        let evidence = match self.has_succeeded {
            _ if self.last_call.is_some() => Evidence::Ran,
            Some(_) if has_exited && !self.has_gap => Evidence::None,
            _ => Evidence::Unknown,
        };
        let failed = |cause, why: &str| AttemptError::new(cause, evidence, one_line(why));
        let error = match (exit, self.error) {
            (Exit::Cancelled, _) => AttemptError::cancelled(evidence),
            (Exit::Unreadable(error), _) => {
                failed(Cause::Permanent, &format!("cannot read what {name} prints: {error}"))
            }
            (Exit::Exited { status, .. }, _) if status.success() && self.has_succeeded == Some(true) => {
                return Ok(self.answer);
            }
            (_, Some((message, status))) => {
                let is_conflict = is_thinking_conflict(&message);
                let cause = if is_conflict { Cause::Conflict } else { Cause::of(None, status, &message) };
                failed(cause, &format!("{name} failed: {message}"))
            }
            (Exit::Exited { status, stderr }, None) => {
                let why = if stderr.trim().is_empty() { "it gave no reason" } else { &stderr };
                let message = format!("{name} ended without an answer ({status}): {}", one_line(why));
                AttemptError::new(Cause::of(None, None, why), evidence, message)
            }
        };
        Err(AttemptError { session: self.session, ..error })
    }
}

pub(crate) fn one_line(words: &str) -> String {
    let words = words.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(MAX_ERROR_CHARS).collect()
}
