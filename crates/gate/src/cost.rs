//! What a run's agents have cost, and what is left of its budget. Knows nothing of agents or files.

use serde::{Deserialize, Serialize};
use sprag_core::{SessionId, Spend, Usage, format_cost};

use crate::{Run, Step};

/// One task that was put to an agent, however it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    /// A worker that resumes the task finds this record by it, so the task is counted once.
    pub key: String,
    pub step: Step,
    /// Only the built-in agent's sessions are in Sprag's log.
    pub session: Option<SessionId>,
    pub usage: Usage,
    pub known_cost_usd: f64,
    /// It has cost more than that, by an unknown amount.
    pub unpriced: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BudgetState {
    /// How many tasks came before a person last renewed the budget.
    earlier_tasks: usize,
    /// The run waits because of its budget.
    is_spent: bool,
}

impl BudgetState {
    pub(crate) fn is_untouched(&self) -> bool {
        *self == Self::default()
    }
}

impl TaskRecord {
    pub fn cost_in_words(&self) -> String {
        format_cost(self.known_cost_usd, self.unpriced)
    }
}

fn sum<'a>(tasks: impl IntoIterator<Item = &'a TaskRecord>) -> Spend {
    let mut sum = Spend::default();
    for &TaskRecord { usage, known_cost_usd: cost_usd, unpriced, .. } in tasks {
        sum += Spend { usage, cost_usd, unpriced, ..Spend::default() };
    }
    sum
}

impl Run {
    pub fn spend(&self) -> Spend {
        let tasks = sum(&self.tasks);
        // An older Sprag recorded tokens alone.
        Spend { usage: self.usage, unpriced: tasks.unpriced || self.usage.total() > tasks.usage.total(), ..tasks }
    }

    /// `None` if no agent has worked for it.
    pub fn cost_in_words(&self) -> Option<String> {
        let Spend { cost_usd, unpriced, .. } = self.spend();
        let budget = self.max_cost_usd.map(|max| format!(", with a budget of ${max}")).unwrap_or_default();
        (unpriced || !self.tasks.is_empty()).then(|| format!("Cost: {}{budget}", format_cost(cost_usd, unpriced)))
    }

    /// The place of the task's record, which is made if it is new.
    pub(crate) fn task_at(&mut self, key: &str, step: Step) -> usize {
        self.tasks.iter().position(|task| task.key == key).unwrap_or_else(|| {
            let (key, usage) = (key.into(), Usage::default());
            self.tasks.push(TaskRecord { key, step, session: None, usage, known_cost_usd: 0.0, unpriced: false });
            self.tasks.len() - 1
        })
    }

    /// Takes a task's running total. It never falls, since an agent that is asked again may know less than was recorded.
    pub(crate) fn record_spend(&mut self, at: usize, spend: Spend) {
        let task = &mut self.tasks[at];
        let (old, new) = (task.usage, spend.usage);
        let added = Usage {
            input: new.input.saturating_sub(old.input),
            output: new.output.saturating_sub(old.output),
            reasoning: new.reasoning.saturating_sub(old.reasoning),
            cache_read: new.cache_read.saturating_sub(old.cache_read),
            cache_write: new.cache_write.saturating_sub(old.cache_write),
        };
        task.usage += added;
        (task.known_cost_usd, task.unpriced) = (task.known_cost_usd.max(spend.cost_usd), spend.unpriced);
        self.usage += added;
    }

    /// Takes the figures of the log, which a worker may have died just before reporting.
    pub(crate) fn record_sessions(&mut self, sessions: Vec<(SessionId, Spend)>) {
        for (id, spend) in sessions {
            if let Some(at) = self.tasks.iter().position(|task| task.session.as_ref() == Some(&id)) {
                self.record_spend(at, Spend { unpriced: spend.unpriced || self.tasks[at].unpriced, ..spend });
            }
        }
    }

    /// The most that a task may cost in all, if there is a budget. An error says why the run must wait instead.
    pub(crate) fn allowance(&mut self, key: &str) -> Result<Option<f64>, String> {
        let Some(max) = self.max_cost_usd else { return Ok(None) };
        let counted = self.tasks.iter().skip(self.worker_state.budget.earlier_tasks);
        let others = sum(counted.filter(|task| task.key != key));
        if others.unpriced {
            return Err(self.hold(&format!("an agent's cost is unknown, so the budget of ${max} may be spent")));
        }
        let left = max - others.cost_usd;
        if left > 0.0 { Ok(Some(left)) } else { Err(self.hold_as_spent()) }
    }

    pub(crate) fn hold_as_spent(&mut self) -> String {
        self.hold(&format!("the budget of ${} is spent", self.max_cost_usd.unwrap_or_default()))
    }

    fn hold(&mut self, why: &str) -> String {
        self.worker_state.budget.is_spent = true;
        format!("{why} (gate.max_cost_usd), and this step is not done; answer retry to allow as much again")
    }

    /// Only a person who asks for more work at a spent budget renews it.
    pub(crate) fn decide_budget(&mut self, wants_more: bool) {
        if std::mem::take(&mut self.worker_state.budget.is_spent) && wants_more {
            self.worker_state.budget.earlier_tasks = self.tasks.len();
        }
    }
}
