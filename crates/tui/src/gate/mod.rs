//! A gate's run as it happens, with keys to decide what it does next.

mod view;

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use sprag_engine::Environment;
use sprag_gate::{Decision, Finding, Gate, Run, State, Step};

use crate::dialog::{Dialog, DialogResult};
use crate::diff::{Diff, cut_notice};
use crate::error::Error;
use crate::menu::{Item, Menu};
use crate::row::Row;
use crate::terminal::{Input, Terminal};
use crate::theme::{DIM, PLAIN, SPINNER_INTERVAL};
use crate::untrusted::stripped;

/// How often a waiting run is read, in case it is answered elsewhere.
const WAITING_POLL: Duration = Duration::from_secs(1);
const LOG_TAIL_BYTES: u64 = 64 << 10;
const MAX_DIFF_ROWS: usize = 5000;
/// How much of a diff is shown above a finding's line.
const ROWS_ABOVE: usize = 4;
const PAGE_ROWS: usize = 8;

struct GateScreen<'a> {
    gate: &'a Gate,
    run: Run,
    findings: Menu,
    /// The step whose log the person has asked for.
    log_of: Option<Step>,
    pane: Pane,
    dialog: Option<(GateDialog, Dialog)>,
    /// Why the last decision was refused.
    refusal: Option<String>,
    /// How many lines the pane had room for in the last frame.
    room: usize,
    began: Instant,
}

enum GateDialog {
    FixNote,
    Abort,
}

/// The lower part of the screen.
#[derive(Default)]
struct Pane {
    title: String,
    rows: Vec<Row>,
    /// The first row shown. `None` follows the end.
    top: Option<usize>,
}

/// Shows a run until the person leaves, and returns it as it then is. Leaving does not stop it.
pub async fn watch(gate: &Gate, run: Run, env: &Environment) -> Result<Run, Error> {
    let (findings, pane, began) = (Menu::default(), Pane::default(), Instant::now());
    let mut watch = GateScreen { gate, run, findings, log_of: None, pane, dialog: None, refusal: None, room: 0, began };
    watch.list_findings();
    let mut terminal = Terminal::acquire(env)?;
    loop {
        watch.fill_pane().await;
        let size = terminal.size();
        terminal.paint(&[], watch.frame(size), size)?;
        let wait = if watch.run.state == State::Running { SPINNER_INTERVAL } else { WAITING_POLL };
        let events = tokio::select! {
            input = terminal.next() => match input {
                Input::Events(events) => events,
                Input::HungUp | Input::Stopped => return Ok(watch.run),
            },
            () = tokio::time::sleep(wait), if !watch.run.state.is_over() => Vec::new(),
        };
        for event in events {
            match (event, &mut watch.dialog) {
                (Event::Paste(text), Some((_, dialog))) => dialog.paste(&text),
                (Event::Key(key), None) if is_leave(key) => return Ok(gate.refresh(watch.run.id)?),
                (Event::Key(KeyEvent { code: KeyCode::Char('z'), modifiers: KeyModifiers::CONTROL, .. }), _) => {
                    terminal.suspend().await?
                }
                (Event::Key(key), _) if key.is_press() => {
                    if let Some(decision) = watch.press(key) {
                        watch.decide(decision).await?;
                    }
                }
                _ => {}
            }
        }
        watch.refresh()?;
    }
}

fn is_leave(key: KeyEvent) -> bool {
    matches!(
        (key.code, key.modifiers),
        (KeyCode::Char('q') | KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL)
    )
}

