//! What a list shows of a task, and what the scheduler needs to know, without reading its log.

use serde::{Deserialize, Serialize};

use crate::{Author, Call, CallState, ContentId, Session, Task, TaskEnding, TaskSetup, TaskStep, Turn};

const MAX_ACTIVITY_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSummary {
    pub setup: TaskSetup,
    pub progress: Task,
    pub step: TaskStep,
    pub state: TaskState,
    /// What it does or waits for, on one line. Empty once it has ended.
    pub activity: String,
    /// `None` if it has no check.
    pub check: Option<CheckState>,
    /// The [route](crate::Message::route) of the turn that is to run.
    pub route: Option<ContentId>,
    /// See [`Session::task_paused_until`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<crate::Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Queued,
    Running,
    /// It waits for its provider.
    Paused,
    /// It waits for a person.
    Waiting,
    Done,
    Failed,
    Cancelled,
    Landed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
}

/// Says what a call is about, given its tool and its arguments.
pub type TitleOf = fn(&str, &str) -> Option<String>;

impl TaskState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Landed => "landed",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled | Self::Landed)
    }
}

impl Session {
    pub fn task_summary(&self, title_of: TitleOf) -> Option<TaskSummary> {
        let (setup, task, step) = (self.setup.task.as_deref()?, self.task.as_deref()?, self.task_step());
        let turn = self.current_turn();
        let state = match (step, &task.ending) {
            (TaskStep::Idle, None) => TaskState::Waiting,
            (TaskStep::Idle, _) if task.gate_landing().is_some() => TaskState::Waiting,
            (TaskStep::Idle, Some(TaskEnding::Done)) => TaskState::Done,
            (TaskStep::Idle, Some(TaskEnding::Failed { .. })) => TaskState::Failed,
            (TaskStep::Idle, Some(TaskEnding::Cancelled)) => TaskState::Cancelled,
            (TaskStep::Idle, Some(TaskEnding::Landed)) => TaskState::Landed,
            (TaskStep::Queue, _) => TaskState::Queued,
            (TaskStep::RunTurns, _) if self.waits_on_elicitation() => TaskState::Waiting,
            (TaskStep::RunTurns, _) if turn.and_then(Turn::waiting).is_some() => TaskState::Paused,
            _ => TaskState::Running,
        };
        let branch = task.landing.as_ref().map(|landing| &*landing.branch);
        let activity = match (step, turn, branch) {
            _ if state.has_ended() => String::new(),
            (TaskStep::Cancel, ..) => "cancelling".into(),
            _ if let Some(reason) = &task.hold => reason.clone(),
            _ if let Some(gate) = task.gate_landing() => gate.activity.clone(),
            (TaskStep::Queue, _, Some(branch)) => format!("in line to land on {branch}"),
            (TaskStep::Queue, ..) => {
                setup.after().filter(|_| task.work.is_none()).map(|id| format!("after {id}")).unwrap_or_default()
            }
            (_, Some(turn), _) => activity_of(turn, title_of),
            (TaskStep::Check, _, Some(branch)) => format!("checking on {branch}"),
            (_, _, Some(branch)) => format!("landing on {branch}"),
            _ => "committing".into(),
        };
        Some(TaskSummary {
            setup: setup.clone(),
            progress: task.clone(),
            step,
            state,
            activity: activity.lines().next().unwrap_or_default().chars().take(MAX_ACTIVITY_CHARS).collect(),
            check: self.check_state(task),
            route: turn.and_then(|turn| turn.message.route.clone()),
            paused_until: self.task_paused_until(),
        })
    }

    fn check_state(&self, task: &Task) -> Option<CheckState> {
        let is_checked_again = |turn: &&Turn| turn.id().is_of_hook() && turn.message.options.contract.is_some();
        let turn = self.turns.last().filter(is_checked_again).or(self.last_request())?;
        turn.message.options.contract.as_ref()?.verify.as_ref()?;
        Some(match turn.verification().map(|outcome| outcome.exit().code) {
            _ if task.held_back.as_ref().is_some_and(|why| why.has_failed_check) => CheckState::Failed,
            _ if task.landing.is_some() && task.gate_landing().is_none() => CheckState::Pending,
            Some(Some(0)) => CheckState::Passed,
            Some(_) => CheckState::Failed,
            None => CheckState::Pending,
        })
    }

    /// A cancel or a message that steers is about to withdraw the question, so nobody needs to answer it.
    fn waits_on_elicitation(&self) -> bool {
        let turn = self.current_turn().filter(|turn| turn.pending_ending.is_none() && !self.is_preempted());
        turn.is_some_and(|turn| turn.open_calls().any(|call| call.open_elicitation().is_some()))
    }
}

fn activity_of(turn: &Turn, title_of: TitleOf) -> String {
    let title = |tool: &str, arguments: &str| format!("{tool} {}", title_of(tool, arguments).unwrap_or_default());
    let asked = |call: &Call| match (&call.state, call.open_questions(), call.relayed.first()) {
        (CallState::Asking(_), ..) => Some(format!("asks for {}", title(&call.tool, &call.arguments))),
        (_, Some((_, questions)), _) => Some(format!("asks: {}", questions.first()?.question)),
        (.., ask) => ask.map(|ask| format!("asks for {}", title(&ask.tool, &ask.arguments))),
    };
    if let Some(asked) = turn.open_calls().find_map(asked) {
        return asked;
    }
    match (turn.waiting(), turn.steps.last().map(|step| step.author), turn.open_calls().next()) {
        (Some(retry), ..) => retry.failure.message.clone(),
        (_, Some(Author::Check), _) => "checking".into(),
        (_, _, Some(call)) => title(&call.tool, &call.arguments),
        _ if turn.is_started() => "thinking".into(),
        _ => "preparing its checkout".into(),
    }
}
