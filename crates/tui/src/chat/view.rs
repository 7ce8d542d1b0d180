//! Lays out the live frame: the reply, the status, the editor or a dialog, and the footer.

use sprag_core::{Author, Session};

use super::Chat;
use super::activity::Activity;
use crate::numbers;
use crate::row::{self, Row, Wrap};
use crate::screen::{Frame, Size};
use crate::theme::{self, ACCENT, BOLD, DIM, NOTICE};

impl Chat {
    pub(super) fn print_banner(&mut self) {
        let home =
            self.engine.env().home().and_then(|home| std::path::Path::new(&self.directory).strip_prefix(home).ok());
        let folder = home.map_or_else(|| self.directory.clone(), |rest| format!("~/{}", rest.display()));
        self.scrollback
            .rows
            .push(Row::new("sprag", BOLD).and(format!(" {} · {folder}", env!("CARGO_PKG_VERSION")), DIM));
    }

    pub(super) fn frame(&mut self, Size { width, height }: Size) -> Frame {
        let spinner = if self.is_animated() { theme::spinner(self.began.elapsed()) } else { "●" };
        let (live, mut status) = match self.open.as_mut().filter(|open| !open.is_stalled) {
            Some(open) => (
                open.transcript.live(spinner, &mut self.scrollback),
                open.transcript.status(spinner, sprag_engine::now()),
            ),
            None => (Vec::new(), Vec::new()),
        };
        if status.is_empty() && !self.operations.is_empty() {
            status = vec![Row::default(), Row::new("Working", BOLD).prefixed(format!("{spinner} "), theme::HIGHLIGHT)];
        }
        let mut controls = Frame::default();
        if let Some((_, dialog)) = &self.dialog {
            controls.focus(dialog.frame(width));
        } else {
            controls.add(&[status, vec![Row::default()]].concat(), width);
            let placeholder = match self.task {
                Some(_) => "Send to the task · esc leaves · /cancel stops it",
                None => "Ask for a change · / commands · @ files · ? keys",
            };
            controls.focus(self.editor.frame(placeholder, width));
            match self.completion.menu.frame(width).lines {
                lines if lines.is_empty() => controls.add(&[self.footer()], width),
                lines => controls.lines.extend(lines),
            }
        }
        // Live rows take at most half the height, so that they still fit when a narrower window wraps them.
        let room = height.saturating_sub(controls.lines.len()).min(height / 2);
        let mut frame = Frame { lines: row::last_lines(&live, width, room), cursor: (0, 0) };
        frame.focus(controls);
        frame
    }

    fn footer(&self) -> Row {
        let row = if self.is_exit_armed {
            Row::new("Press ctrl-c again to leave", NOTICE)
        } else if self.editor.shown().starts_with('!') {
            Row::new("Runs in your shell, unasked; the model sees the output", NOTICE)
        } else if self.is_busy() && !self.editor.is_empty() && !self.editor.shown().starts_with('/') {
            Row::new("enter steers the turn · tab queues for after it", DIM)
        } else if let Some(task) = &self.task {
            let row = task.row.as_ref();
            let facts = row
                .into_iter()
                .flat_map(|it| [it.state.name().into(), it.note()].into_iter().filter(|fact| *fact != it.title));
            let facts = facts.chain(self.model().map(ToString::to_string)).map(|it| format!(" · {it:.200}"));
            let name = Row::new(format!("task {}", task.id), ACCENT);
            name.and(facts.collect::<String>() + " · " + &self.agent().name, DIM)
        } else {
            let model = self.model().map_or("no model; /model chooses one".into(), ToString::to_string);
            let facts = [Some(model), self.choices.effort.clone(), self.job_count()].into_iter().flatten();
            let facts: String = facts
                .chain(self.session().into_iter().flat_map(|it| self.usage_facts(it)))
                .map(|it| format!(" · {it}"))
                .collect();
            let row = Row::new(&self.agent().name, if self.agent().plan { NOTICE } else { ACCENT });
            match self.others.activity() {
                Some(Activity::Working) => row.and(" · another session works", DIM),
                Some(_) => row.and(" · another session waits for you", NOTICE),
                None => row,
            }
            .and(facts, DIM)
        };
        row.with_gutter("  ").wrapped(Wrap::Cut)
    }

    fn usage_facts(&self, session: &Session) -> Vec<String> {
        let steps = session.turns_in_effect().flat_map(|turn| &turn.steps).rev();
        let last = steps
            .filter(|step| step.author != Author::User)
            .filter_map(|step| Some((step, step.reply.as_ref()?)))
            .find(|(_, reply)| reply.usage.total() > 0);
        // A summary step's usage counts the history that it replaced, which is no longer in the window.
        let used = last.filter(|(step, _)| step.author == Author::Model).map(|(_, reply)| reply.usage.total());
        let share = used.and_then(|used| used.saturating_mul(100).checked_div(self.model_info()?.context_tokens?));
        let tokens = Some(session.spend.usage.total()).filter(|total| *total > 0);
        let cost = session.spend.known_cost_usd().filter(|cost| *cost > 0.0);
        let facts = [
            tokens.map(|it| numbers::count(it) + " tokens"),
            share.map(|it| format!("window {it}% full")),
            cost.map(numbers::cost),
        ];
        facts.into_iter().flatten().collect()
    }
}