impl GateScreen<'_> {
    /// Returns whether the run has changed.
    fn refresh(&mut self) -> Result<bool, Error> {
        let run = self.gate.refresh(self.run.id)?;
        let has_changed = run != self.run;
        if has_changed {
            if run.state != self.run.state {
                (self.dialog, self.log_of, self.pane) = (None, None, Pane::default());
            }
            self.run = run;
            self.list_findings();
        }
        Ok(has_changed)
    }

    fn list_findings(&mut self) {
        let ticked = self.findings.ticked();
        let item = |it: &Finding| Item {
            is_ticked: ticked.contains(&it.id),
            ..Item::new(format!("{:.600}", stripped(&it.to_string())), "").with_value(&it.id)
        };
        let items: Vec<_> = self.run.findings.iter().filter(|finding| finding.is_open()).map(item).collect();
        let at = self.findings.at.min(items.len().saturating_sub(1));
        self.findings = Menu { has_ticks: items.len() > 1 && self.run.state == State::Waiting, items, at };
    }

    fn press(&mut self, key: KeyEvent) -> Option<Decision> {
        self.refusal = None;
        if let Some((_, dialog)) = &mut self.dialog {
            let reply = dialog.press(key)?;
            return match (self.dialog.take()?.0, reply) {
                (GateDialog::FixNote, DialogResult::Chosen(mut note)) => {
                    Some(Decision::Fix { findings: self.findings.ticked(), note: note.pop() })
                }
                (GateDialog::Abort, DialogResult::Chosen(chosen)) if chosen == ["y"] => Some(Decision::Abort),
                _ => None,
            };
        }
        if self.findings.press(key) {
            self.log_of = None;
            return None;
        }
        let (is_waiting, top) =
            (self.run.state == State::Waiting, self.pane.top.unwrap_or(self.pane.rows.len().saturating_sub(self.room)));
        match key.code {
            _ if !key.modifiers.is_empty() => {}
            KeyCode::Char('a') if is_waiting => return Some(Decision::Approve),
            KeyCode::Char('s') if is_waiting => return Some(Decision::Skip),
            KeyCode::Char('r') if is_waiting => return Some(Decision::Retry),
            KeyCode::Char('f') if is_waiting => {
                let ticked = self.findings.ticked();
                let which = if ticked.is_empty() { "the step's findings".into() } else { ticked.join(", ") };
                let dialog = Dialog::question(format!("Fix {which}"), Vec::new(), "Say how, or just press enter");
                self.dialog = Some((GateDialog::FixNote, dialog));
            }
            KeyCode::Char('x') if !self.run.state.is_over() => {
                let items = vec![Item::new("No", "").with_value("n"), Item::new("Yes, abort it", "").with_value("y")];
                self.dialog = Some((GateDialog::Abort, Dialog::choice("Abort this run?", items)));
            }
            KeyCode::Char('l') => self.log_of = self.log_of.xor(Some(self.step())),
            KeyCode::Left => self.log_of = Step::ALL.into_iter().rfind(|step| *step < self.step()).or(self.log_of),
            KeyCode::Right => self.log_of = Step::ALL.into_iter().find(|step| *step > self.step()).or(self.log_of),
            KeyCode::PageUp => self.pane.top = Some(top.saturating_sub(PAGE_ROWS)),
            KeyCode::PageDown => {
                self.pane.top = Some(top + PAGE_ROWS).filter(|top| *top + self.room < self.pane.rows.len())
            }
            _ => {}
        }
        None
    }

    /// A decision is about what was on the screen, so it is dropped if the run has moved on.
    async fn decide(&mut self, decision: Decision) -> Result<(), Error> {
        if self.refresh()? && decision != Decision::Abort {
            self.refusal = Some("the run has just changed; look again before you decide".into());
        } else {
            self.refusal = self.gate.respond(self.run.id, decision).await.err().map(|error| error.to_string());
        }
        Ok(())
    }

    /// The step that the person is looking at.
    fn step(&self) -> Step {
        let reached = self.run.current().or_else(|| self.run.steps.iter().rfind(|step| step.commit.is_some()));
        self.log_of.or(reached.map(|step| step.name)).unwrap_or(Step::Rebase)
    }

    /// Shows the selected finding if the run is waiting or over, and otherwise a step's log.
    async fn fill_pane(&mut self) {
        let selected = self.findings.selected().filter(|_| self.log_of.is_none() && self.run.state != State::Running);
        let Some(finding) = selected.and_then(|item| self.run.findings.iter().find(|it| it.id == item.value)) else {
            let title = format!("log of {}", self.step());
            let top = self.pane.top.filter(|_| self.pane.title == title);
            self.pane =
                Pane { title, top, rows: text_rows(&self.gate.log_tail(self.run.id, self.step(), LOG_TAIL_BYTES)) };
            return;
        };
        let about = finding
            .details
            .output
            .as_ref()
            .map_or(finding.details.file.as_deref().unwrap_or("the change"), |_| "output");
        let title = format!("{} · {about}", finding.id);
        if title == self.pane.title {
            return;
        }
        self.pane = match &finding.details.output {
            Some(output) => Pane { title, rows: text_rows(output), top: None },
            None => match self.gate.diff(&self.run, finding).await.map(|diff| Diff::read(&diff, about)) {
                Ok(Diff { mut rows, line_numbers, .. }) if !rows.is_empty() => {
                    let at =
                        finding.details.line.and_then(|line| line_numbers.iter().position(|number| *number >= line));
                    let top = at.unwrap_or(0).saturating_sub(ROWS_ABOVE);
                    if rows.len() > top + MAX_DIFF_ROWS {
                        rows.splice(top + MAX_DIFF_ROWS.., [cut_notice()]);
                    }
                    if let (Some(line), None) = (finding.details.line, at) {
                        rows.insert(0, Row::new(format!("Line {line} is past the part that is shown."), DIM));
                    }
                    Pane { title, rows, top: Some(top) }
                }
                Ok(_) => Pane { title, rows: vec![Row::new("The branch does not change this file.", DIM)], top: None },
                Err(error) => Pane { title, rows: text_rows(&error.to_string()), top: None },
            },
        };
    }
}

fn text_rows(text: &str) -> Vec<Row> {
    stripped(text.trim()).lines().map(|line| Row::new(line, PLAIN)).collect()
}
