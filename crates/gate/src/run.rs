//! A run: one push on its way to origin. Its JSON is the stored format, and what `status --json` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sprag_core::{Millis, Usage};
use sprag_git::Commit;

use crate::cost::{BudgetState, TaskRecord};
use crate::forge::PullRequest;
use crate::progress::Outage;
use crate::{Error, Finding, FindingDetails, FindingState, Source, Step, error::refuse};

/// Raise it, and migrate, when an older run would no longer read the same.
pub(crate) const RUN_VERSION: u32 = 1;
pub(crate) const MAX_INTENT_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub version: u32,
    /// Counted from one in each gate.
    pub id: u64,
    pub branch: String,
    pub state: State,
    /// How it ended, or what it waits for.
    pub message: Option<String>,
    pub pushed: Commit,
    /// The pushed commit, rebased and fixed.
    pub head: Commit,
    /// What origin was last given.
    pub delivered: Option<Commit>,
    pub options: Options,
    pub steps: Vec<StepRecord>,
    /// The further checks that the settings demand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<StepRecord>,
    pub findings: Vec<Finding>,
    /// One line for each commit that the gate added.
    pub fixes: Vec<String>,
    pub pull_request: Option<PullRequest>,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskRecord>,
    /// The budget, as its latest task found it in the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    pub created_at: Millis,
    #[serde(rename = "ledger")]
    pub(crate) worker_state: WorkerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// For a person's decision. It has no process meanwhile.
    Waiting,
    Passed,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// What the change is meant to do, in its author's words.
    pub intent: Option<String>,
    pub skip: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    /// For a gate, the step that it follows.
    pub name: Step,
    /// A gate's own name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    pub state: StepState,
    pub note: Option<String>,
    /// The commit that it last checked.
    pub commit: Option<Commit>,
    /// How often the fixer has been called.
    pub fixes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Pending,
    Running,
    Fixing,
    Waiting,
    Passed,
    /// A person let it pass with its findings.
    Approved,
    Skipped,
    Failed,
}

/// What only the worker needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WorkerState {
    /// Unique among all gates.
    pub(crate) name: String,
    /// Counts the worker's actions, and is part of each one's key. An action that is resumed under its key is not repeated.
    pub(crate) serial: u64,
    /// Workers that have been started since the last action ended.
    pub(crate) workers: u32,
    pub(crate) origin: Option<Origin>,
    /// Every commit that `origin` showed on the branch is in `head`, or has been replaced on purpose.
    #[serde(rename = "is_joined")]
    pub(crate) includes_origin: bool,
    /// How often the run went back to the rebase because origin had moved.
    #[serde(rename = "laps")]
    pub(crate) restarts: u32,
    /// The commits that this run wrote and offered to origin.
    pub(crate) written: Vec<Commit>,
    /// The last head that came out of the format command.
    pub(crate) formatted: Option<Commit>,
    /// The commands that the agent has named. They stay through fixes, so that a failing one is not swapped for another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) named_commands: BTreeMap<Step, String>,
    /// This step's command has just passed on this commit, and the agent's part of the step is next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) command_passed: Option<(Step, Commit)>,
    /// A change that waits for the hooks or for its signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) draft: Option<Draft>,
    /// How often the present watch of CI has restarted cancelled checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ci_reruns: Option<u32>,
    /// What the fixer is to work on next.
    #[serde(rename = "order")]
    pub(crate) fix_request: Option<FixRequest>,
    #[serde(skip_serializing_if = "BudgetState::is_untouched")]
    pub(crate) budget: BudgetState,
}

/// Origin as it was last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The default branch, which the settings come from. `None` if origin is empty.
    pub(crate) trusted: Option<Commit>,
    /// The branch that the change is meant for.
    pub(crate) base: Option<(String, Commit)>,
    /// The run's own branch, and so the lease of the push.
    pub(crate) branch: Option<Commit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FixRequest {
    pub(crate) findings: Vec<String>,
    pub(crate) note: Option<String>,
}

/// A change that the current step has made, and that is not the head yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Draft {
    /// An unsigned child of the head, without its message.
    pub(crate) commit: Commit,
    pub(crate) summary: String,
    pub(crate) is_format: bool,
    /// The step's result, once the change is committed.
    pub(crate) report: Option<Report>,
    /// The finding that holds a hook's latest refusal.
    pub(crate) refusal: Option<String>,
    /// From then on, the summary is the whole message.
    pub(crate) is_message_refused: bool,
}

/// An agent's findings, and the ids of the earlier ones that it says are resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) findings: Vec<FindingDetails>,
    pub(crate) resolved: Vec<String>,
    pub(crate) summary: Option<String>,
}

