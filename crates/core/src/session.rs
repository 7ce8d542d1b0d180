//! A session as its log describes it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::{
    Answer, Ask, Call, CallState, Context, Ending, Lineage, MessageId, Millis, Mode, ModelId, Request, RequestId,
    Rewind, RewindRefusal, Rule, RuleSet, SessionId, Setup, Spend, Status, Summary, Task, TaskStep, TitleOf, Todo,
    Turn, UndoState,
};

const TITLE_CHARS: usize = 80;

/// Changed only by `Session::apply`, so that one rebuilt from the log equals the live one.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub id: SessionId,
    pub setup: Setup,
    /// The last event applied.
    pub seq: u64,
    pub created_at: Millis,
    pub updated_at: Millis,
    /// The mode of the next message, unless it names one.
    pub mode: Mode,
    /// The model of the next message, unless it names one.
    pub model: Option<ModelId>,
    /// These two are those of the latest message, unless others have been chosen since.
    pub agent: Option<String>,
    pub variant: Option<String>,
    /// `None` until a person or the model has given one.
    pub title: Option<String>,
    pub archived_at: Option<Millis>,
    pub metadata: Option<Map<String, Value>>,
    pub context: Option<Context>,
    /// In the order run. That is the order accepted, unless a message that steers has overtaken queued ones.
    pub turns: Vec<Turn>,
    pub remembered: Vec<Rule>,
    /// With its subagents.
    pub spend: Spend,
    /// The undos that can be redone, oldest first.
    pub undos: Vec<Rewind>,
    /// An undo or redo whose files are being changed.
    pub rewinding: Option<Rewind>,
    /// Why the last undo or redo changed nothing.
    pub rewind_refusal: Option<RewindRefusal>,
    /// How many of the first turns happened elsewhere.
    pub imported_turns: usize,
    /// Set if the session is a task.
    pub task: Option<Box<Task>>,
    /// In the order started.
    pub jobs: Vec<crate::Job>,
    /// Those of the latest turn, and those that nothing waits for and that have not finished.
    pub hooks: Vec<crate::StartedHooks>,
    /// What async hooks have said that the model has not had yet.
    pub(crate) hook_reports: Vec<crate::HookReport>,
    pub(crate) answers: HashMap<RequestId, Answer>,
    pub(crate) prefix_generation: usize,
    /// The place of the first open turn, so that finding it does not take longer as the history grows.
    pub(crate) queue_start: usize,
}

impl Session {
    pub fn turn(&self, message: &MessageId) -> Option<&Turn> {
        self.turns.iter().rfind(|turn| turn.id() == message)
    }

    /// The turn at the head of the queue.
    pub fn current_turn(&self) -> Option<&Turn> {
        self.open_turns().next()
    }

    pub fn open_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns[self.queue_start..].iter().filter(|turn| turn.is_open())
    }

    /// The turns that the model has seen and that have not been taken back.
    pub fn turns_in_effect(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.turns.iter().filter(|turn| turn.is_started() && turn.undo_state == UndoState::InEffect)
    }

    /// Only the current turn can have any.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.current_turn().into_iter().flat_map(Turn::open_calls)
    }

    pub fn pending_requests(&self) -> impl Iterator<Item = &Request> {
        self.open_calls().filter_map(|call| match &call.state {
            CallState::Asking(request) => Some(&**request),
            _ => None,
        })
    }

    /// The pending requests of the session and of its subagents.
    pub fn asks(&self) -> Vec<Ask> {
        self.open_calls().flat_map(|call| call.asks(&self.id)).collect()
    }

    pub fn todos(&self) -> &[Todo] {
        let calls = self.turns_in_effect().flat_map(|turn| &turn.steps).flat_map(|step| &step.calls);
        calls.rev().find_map(|call| call.outcome()?.todos()).unwrap_or_default()
    }

    /// The rules that the latest message was accepted under.
    pub fn latest_rules(&self) -> Option<&Arc<RuleSet>> {
        self.turns.last()?.rules.as_ref()
    }

    pub fn root(&self) -> &SessionId {
        self.setup.lineage.as_ref().map_or(&self.id, |lineage| &lineage.root)
    }

    pub fn lineage_of_child(&self) -> Lineage {
        let depth = self.setup.lineage.as_ref().map_or(1, |lineage| lineage.depth + 1);
        Lineage { parent: self.id.clone(), root: self.root().clone(), depth }
    }

    /// The first turn that is undone.
    pub fn undone_from(&self) -> Option<&MessageId> {
        self.undos.last()?.undone_from.as_ref()
    }

    pub fn answer_to(&self, request: &RequestId) -> Option<&Answer> {
        self.answers.get(request)
    }

    /// Some process should be working on it.
    pub fn has_work(&self) -> bool {
        self.rewinding.is_some() || self.open_turns().any(Turn::is_due)
    }

    pub fn status(&self) -> Status {
        let failed = |turn: &Turn| matches!(turn.ending, Some(Ending::Failed(_)));
        match self.current_turn() {
            _ if self.task.as_ref().is_some_and(|task| task.has_failed()) => Status::Failed,
            Some(turn) if turn.is_asking() => Status::WaitingPermission,
            Some(_) if self.open_turns().any(Turn::is_due) => Status::Running,
            Some(turn) if turn.waits_for_host() => Status::Idle,
            Some(_) => Status::Failed,
            None if self.turns_in_effect().next_back().is_some_and(failed) => Status::Failed,
            None => Status::Idle,
        }
    }

    pub fn summary(&self) -> Summary {
        self.summary_with(|_, _| None)
    }

    /// With `title_of`, a task's summary also says what its current call is about.
    pub fn summary_with(&self, title_of: TitleOf) -> Summary {
        let task = self.task_summary(title_of).map(Box::new);
        let needs_process = task.as_ref().map_or_else(
            || self.has_work() || self.may_wake(),
            |task| task.step != TaskStep::Idle || task.progress.gate_landing().is_some(),
        );
        let first_line = self.turns.first().and_then(|turn| turn.message.text.trim_start().lines().next());
        Summary {
            id: self.id.clone(),
            project_id: self.setup.project_id.clone(),
            directory: self.setup.directory.clone(),
            principal: self.setup.principal.clone(),
            title: self
                .title
                .clone()
                .unwrap_or_else(|| first_line.unwrap_or_default().chars().take(TITLE_CHARS).collect()),
            parent: self.setup.lineage.as_ref().map(|lineage| lineage.parent.clone()),
            agent: self.agent.clone(),
            undone_from: self.undone_from().cloned(),
            archived_at: self.archived_at,
            mode: self.mode,
            model: self.model.clone(),
            variant: self.variant.clone(),
            status: self.status(),
            has_work: needs_process || self.status() == Status::WaitingPermission,
            usage: self.spend.usage,
            cost_usd: self.spend.known_cost_usd().filter(|_| self.task.iter().all(|task| task.agent_call.is_none())),
            last_event_seq: self.seq,
            created_at: self.created_at,
            updated_at: self.updated_at,
            task,
        }
    }
}
