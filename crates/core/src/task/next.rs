//! Chooses a task's next step from its log, so that a new worker goes on exactly where a dead one stopped.

use serde::{Deserialize, Serialize};

use crate::{Call, CallState, Ending, MessageId, Millis, Session, Task, Turn};

/// How the ids of a landing's messages start.
const CORRECTION: &str = "msg_landing_";
/// Those that pass on a hook's refusal count as such corrections too.
const HOOK_CORRECTION: &str = "msg_landing_hook_";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStep {
    /// It has ended, or is parked. Only this step needs no worker.
    Idle,
    /// End its turns and its commands. That needs no slot.
    Cancel,
    /// Wait for a slot.
    Queue,
    /// Settle the commit to start from.
    Begin,
    /// Get the checkout ready, and have the engine work.
    RunTurns,
    /// Give up the slot and the process, until a person answers.
    Park,
    /// End it, because its last turn has not answered.
    GiveUp,
    Commit,
    /// Move its branch, and end it unless it is being landed.
    Deliver,
    /// Put its commits on the tip of the branch that it lands on.
    Rebase,
    /// Run its check on those.
    Check,
    /// Move that branch. It may already have moved, before a crash.
    FastForward,
    /// Give its branch to the gate, and follow that run.
    FollowGate,
}

impl Session {
    pub fn task_step(&self) -> TaskStep {
        let Some(task) = self.task.as_deref().filter(|task| task.ending.is_none() || task.landing.is_some()) else {
            return TaskStep::Idle;
        };
        let attempt = task.landing.as_ref().and_then(|landing| landing.attempt.as_ref());
        let only_waits = self.current_turn().is_some_and(Turn::only_waits_for_person) && !self.is_preempted();
        match () {
            () if attempt.is_some_and(|attempt| attempt.is_checked) => TaskStep::FastForward,
            () if task.is_cancelled => TaskStep::Cancel,
            () if task.hold.is_some() => TaskStep::Idle,
            () if only_waits && task.has_slot() => TaskStep::Park,
            () if only_waits => TaskStep::Idle,
            () if task.gate_landing().is_some_and(|gate| gate.is_waiting) => TaskStep::Idle,
            () if !task.has_slot() && task.gate_landing().is_none() => TaskStep::Queue,
            () if task.work.is_none() => TaskStep::Begin,
            () if self.has_work() || task.rewind_request.is_some() => TaskStep::RunTurns,
            () if self.unanswered_turn(task).is_some() => TaskStep::GiveUp,
            () if task.needs_commit => TaskStep::Commit,
            () if task.landing.is_none() || (task.work != task.result && !task.is_correcting()) => TaskStep::Deliver,
            () if task.gate_landing().is_some() => TaskStep::FollowGate,
            () if attempt.is_none() => TaskStep::Rebase,
            () => TaskStep::Check,
        }
    }

    /// The turn that keeps a task from being done: one that is held, or else the last that asked the model.
    pub fn unanswered_turn(&self, task: &Task) -> Option<&Turn> {
        let is_due = |turn: &Turn| task.is_correcting() || (turn.id().is_of_hook() && task.hook_refusals.count() > 0);
        let counts = |turn: &&Turn| turn.message.kind.asks_model() && (is_due(turn) || !turn.corrects_landing());
        let last = self.turns_in_effect().rfind(counts).or(self.turns.first().filter(|turn| !turn.is_started()));
        self.current_turn().or(last).filter(|turn| turn.ending != Some(Ending::Answered))
    }

    /// Whether the task is held, or has failed and not for good, as it has with a spent budget or an unmet contract.
    pub fn can_resume_task(&self) -> bool {
        let has_way_on =
            |task| self.has_work() || !self.resumable_turns().is_empty() || self.unanswered_turn(task).is_none();
        self.task.as_deref().is_some_and(|task| task.hold.is_some() || (task.has_failed() && has_way_on(task)))
    }

    /// Set while the task only waits for its provider, and so needs no process before then.
    pub fn task_paused_until(&self) -> Option<Millis> {
        let turn = self.current_turn().filter(|turn| turn.pending_ending.is_none() && turn.open_calls().count() < 2)?;
        let is_still =
            self.task_step() == TaskStep::RunTurns && !self.is_steered() && self.running_jobs().next().is_none();
        turn.waiting().filter(|_| is_still).map(|retry| retry.until)
    }

    /// The last turn in which a person has asked the model for something. Its answer is the task's.
    pub fn last_request(&self) -> Option<&Turn> {
        self.turns.iter().rfind(|turn| turn.message.kind.asks_model() && !turn.corrects_landing())
    }

    /// The command that proves a task's result.
    pub fn task_check(&self) -> Option<&str> {
        let contract = self.last_request()?.message.options.contract.as_ref()?;
        contract.verify.as_deref().filter(|_| !contract.advisory)
    }
}

impl Turn {
    pub fn corrects_landing(&self) -> bool {
        self.id().is_of_landing()
    }

    /// Whether a person must answer, and nothing else is under way meanwhile.
    fn only_waits_for_person(&self) -> bool {
        let is_under_way = |call: &Call| match call.state {
            CallState::Allowed(_) => true,
            CallState::Started => call.question().is_none() && call.relayed.is_empty(),
            _ => false,
        };
        self.is_due() && self.pending_ending.is_none() && self.is_asking() && !self.open_calls().any(is_under_way)
    }
}

impl MessageId {
    /// For the message with which a landing sends a task back, at this place in its log.
    pub fn of_landing(seq: u64) -> Self {
        Self::unchecked(format!("{CORRECTION}{seq}"))
    }

    /// The same for a hook's refusal of a commit.
    pub fn of_hook(seq: u64) -> Self {
        Self::unchecked(format!("{HOOK_CORRECTION}{seq}"))
    }

    pub fn is_of_landing(&self) -> bool {
        self.as_str().starts_with(CORRECTION)
    }

    pub fn is_of_hook(&self) -> bool {
        self.as_str().starts_with(HOOK_CORRECTION)
    }
}