impl Options {
    /// Refuses up front what could only fail at the end.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.skip.contains(&Step::Review) && !self.skip.contains(&Step::Push) {
            return refuse("nothing is pushed unreviewed, so review can be skipped only together with push");
        }
        if self.intent.as_ref().is_some_and(|intent| intent.len() > MAX_INTENT_BYTES) {
            return refuse(format!("the intent is over {} KiB; shorten it", MAX_INTENT_BYTES >> 10));
        }
        Ok(())
    }
}

impl StepRecord {
    /// The name of the step, or of the gate.
    pub fn label(&self) -> String {
        self.gate.clone().unwrap_or_else(|| self.name.to_string())
    }

    fn is_current(&self) -> bool {
        matches!(self.state, StepState::Running | StepState::Fixing | StepState::Waiting | StepState::Failed)
    }
}

impl State {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

impl Run {
    /// `previous` is the branch's latest run. Its findings carry over, so that pushing again does not clear them.
    pub(crate) fn new(id: u64, branch: &str, pushed: &str, options: Options, previous: Option<&Self>) -> Self {
        let progress = |name| {
            // The rebase also takes in origin's own commits, which cannot be skipped.
            let is_skipped = (options.skip.contains(&name) && name != Step::Rebase)
                || (name > Step::Push && options.skip.iter().any(|step| (Step::Push..name).contains(step)));
            let state = if is_skipped { StepState::Skipped } else { StepState::Pending };
            StepRecord { name, gate: None, state, note: is_skipped.then(|| "as asked".into()), commit: None, fixes: 0 }
        };
        // A run can pass with a finding open, by skipping its step.
        let has_passed = previous.is_some_and(|run| run.state == State::Passed);
        let stands = |it: &Finding| if has_passed { it.blocks() } else { it.state != FindingState::Fixed };
        let earlier = previous.into_iter().flat_map(|run| &run.findings);
        let carried = earlier.filter(|it| it.source == Source::Agent && stands(it));
        Self {
            version: RUN_VERSION,
            id,
            branch: branch.into(),
            state: State::Running,
            message: None,
            pushed: pushed.into(),
            head: pushed.into(),
            delivered: None,
            steps: Step::ALL.map(progress).into(),
            gates: Vec::new(),
            options,
            findings: carried.cloned().collect(),
            fixes: Vec::new(),
            pull_request: None,
            usage: Usage::default(),
            tasks: Vec::new(),
            max_cost_usd: None,
            outage: None,
            created_at: sprag_engine::now(),
            worker_state: WorkerState { name: format!("gate_{:016x}", fastrand::u64(..)), ..WorkerState::default() },
        }
    }

    /// Rises with each decision and each action.
    pub fn revision(&self) -> u64 {
        self.worker_state.serial
    }

    pub fn step(&self, step: Step) -> &StepRecord {
        &self.steps[step as usize]
    }

    /// The record of the gate after `step` while the run is at one, and otherwise the step's own.
    pub(crate) fn step_mut(&mut self, step: Step) -> &mut StepRecord {
        let gate = self.gates.iter_mut().find(|gate| gate.name == step && gate.is_current());
        gate.unwrap_or(&mut self.steps[step as usize])
    }

    /// The steps and the gates, in the order in which they run.
    pub fn records(&self) -> impl Iterator<Item = &StepRecord> {
        let gates_after = |step: Step| self.gates.iter().filter(move |gate| gate.name == step);
        self.steps.iter().flat_map(move |step| std::iter::once(step).chain(gates_after(step.name)))
    }

    /// The step or gate that it is at, or stopped at.
    pub fn current(&self) -> Option<&StepRecord> {
        self.records().find(|record| record.is_current())
    }

    /// The name of the gate that it is at.
    pub(crate) fn current_gate(&self) -> Option<String> {
        self.current()?.gate.clone()
    }

    /// Those of the gate after `step` while the run is at one, and otherwise the step's own.
    pub fn open_findings(&self, step: Step) -> impl Iterator<Item = &Finding> {
        let gate = self.current_gate();
        self.findings.iter().filter(move |finding| finding.belongs_to(step, &gate) && finding.is_open())
    }

    /// It made commits that origin never got.
    pub fn has_stranded_fixes(&self) -> bool {
        !self.fixes.is_empty() && self.delivered.as_ref() != Some(&self.head)
    }

    pub(crate) fn base(&self) -> Option<&(String, Commit)> {
        self.worker_state.origin.as_ref()?.base.as_ref()
    }

    pub(crate) fn head_ref(&self) -> String {
        format!("refs/runs/{}/head", self.id)
    }
}

/// States are shown under their stored names.
macro_rules! show_by_name {
    ($($state:ty),*) => {$(
        impl std::fmt::Display for $state {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&format!("{self:?}").to_lowercase())
            }
        }
    )*};
}
show_by_name!(State, StepState, crate::Severity);
