//! A gate run as the native API sends it.

use serde::Serialize;
use sprag_gate::{Run, Source, StepRecord};
use utoipa::ToSchema;

use super::enums::{FindingState, Severity, StepState};
use super::overview_row::RowState;

#[derive(Serialize, ToSchema)]
#[schema(as = Run)]
pub(super) struct RunView {
    id: u64,
    /// Rises as the run goes on. A decision names it.
    revision: u64,
    branch: String,
    state: RowState,
    /// How it ended, or what it waits for.
    message: Option<String>,
    /// What the change is meant to do, in its author's words.
    intent: Option<String>,
    pushed: String,
    /// The pushed commit, rebased and fixed.
    head: String,
    /// With the further gates, in the order in which they run.
    steps: Vec<RunStep>,
    findings: Vec<Finding>,
    /// The subjects of the commits that the gate has added.
    fixes: Vec<String>,
    pull_request: Option<String>,
    /// Null if some of it is unknown.
    cost_usd: Option<f64>,
    created_at: u64,
}

#[derive(Serialize, ToSchema)]
struct RunStep {
    name: String,
    /// The step whose log it writes to. For a further gate, that is the step before it.
    log: String,
    state: StepState,
    note: Option<String>,
    /// Those of the built-in agent.
    session_ids: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Finding {
    id: String,
    /// The `name` of its step.
    step: String,
    severity: Severity,
    state: FindingState,
    description: String,
    file: Option<String>,
    line: Option<u64>,
    /// Of the command or the check that failed.
    output: Option<String>,
    /// A decision to fix may name it now.
    can_fix: bool,
}

impl RunView {
    pub(super) fn of(run: &Run) -> Self {
        let step = |record: &StepRecord| {
            let tasks = run.tasks.iter().filter(|task| task.step == record.name && record.gate.is_none());
            RunStep {
                name: record.label(),
                log: record.name.to_string(),
                state: record.state.into(),
                note: record.note.clone(),
                session_ids: tasks.filter_map(|task| Some(task.session.as_ref()?.to_string())).collect(),
            }
        };
        let open: Vec<_> = run.current().into_iter().flat_map(|step| run.open_findings(step.name)).collect();
        let finding = |finding: &sprag_gate::Finding| Finding {
            id: finding.id.clone(),
            step: finding.gate.clone().unwrap_or_else(|| finding.step.to_string()),
            severity: finding.details.severity.into(),
            state: finding.state.into(),
            description: finding.details.description.clone(),
            file: finding.details.file.clone(),
            line: finding.details.line,
            output: finding.details.output.clone(),
            can_fix: finding.source != Source::Obstacle && open.iter().any(|open| open.id == finding.id),
        };
        Self {
            id: run.id,
            revision: run.revision(),
            branch: run.branch.clone(),
            state: run.into(),
            message: run.outage.as_ref().map(ToString::to_string).or(run.message.clone()),
            intent: run.options.intent.clone(),
            pushed: run.pushed.clone(),
            head: run.head.clone(),
            steps: run.records().map(step).collect(),
            findings: run.findings.iter().map(finding).collect(),
            fixes: run.fixes.clone(),
            pull_request: run.pull_request.as_ref().map(|request| request.url.clone()),
            cost_usd: run.spend().known_cost_usd(),
            created_at: run.created_at.0,
        }
    }
}
