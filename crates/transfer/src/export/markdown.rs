//! An export for people: each turn with its replies, calls and results.

use sprag_core::{Author, Call, CallStatus, Channel, Ending, Session, Step, Turn, UndoState, format_cost};

use super::log::Log;
use crate::redact::Redactor;

pub(super) fn document(logs: &[Log], redactor: &Redactor) -> String {
    let mut page = Page { blocks: Vec::new(), redactor };
    logs.iter().for_each(|log| page.session(&log.session));
    page.blocks.join("\n\n")
}

struct Page<'a> {
    blocks: Vec<String>,
    redactor: &'a Redactor,
}

impl Page<'_> {
    fn session(&mut self, session: &Session) {
        let (summary, spend) = (session.summary(), session.spend);
        let began = session.created_at.timestamp();
        self.line(&format!("# {}", summary.title));
        self.line(&format!(
            "`{}`{}, begun {}. {} tokens, cost {}.",
            session.id,
            summary.parent.map(|parent| format!(", a subagent of `{parent}`")).unwrap_or_default(),
            began.strftime("%Y-%m-%d %H:%MZ"),
            spend.usage.total(),
            format_cost(spend.cost_usd, spend.unpriced),
        ));
        for turn in session.turns.iter().filter(|turn| !matches!(turn.undo_state, UndoState::Discarded { .. })) {
            self.line("## User");
            self.quote(&turn.message.text);
            self.line(&format!("## Assistant ({})", turn.model()));
            turn.steps.iter().for_each(|step| self.step(step));
            if let Some(state) = describe_state(turn) {
                self.line(&format!("({state})"));
            }
        }
    }

    fn step(&mut self, step: &Step) {
        let (reasoning, text) = (step.written(Channel::Reasoning), step.written(Channel::Text));
        if !reasoning.is_empty() {
            self.line("**Reasoning**");
            self.quote(&reasoning);
        }
        if step.compaction.is_some() {
            self.line("**The history was compacted to this summary**");
        } else if step.author == Author::Summary {
            self.line("**A summary was discarded**");
        }
        self.quote(&text);
        step.calls.iter().for_each(|call| self.call(call));
    }

    fn call(&mut self, call: &Call) {
        let state = match call.outcome().map(|outcome| outcome.status) {
            Some(CallStatus::Completed) => "",
            Some(CallStatus::Failed) => " (failed)",
            Some(CallStatus::Denied) => " (denied)",
            Some(CallStatus::Cancelled) => " (cancelled)",
            Some(CallStatus::Unknown) => " (outcome unknown)",
            None => " (not finished)",
        };
        self.line(&format!("### {}{state}", call.tool));
        self.code("json", &call.arguments);
        if let Some(session) = call.subagent() {
            self.line(&format!("The subagent's session, `{session}`, is below."));
        }
        if let Some(outcome) = call.outcome() {
            self.code("text", &outcome.text);
            outcome.files.diff.iter().for_each(|diff| self.code("diff", diff));
        }
    }

    fn line(&mut self, text: &str) {
        self.blocks.push(self.redactor.hide(text).replace(['\r', '\n'], " ").replace('<', "&lt;"));
    }

    /// Inside a quote, a fence that is left open ends with the quote.
    fn quote(&mut self, text: &str) {
        let lines: Vec<_> = self.redactor.hide(text).lines().map(|line| format!("> {line}")).collect();
        self.blocks.extend(Some(lines.join("\n")).filter(|quote| !quote.is_empty()));
    }

    fn code(&mut self, language: &str, text: &str) {
        let text = self.redactor.hide(text);
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        self.blocks.push(format!("{fence}{language}\n{}\n{fence}", text.trim_end()));
    }
}

/// How a turn stands, in a few words. `None` if it was answered.
pub fn describe_state(turn: &Turn) -> Option<String> {
    Some(match &turn.ending {
        _ if turn.undo_state == UndoState::Undone => "undone; `sprag session redo` restores it".into(),
        None if turn.waits_for_host() => "waiting for its host".into(),
        None if turn.held => "cut off; `sprag session resume` continues it".into(),
        None if turn.is_started() => "not finished".into(),
        None => "queued".into(),
        Some(Ending::Answered | Ending::Steered) => return None,
        Some(Ending::Declined) => "stopped at a refusal".into(),
        Some(Ending::Cancelled) => "cancelled".into(),
        Some(Ending::Superseded) => "cut off, and closed by the next message".into(),
        Some(Ending::Failed(failure)) => format!("failed: {failure}"),
    })
}
