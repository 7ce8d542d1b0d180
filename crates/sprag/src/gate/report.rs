//! A gate run in words.

use std::collections::BTreeMap;

use serde_json::Value;
use sprag_gate::{Finding, Outage, Run, State, StepRecord, StepState, TaskRecord, short};

use crate::terminal::{self, DIM, GREEN, RED, YELLOW};

const OUTPUT_TAIL_LINES: usize = 15;

/// Without the worker's own notes, which are no promise to anybody.
pub(super) fn json(run: &Run) -> serde_json::Result<Value> {
    let mut json = serde_json::to_value(run)?;
    json.as_object_mut().and_then(|run| run.shift_remove("ledger"));
    let spend = run.spend();
    (json["cost_usd"], json["known_cost_usd"]) = (spend.known_cost_usd().into(), spend.cost_usd.into());
    Ok(json)
}

pub(super) fn headline(run: &Run) -> String {
    let message = run.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    format!("Run {} of {} at {}, {}{message}", run.id, run.branch, short(&run.pushed), run.state)
}

pub(super) fn status(run: &Run) -> String {
    let steps: String = run.records().map(|step| step_line(step) + "\n").collect();
    let mut tasks: String = run.tasks.iter().map(|task| task_line(task) + "\n").collect();
    if run.tasks.iter().any(|task| task.session.is_some()) {
        tasks += "`sprag session show ID` prints an agent's session.\n";
    }
    [steps, tasks, summary(run)].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn task_line(task: &TaskRecord) -> String {
    let session = task.session.as_ref().map(ToString::to_string).unwrap_or_default();
    format!("{:9}{:8} {session}", task.step.to_string(), task.cost_in_words()).trim_end().into()
}

/// The state, what is open, and what to do next.
pub(super) fn summary(run: &Run) -> String {
    let mut lines = vec![headline(run)];
    lines.extend(run.outage.iter().map(|outage| format!("  {outage}")));
    lines.extend(run.findings.iter().filter(|finding| finding.is_open()).map(finding_lines));
    lines.extend(run.fixes.iter().map(|subject| format!("  added: {subject}")));
    lines.extend(run.pull_request.iter().map(|request| format!("  {}", request.url)));
    lines.extend(run.cost_in_words().map(|cost| format!("  {cost}")));
    match run.state {
        State::Waiting => lines.push("Decide with `sprag gate respond approve|fix|skip|retry|abort`.".into()),
        State::Failed => lines.push("`sprag gate rerun` tries again.".into()),
        _ => {}
    }
    if run.state != State::Running && run.head != run.pushed {
        lines.push("`sprag gate sync` brings the run's commits to your branch.".into());
    }
    lines.join("\n")
}

fn finding_lines(finding: &Finding) -> String {
    let output = anstream::adapter::strip_str(finding.details.output.as_deref().unwrap_or_default()).to_string();
    let output: Vec<_> = output.trim().lines().collect();
    let tail = output[output.len().saturating_sub(OUTPUT_TAIL_LINES)..].iter();
    tail.fold(format!("  {finding}"), |text, line| format!("{text}\n    | {line:.200}"))
}

fn step_line(step: &StepRecord) -> String {
    let note = step.note.as_deref().filter(|_| is_settled(step.state)).and_then(|note| note.lines().next());
    format!("{:8} {:9}{:.200}", step.label(), step.state, note.unwrap_or_default()).trim_end().into()
}

fn is_settled(state: StepState) -> bool {
    matches!(state, StepState::Passed | StepState::Approved | StepState::Skipped)
}

/// Shows each step's state as it changes.
#[derive(Default)]
pub(super) struct StepPrinter {
    states: BTreeMap<String, StepState>,
    outage: Option<Outage>,
}

impl StepPrinter {
    pub(super) fn show(&mut self, run: &Run) {
        for step in run.records() {
            let style = match step.state {
                StepState::Passed | StepState::Approved => GREEN,
                StepState::Waiting | StepState::Fixing => YELLOW,
                StepState::Failed => RED,
                _ => DIM,
            };
            if self.states.insert(step.label(), step.state) != Some(step.state) && step.state != StepState::Pending {
                terminal::note(style, &step_line(step));
            }
        }
        if self.outage != run.outage {
            self.outage.clone_from(&run.outage);
            self.outage.iter().for_each(|outage| terminal::note(YELLOW, &outage.to_string()));
        }
    }
}
