//! What the routes for tasks answer.

use serde::Serialize;
use serde_json::Value;
use sprag_core::{Call, Session};
use sprag_tasks::{Details, Row};
use utoipa::ToSchema;

use super::enums::{CheckState, TaskState};
use super::view::PermissionRequest;

/// One row of a board. Times are milliseconds since the Unix epoch.
#[derive(Serialize, ToSchema)]
#[schema(as = Task)]
pub(super) struct TaskView {
    id: String,
    state: TaskState,
    /// It waits, has failed, or is held back.
    needs_person: bool,
    /// The first line of its prompt.
    title: String,
    /// What it does or waits for, on one line. Empty once it has ended.
    activity: String,
    /// Why it has failed, or why this server cannot start it.
    error: Option<String>,
    /// Why its last landing did not happen. It is still done.
    held_back: Option<String>,
    /// What its commits lack.
    warning: Option<String>,
    /// Null if it has no check.
    check: Option<CheckState>,
    /// Null until it has first ended.
    size: Option<ChangeSize>,
    /// For how long it has been worked on. Time in line or waiting for a person does not count.
    seconds: f64,
    /// Null if some of it is unknown.
    cost_usd: Option<f64>,
    tokens: u64,
    branch: String,
    /// The last commit of its result, if that has any.
    commit: Option<String>,
    after: Option<String>,
    lands_on: Option<String>,
    /// It lands as soon as it is done.
    lands: bool,
    /// It is in the merge queue.
    is_landing: bool,
    /// The gate's run that it is in, or that has landed it.
    gate_run: Option<u64>,
    /// The address of the one that the gate has opened.
    pull_request: Option<String>,
    /// The folder had uncommitted changes, which the task does not have.
    left_out_changes: bool,
    /// For the routes of sessions, which have its conversation.
    session_id: String,
    added_at: u64,
    updated_at: u64,
}

#[derive(Clone, PartialEq, Serialize, ToSchema)]
pub(super) struct ChangeSize {
    files: u64,
    added_lines: u64,
    removed_lines: u64,
}

impl From<sprag_core::ChangeSize> for ChangeSize {
    fn from(sprag_core::ChangeSize { files, added_lines, removed_lines }: sprag_core::ChangeSize) -> Self {
        Self { files, added_lines, removed_lines }
    }
}

impl From<Row> for TaskView {
    fn from(row: Row) -> Self {
        Self {
            needs_person: row.needs_person(),
            id: row.id.to_string(),
            state: row.state.into(),
            title: row.title,
            activity: row.activity,
            error: row.error,
            held_back: row.held_back,
            warning: row.warning,
            check: row.check.map(Into::into),
            size: row.size.map(Into::into),
            seconds: row.seconds,
            cost_usd: row.cost_usd,
            tokens: row.tokens,
            branch: row.branch,
            commit: row.commit,
            after: row.after.as_ref().map(ToString::to_string),
            lands_on: row.lands_on,
            lands: row.lands,
            is_landing: row.is_landing,
            gate_run: row.gate_run,
            pull_request: row.pull_request,
            left_out_changes: row.left_out_changes,
            session_id: row.session_id.to_string(),
            added_at: row.added_at.0,
            updated_at: row.updated_at.0,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct TaskList {
    tasks: Vec<TaskView>,
}

impl From<Vec<Row>> for TaskList {
    fn from(rows: Vec<Row>) -> Self {
        Self { tasks: rows.into_iter().map(Into::into).collect() }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct TaskDetails {
    task: TaskView,
    prompt: String,
    /// The command of its check.
    verify: Option<String>,
    /// The end of what that printed, if it failed.
    check_output: Option<String>,
    /// The model's last answer to a person.
    answer: String,
    /// The answer that fits its schema.
    structured: Option<Value>,
    /// The top of its checkout on the server's machine, while it has one.
    path: Option<String>,
    /// Those of its subagents too.
    pending_permissions: Vec<PermissionRequest>,
    pending_question: Option<PendingQuestion>,
    /// It has failed, or is held, for a reason that trying again can get past.
    can_resume: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct PendingQuestion {
    id: String,
    questions: Vec<Question>,
}

#[derive(Serialize, ToSchema)]
struct Question {
    question: String,
    header: String,
    options: Vec<Choice>,
    /// Several options may be chosen.
    multiple: bool,
}

#[derive(Serialize, ToSchema)]
struct Choice {
    label: String,
    description: String,
}

impl TaskDetails {
    pub(super) fn new(details: Details, path: Option<String>, pending_question: Option<PendingQuestion>) -> Self {
        let Details { row, prompt, verify, check_output, answer, structured, requests, can_resume, .. } = details;
        let (task, pending_permissions) = (row.into(), requests.into_iter().map(PermissionRequest::of).collect());
        Self {
            task,
            prompt,
            verify,
            check_output,
            answer,
            structured,
            path,
            pending_permissions,
            pending_question,
            can_resume,
        }
    }
}

impl PendingQuestion {
    pub(super) fn of(session: &Session) -> Option<Self> {
        let choice = |sprag_core::Choice { label, description }| Choice { label, description };
        let question = |sprag_core::Question { question, header, options, multiple }| Question {
            question,
            header,
            options: options.into_iter().map(choice).collect(),
            multiple,
        };
        let (id, questions) = session.open_calls().find_map(Call::open_questions)?;
        Some(Self { id: id.to_string(), questions: questions.iter().cloned().map(question).collect() })
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = TaskDiff)]
pub(super) struct Diff {
    /// As `git diff` prints it, with secrets masked.
    pub(super) diff: String,
    /// It is too long, and this is its start. A task's may have 32 MiB.
    pub(super) is_cut: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum BoardUpdate {
    /// Replace all rows. Every stream begins with this.
    Tasks {
        tasks: Vec<TaskView>,
    },
    /// Replace the row that has this id, or add it at the end.
    Task {
        task: Box<TaskView>,
    },
    Removed {
        id: String,
    },
}
