//! A task: a session that works in a checkout of its own, and whose result is a branch.
//!
//! All that is known about a task is in its session's log. [`TaskSetup`] is what it was added with, the [`TaskEvent`]s
//! fold into a [`Task`], and [`TaskStep`] is what its worker does next.

mod event;
mod fold;
mod next;
mod setup;
mod summary;

use serde::{Deserialize, Serialize};

pub use self::event::*;
pub use self::next::*;
pub use self::setup::*;
pub use self::summary::*;
use crate::Millis;

/// How far a task has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// What its branch holds. `None` until it has begun.
    pub result: Option<CommitRange>,
    /// What its checkout builds on. It differs from `result` until a commit is delivered, and while a landing is corrected.
    pub work: Option<CommitRange>,
    /// Where the commits start that it has to land for a task that was removed.
    pub inherited_base: Option<String>,
    /// The event that last called for a reset of the checkout.
    pub reset_seq: u64,
    /// How many turns are covered by commits.
    pub committed_turns: usize,
    /// The checkout may have changed since its last commit.
    pub needs_commit: bool,
    pub size: Option<ChangeSize>,
    /// What the commits lack.
    pub warning: Option<String>,
    /// A new message takes it back.
    pub ending: Option<TaskEnding>,
    pub is_cancelled: bool,
    /// It has ended only because it was packed.
    pub is_packed: bool,
    /// Set while it has one of the slots for running tasks, or the one slot for landing.
    pub slot_since: Option<Millis>,
    /// For how long it has had a slot before.
    pub worked_ms: u64,
    pub parked_at: Option<Millis>,
    pub landing: Option<Landing>,
    /// Why its last landing did not happen.
    pub held_back: Option<HoldBack>,
    pub has_landed: bool,
    /// A person has continued it after a failure, so its batch's budget no longer stops it.
    pub has_left_batch: bool,
    /// How many workers have been started since it last made progress.
    pub workers: u32,
    /// The event that gave the current turn to another agent, until that agent has returned.
    pub agent_call: Option<u64>,
    /// What hooks have refused of the commit that is due.
    pub hook_refusals: HookRefusals,
    /// Notification hooks have been started, and their end is not in the log.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub is_notifying: bool,
    /// The latest warning from the hooks of the settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_warning: Option<String>,
    /// Set if its last landing went through the gate. Its commits are then on origin, and not on the user's branch.
    pub delivery: Option<GateDelivery>,
    /// The last few commits that `result` has ended with before. In a cluster, origin's branch may still be at one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_heads: Vec<String>,
    /// Why it waits for a person, since it has moved to another machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewind_request: Option<RewindRequest>,
    /// The answer to the last such request.
    #[serde(skip)]
    pub rewind_report: Option<Result<serde_json::Value, crate::RewindRefusal>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HookRefusals {
    pub of_files: u32,
    pub of_message: u32,
    pub is_last_of_message: bool,
}

impl HookRefusals {
    pub fn count(self) -> u32 {
        self.of_files + self.of_message
    }
}

/// A task's place in the merge queue, and how far its landing has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Landing {
    pub branch: String,
    /// Lower goes first.
    pub order: u64,
    /// In a cluster, the clone whose branch that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clone: Option<String>,
    /// How often it has been sent back to the session.
    pub corrections: u32,
    /// Set while the checkout has a conflict to resolve.
    pub conflict: Option<Conflict>,
    pub attempt: Option<LandingAttempt>,
    /// Set if it goes through the gate, which needs no slot.
    pub gate: Option<GateLanding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LandingAttempt {
    /// The event that began it.
    pub seq: u64,
    /// The task's commits, on the tip of the branch.
    pub rebased: CommitRange,
    /// From here on the branch may have moved.
    pub is_checked: bool,
}

impl Task {
    pub fn has_slot(&self) -> bool {
        self.slot_since.is_some()
    }

    /// Whether the session has been given a landing's conflict or failure, so that `work` is not to be delivered.
    pub fn is_correcting(&self) -> bool {
        self.landing.as_ref().is_some_and(|landing| landing.corrections > 0)
    }

    pub fn gate_landing(&self) -> Option<&GateLanding> {
        self.landing.as_ref()?.gate.as_ref()
    }

    /// In a cluster, whether this step is taken beside the clone that the task lands in.
    pub fn is_for_clone(&self, step: TaskStep) -> bool {
        let has_agents_work = self.is_correcting() || self.hook_refusals.count() > 0;
        self.landing.is_some()
            && match step {
                TaskStep::Queue | TaskStep::Rebase | TaskStep::Check | TaskStep::FastForward | TaskStep::FollowGate => {
                    true
                }
                TaskStep::Commit | TaskStep::Cancel => !has_agents_work,
                _ => false,
            }
    }

    /// In a cluster, whether this step needs a worker. A cancel does not wait for a clone that may be switched off.
    pub fn is_for_worker(&self, step: TaskStep) -> bool {
        match step {
            TaskStep::Idle => false,
            TaskStep::Cancel => self.gate_landing().is_none(),
            step => !self.is_for_clone(step),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending, Some(TaskEnding::Failed { .. }))
    }
}
