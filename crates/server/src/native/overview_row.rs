//! A task, a gate run or a session as one row of the overview.

use serde::Serialize;
use sprag_core::{Status, Summary};
use sprag_gate::{Run, State};
use sprag_tasks::{Row, TaskState};
use utoipa::ToSchema;

use super::enums::CheckState;
use super::task_view::ChangeSize;

const MAX_NOTE_CHARS: usize = 300;

#[derive(Clone, PartialEq, Serialize, ToSchema)]
pub(super) struct OverviewRow {
    /// Unique among all rows.
    pub(super) key: String,
    kind: RowKind,
    project_id: String,
    /// For the routes of its kind.
    id: String,
    title: String,
    state: RowState,
    pub(super) needs_person: bool,
    /// What it does, waits for or has failed at, on one line.
    note: String,
    /// Null if some of it is unknown.
    cost_usd: Option<f64>,
    /// Only a task has these three.
    seconds: Option<u64>,
    size: Option<ChangeSize>,
    check: Option<CheckState>,
    /// In milliseconds since the Unix epoch.
    created_at: u64,
    updated_at: u64,
}

#[derive(Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RowKind {
    Task,
    Run,
    Session,
}

/// A task's states, and `passed` for a gate run and `idle` for a session.
#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum RowState {
    Queued,
    Running,
    Paused,
    Waiting,
    Done,
    Failed,
    Cancelled,
    Landed,
    Passed,
    Idle,
}

impl OverviewRow {
    pub(super) fn of_task(project_id: String, task: Row) -> Self {
        let note = task.held_back.clone().or(Some(task.note()).filter(|note| *note != task.title)).unwrap_or_default();
        Self {
            key: task.session_id.to_string(),
            kind: RowKind::Task,
            project_id,
            id: task.id.to_string(),
            state: task.state.into(),
            needs_person: task.needs_person(),
            note: first_line(&note),
            cost_usd: task.cost_usd,
            seconds: Some(task.seconds as u64),
            size: task.size.map(Into::into),
            check: task.check.map(Into::into),
            created_at: task.added_at.0,
            updated_at: task.updated_at.0,
            title: task.title,
        }
    }

    pub(super) fn of_run(project_id: String, run: &Run) -> Self {
        let step = run.current().map(|step| format!("at {}", step.label()));
        Self {
            key: format!("{project_id}/{}", run.id),
            kind: RowKind::Run,
            project_id,
            id: run.id.to_string(),
            title: run.branch.clone(),
            state: run.into(),
            needs_person: run.state == State::Waiting,
            note: first_line(&run.message.clone().or(step).unwrap_or_default()),
            cost_usd: run.spend().known_cost_usd(),
            seconds: None,
            size: None,
            check: None,
            created_at: run.created_at.0,
            updated_at: run.created_at.0,
        }
    }

    pub(super) fn of_session(project_id: String, session: Summary) -> Self {
        Self {
            key: session.id.to_string(),
            kind: RowKind::Session,
            project_id,
            id: session.id.to_string(),
            title: session.title,
            state: match session.status {
                Status::Idle => RowState::Idle,
                Status::Running => RowState::Running,
                Status::WaitingPermission => RowState::Waiting,
                Status::Failed => RowState::Failed,
            },
            needs_person: session.status == Status::WaitingPermission,
            note: String::new(),
            cost_usd: session.cost_usd,
            seconds: None,
            size: None,
            check: None,
            created_at: session.created_at.0,
            updated_at: session.updated_at.0,
        }
    }
}

impl From<TaskState> for RowState {
    fn from(state: TaskState) -> Self {
        match state {
            TaskState::Queued => Self::Queued,
            TaskState::Running => Self::Running,
            TaskState::Paused => Self::Paused,
            TaskState::Waiting => Self::Waiting,
            TaskState::Done => Self::Done,
            TaskState::Failed => Self::Failed,
            TaskState::Cancelled => Self::Cancelled,
            TaskState::Landed => Self::Landed,
        }
    }
}

impl From<&Run> for RowState {
    fn from(run: &Run) -> Self {
        match run.state {
            State::Running if run.outage.is_some() => Self::Paused,
            State::Running => Self::Running,
            State::Waiting => Self::Waiting,
            State::Passed => Self::Passed,
            State::Failed => Self::Failed,
            State::Cancelled => Self::Cancelled,
        }
    }
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().chars().take(MAX_NOTE_CHARS).collect()
}
