//! The file at a hook's `transcript_path`: the conversation so far, in the shape of Claude Code's transcripts.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use sprag_core::{Author, Call, CallStatus, Channel, Mask, Millis, Outcome, Session, Step};
use sprag_tools::{HookRunner, ToolUse};

/// How much of the file this process has written.
#[derive(Default)]
pub(crate) struct Transcript {
    lines: usize,
    last: Option<LineId>,
    bytes: u64,
}

/// The `seq` of a line's message or step, and its place among that one's lines.
type LineId = (u64, usize);

enum Line<'a> {
    User(&'a str),
    Reply(&'a Step),
    Result(&'a Call, &'a Outcome),
}

impl Transcript {
    /// Appends what is new. The file is replaced only after an undo, or if something else has written it.
    pub(super) fn update(
        &mut self,
        runner: &HookRunner,
        path: &Path,
        session: &Session,
        mask: &Mask,
    ) -> io::Result<()> {
        let last_written = self.lines.checked_sub(1).and_then(|last| lines_of(session).nth(last));
        let is_intact = last_written.is_some_and(|(id, ..)| Some(id) == self.last)
            && path.metadata().is_ok_and(|file| file.len() == self.bytes);
        if !is_intact {
            *self = Self::default();
        }
        let mut text = String::new();
        for (id, at, line) in lines_of(session).skip(self.lines) {
            let (role, content) = line.to_json(mask);
            let timestamp = jiff::Timestamp::from_millisecond(at.0.cast_signed()).unwrap_or_default().to_string();
            let message = json!({"role": role, "content": content});
            text +=
                &json!({"type": role, "message": message, "sessionId": session.id, "timestamp": timestamp}).to_string();
            text.push('\n');
            (self.lines, self.last) = (self.lines + 1, Some(id));
        }
        self.bytes += text.len() as u64;
        if is_intact {
            File::options().append(true).open(path)?.write_all(text.as_bytes())
        } else {
            runner.write(path, &text)
        }
    }
}

fn lines_of(session: &Session) -> impl Iterator<Item = (LineId, Millis, Line<'_>)> {
    session.turns_in_effect().flat_map(|turn| {
        let message = ((turn.accepted_seq, 0), turn.accepted_at, Line::User(&turn.message.text));
        let steps = turn.steps.iter().filter_map(|step| Some(lines_of_step(step, step.replied_at?)));
        std::iter::once(message).chain(steps.flatten())
    })
}

/// A result waits for those of the calls before it, so that lines are only ever added at the end.
fn lines_of_step(step: &Step, at: Millis) -> impl Iterator<Item = (LineId, Millis, Line<'_>)> {
    let results = step.calls.iter().map_while(|call| Some((call.finished_at?, Line::Result(call, call.outcome()?))));
    let models = std::iter::once((at, Line::Reply(step))).chain(results).filter(move |_| step.author == Author::Model);
    let correction = step.correction.iter().map(move |correction| (at, Line::User(&correction.text)));
    models.chain(correction).enumerate().map(move |(place, (at, line))| ((step.started_seq, place), at, line))
}

impl Line<'_> {
    /// Its role and its content. The log is masked already, but for the arguments of calls.
    fn to_json(&self, mask: &Mask) -> (&'static str, Value) {
        match self {
            Self::User(text) => ("user", json!(text)),
            Self::Reply(step) => {
                let text = Some(step.written(Channel::Text)).filter(|text| !text.is_empty());
                let calls = step.calls.iter().map(|call| {
                    let (name, mut input) = ToolUse::plain(call);
                    mask.hide_in_json(&mut input);
                    json!({"type": "tool_use", "id": call.id, "name": name, "input": input})
                });
                ("assistant", text.map(|text| json!({"type": "text", "text": text})).into_iter().chain(calls).collect())
            }
            Self::Result(call, Outcome { text, status, .. }) => {
                let is_error = *status != CallStatus::Completed;
                (
                    "user",
                    json!([{"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": is_error}]),
                )
            }
        }
    }
}
