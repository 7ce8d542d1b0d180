//! Lays a run out: its steps, its findings, a pane, and the keys that apply.

use sprag_gate::{State, StepRecord, StepState, short};

use super::GateScreen;
use crate::row::{self, Row, Wrap};
use crate::screen::{Frame, Size};
use crate::theme::{self, ACCENT, BAD, BOLD, DIM, GOOD, NOTICE, PLAIN};
use crate::untrusted::stripped;

const MAX_PANE_LINES: usize = 30;

impl GateScreen<'_> {
    pub(super) fn frame(&mut self, Size { width, height }: Size) -> Frame {
        let mut frame = Frame::default();
        frame.add(&self.summary(), width);
        if !self.findings.items.is_empty() {
            frame.add(&[Row::default()], width);
            frame.lines.extend(self.findings.frame(width).lines);
        }
        let mut controls = self.dialog.as_ref().map(|(_, dialog)| dialog.frame(width)).unwrap_or_default();
        if self.dialog.is_none() {
            let refusal = self.refusal.iter().map(|why| Row::new(why, BAD));
            controls.add(&[Row::default()].into_iter().chain(refusal).chain([self.keys()]).collect::<Vec<_>>(), width);
            controls.cursor = (controls.lines.len() - 1, 0);
        }
        frame.add(&[Row::default(), Row::new(format!("── {}", self.pane.title), DIM).wrapped(Wrap::Cut)], width);
        let room = height.saturating_sub(frame.lines.len() + controls.lines.len() + 1).min(MAX_PANE_LINES);
        self.room = room;
        let rows = &self.pane.rows;
        match self.pane.top.and_then(|top| rows.get(top..)).filter(|rest| rest.len() > room) {
            Some(rest) => frame.lines.extend(rest.iter().flat_map(|row| row.lines(width)).take(room)),
            None => frame.lines.extend(row::last_lines(rows, width, room)),
        }
        frame.focus(controls);
        frame
    }

    fn summary(&self) -> Vec<Row> {
        let run = &self.run;
        let style = match run.state {
            State::Running => ACCENT,
            State::Waiting | State::Cancelled => NOTICE,
            State::Passed => GOOD,
            State::Failed => BAD,
        };
        let headline = Row::new(format!("Run {} of {}", run.id, run.branch), BOLD);
        let headline = headline.and(format!(" at {} · ", short(&run.pushed)), DIM).and(run.state.to_string(), style);
        let steps = run.records().fold(Row::default(), |row, step| self.add_step(row, step));
        let messages = run.message.iter().chain(run.pull_request.iter().map(|request| &request.url));
        let messages = messages.map(|text| Row::new(format!("{:.400}", stripped(text)), PLAIN));
        let fixes = run.fixes.last().map(|last| {
            Row::new(format!("{} added; the last: {last}", crate::numbers::counted(run.fixes.len(), "commit")), DIM)
                .wrapped(Wrap::Cut)
        });
        let outage = run.outage.as_ref().map(|outage| Row::new(outage.to_string(), NOTICE));
        let session = run.tasks.iter().rev().filter(|task| task.step == self.step()).find_map(|it| it.session.as_ref());
        let session = session.map(|id| format!(" · session {id}")).unwrap_or_default();
        let cost = run.cost_in_words().map(|cost| Row::new(cost + &session, DIM));
        [headline, steps].into_iter().chain(cost).chain(outage).chain(messages).chain(fixes).collect()
    }

    fn add_step(&self, row: Row, step: &StepRecord) -> Row {
        let (mark, style) = match step.state {
            StepState::Pending => ("·", DIM),
            StepState::Running | StepState::Fixing => (theme::spinner(self.began.elapsed()), ACCENT),
            StepState::Waiting => ("?", NOTICE),
            StepState::Passed | StepState::Approved => ("✓", GOOD),
            StepState::Skipped => ("-", DIM),
            StepState::Failed => ("✗", BAD),
        };
        let fixing = if step.state == StepState::Fixing { "\u{a0}(fixing)" } else { "" };
        let name = if step.name == self.step() { style.bold() } else { style };
        row.and(format!("{mark}\u{a0}{}{fixing}", step.label()), name).and("  ", PLAIN)
    }

    fn keys(&self) -> Row {
        let is_waiting = self.run.state == State::Waiting;
        let keys = [
            ("a", "approve", is_waiting),
            ("f", "fix", is_waiting),
            ("s", "skip", is_waiting),
            ("r", "retry", is_waiting),
            ("x", "abort", !self.run.state.is_over()),
            ("q", "leave", true),
            ("↑↓", "findings", self.findings.items.len() > 1),
            ("space", "tick to fix", self.findings.has_ticks),
            ("l", "log", !self.findings.items.is_empty()),
            ("←→", "steps", true),
            ("pgup", "scroll", true),
        ];
        let add = |row: Row, (key, does, _): (&str, &str, bool)| {
            row.and(key, ACCENT).and(format!(" {does}").replace(' ', "\u{a0}") + "  ", DIM)
        };
        keys.into_iter().filter(|(.., applies)| *applies).fold(Row::default(), add)
    }
}
