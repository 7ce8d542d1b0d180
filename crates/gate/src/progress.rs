//! Keeps a run's log and record up to date while an agent works, for whoever watches.

use std::fmt;

use serde::{Deserialize, Serialize};
use sprag_core::Millis;
use sprag_driver::Progress;

use crate::folder::Claim;
use crate::{Run, Step};

const MAX_CAUSE_CHARS: usize = 300;

/// The agent's provider has failed, and will be asked again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub cause: String,
    pub next_attempt_at: Millis,
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = match self.next_attempt_at.since(sprag_engine::now()).as_millis().div_ceil(1000) {
            0 => "now".into(),
            seconds @ ..120 => format!("in {seconds} s"),
            seconds => format!("in {} min", seconds.div_ceil(60)),
        };
        write!(f, "Waiting for the provider, next attempt {when}: {}", self.cause)
    }
}

pub(crate) struct TaskProgress<'a> {
    pub(crate) claim: &'a Claim,
    pub(crate) run: &'a mut Run,
    pub(crate) step: Step,
    /// The task's place in the run's list.
    pub(crate) at: usize,
}

impl TaskProgress<'_> {
    pub(crate) fn record(&mut self, progress: Progress<'_>) {
        let before = (self.run.tasks[self.at].clone(), self.run.outage.clone());
        match progress {
            Progress::Text(text) => self.claim.folder.log(self.step, text),
            Progress::Call(line) | Progress::Note(line) => self.claim.folder.log(self.step, &format!("\n{line}\n")),
            Progress::Session(id) => self.run.tasks[self.at].session = Some(id.clone()),
            Progress::Spent(spend) => self.run.record_spend(self.at, spend),
            Progress::Waiting { cause, until } => {
                let cause = cause.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_CAUSE_CHARS).collect();
                self.run.outage = Some(Outage { cause, next_attempt_at: until });
            }
        }
        if let Progress::Text(_) | Progress::Call(_) = progress {
            self.run.outage = None;
        }
        if (&before.0, &before.1) != (&self.run.tasks[self.at], &self.run.outage) {
            self.save();
        }
    }

    /// Leaves the rest of the record as the action found it, for a worker that resumes the action. A failure shows when
    /// the action's result is saved.
    fn save(&self) {
        let Run { tasks, usage, outage, max_cost_usd, .. } = self.run.clone();
        if let Ok(saved) = self.claim.folder.read() {
            let _ = self.claim.save(&Run { tasks, usage, outage, max_cost_usd, ..saved });
        }
    }
}
