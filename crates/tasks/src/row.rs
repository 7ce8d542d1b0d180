//! A task as people and programs see it.

use serde::Serialize;
use serde_json::Value;
use sprag_core::{
    Ask, ChangeSize, CheckState, Mask, Millis, Question, Session, SessionId, TaskEnding, TaskId, TaskState,
};

use crate::tasks::Listed;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub id: TaskId,
    pub state: TaskState,
    /// The first line of its prompt.
    pub title: String,
    /// What it does or waits for, on one line. Empty once it has ended.
    pub activity: String,
    /// Why it has failed, or why it cannot be started from here.
    pub error: Option<String>,
    /// Why its last landing did not happen. It is still done.
    pub held_back: Option<String>,
    /// What its commits lack, or else what a hook has warned of.
    pub warning: Option<String>,
    /// `None` if it has no check.
    pub check: Option<CheckState>,
    /// `None` until it has first ended.
    pub size: Option<ChangeSize>,
    /// For how long it has been worked on. Time in line or parked does not count.
    pub seconds: f64,
    /// `None` if some of it is unknown.
    pub cost_usd: Option<f64>,
    pub tokens: u64,
    pub branch: String,
    /// The last commit of its result, if that has any.
    pub commit: Option<String>,
    pub after: Option<TaskId>,
    pub lands_on: Option<String>,
    /// It was added with `--land`.
    pub lands: bool,
    /// It is in the merge queue.
    pub is_landing: bool,
    /// The gate's run that it is in, or that has landed it.
    pub gate_run: Option<u64>,
    /// The address of the one that the gate has opened.
    pub pull_request: Option<String>,
    /// The user's work tree had uncommitted changes, which it does not have.
    pub left_out_changes: bool,
    #[serde(skip)]
    pub has_slot: bool,
    /// A folder of the user's repository.
    #[serde(skip)]
    pub folder: String,
    pub session_id: SessionId,
    pub added_at: Millis,
    pub updated_at: Millis,
}

/// All that `sprag task show` says.
#[derive(Clone, Debug, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub row: Row,
    pub prompt: String,
    /// The command of its check.
    pub verify: Option<String>,
    /// The end of what that printed, if it failed.
    pub check_output: Option<String>,
    /// The model's last answer to a person.
    pub answer: String,
    /// The answer that fits its schema.
    pub structured: Option<Value>,
    /// The permission requests that wait. An answer goes to the first.
    pub requests: Vec<Ask>,
    pub questions: Vec<Question>,
    /// It has failed for a reason that trying again can get past.
    pub can_resume: bool,
}

impl Row {
    /// `obstacle` is why this process cannot give it a worker.
    pub(crate) fn new(obstacle: Option<&String>, Listed { session, task }: Listed) -> Self {
        let (setup, progress) = (task.setup, task.progress);
        let gate_run = progress.gate_landing().map_or(progress.delivery.as_ref().map(|it| it.run), |it| it.run);
        let failure = if let Some(TaskEnding::Failed { reason }) = progress.ending { Some(reason) } else { None };
        let in_slot = progress.slot_since.map(|since| sprag_engine::now().since(since)).unwrap_or_default();
        let cannot_start = if setup.placement.is_some() { "cannot go on" } else { "cannot be started from here" };
        Self {
            state: if obstacle.is_some() { TaskState::Waiting } else { task.state },
            title: session.title,
            activity: if obstacle.is_some() { cannot_start.into() } else { task.activity },
            error: obstacle.cloned().or(failure),
            held_back: progress.held_back.map(|why| why.reason),
            warning: progress.warning.or(progress.hook_warning),
            check: task.check,
            size: progress.size,
            seconds: (progress.worked_ms + in_slot.as_millis() as u64) as f64 / 1e3,
            cost_usd: session.cost_usd,
            tokens: session.usage.total(),
            branch: setup.id.branch(),
            commit: progress.result.filter(|result| !result.is_empty()).map(|result| result.head),
            after: setup.after().cloned(),
            is_landing: progress.landing.is_some(),
            lands_on: progress.landing.map(|landing| landing.branch).or(setup.lands_on),
            lands: setup.lands,
            gate_run,
            pull_request: progress.delivery.and_then(|delivery| delivery.pull_request),
            left_out_changes: setup.left_out_changes,
            id: setup.id,
            folder: setup.settings_folder,
            has_slot: progress.slot_since.is_some(),
            session_id: session.id,
            added_at: session.created_at,
            updated_at: session.updated_at,
        }
    }

    /// Whether nothing more will come of it until a person acts.
    pub fn needs_person(&self) -> bool {
        matches!(self.state, TaskState::Waiting | TaskState::Failed) || self.held_back.is_some()
    }

    /// The one line that says most about it now.
    pub fn note(&self) -> String {
        let held_back = self.held_back.as_ref().map(|why| format!("held back: {why}"));
        let activity = Some(self.activity.clone()).filter(|activity| !activity.is_empty());
        let note = self.error.clone().or(held_back).or(activity).or(self.warning.clone()).or(self.pull_request.clone());
        note.as_ref().unwrap_or(&self.title).lines().next().unwrap_or_default().into()
    }
}

impl Details {
    /// A call's arguments are stored as the model wrote them, so they go through `mask`.
    pub(crate) fn new(row: Row, session: &Session, mask: &Mask) -> Self {
        let (last, mut requests) = (session.last_request(), session.asks());
        requests.iter_mut().for_each(|ask| ask.hide(mask));
        let questions = session.open_calls().find_map(|call| Some(call.open_questions()?.1.to_vec()));
        let failed_check = last.and_then(|turn| turn.verification()).filter(|it| it.exit().code != Some(0));
        Self {
            row,
            prompt: session.turns.first().map(|turn| turn.message.text.clone()).unwrap_or_default(),
            verify: last.and_then(|turn| turn.message.options.contract.as_ref()?.verify.clone()),
            check_output: failed_check.map(|outcome| outcome.text.clone()),
            answer: last.map(|turn| turn.answer()).unwrap_or_default(),
            structured: last.and_then(|turn| turn.structured.clone()),
            requests,
            can_resume: session.can_resume_task(),
            questions: questions.unwrap_or_default(),
        }
    }
}
