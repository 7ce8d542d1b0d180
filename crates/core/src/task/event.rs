//! What happens to a task besides its turns.

use serde::{Deserialize, Serialize};

use crate::{MessageId, RewindRefusal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TaskEvent {
    WorkerStarted,
    SlotTaken,
    /// It waits for a person, with no slot and no process.
    Parked,
    /// It has moved to another machine, and a person is to look before it goes on.
    Held {
        reason: String,
    },
    /// A person has it tried again after a failure, or lets it go on after a hold.
    Resumed,
    /// It stops where it is, to go on elsewhere. Here it counts as failed, so only a person continues it.
    Packed,
    /// Its branch and its checkout start from these commits: at first, and after the user has moved the branch.
    Began {
        commits: CommitRange,
    },
    /// The task that it comes after was removed before it landed. The commits from `base` on are now this one's to land.
    Inherited {
        base: String,
    },
    /// The checkout's changes have become commits, which the user's repository has.
    Committed {
        commits: CommitRange,
        turns: usize,
        size: ChangeSize,
        warning: Option<String>,
    },
    /// Its branch has been moved to those commits.
    Delivered,
    Finished {
        ending: TaskEnding,
        /// Of the changes that stay in the checkout, if it is not done.
        size: Option<ChangeSize>,
    },
    LandingRequested {
        branch: String,
        order: u64,
        /// In a cluster, the clone whose branch that is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        clone: Option<String>,
    },
    /// Its commits have been put on the tip of the branch, and are to be checked there.
    Rebased {
        commits: CommitRange,
    },
    /// The branch is about to be moved.
    CheckPassed,
    /// Somebody else has moved the branch first, so the landing starts over.
    Overtaken,
    /// It comes with a message that asks for a correction.
    SentBack {
        /// What the checkout is reset to first, if anything.
        commits: Option<CommitRange>,
        conflict: Option<Conflict>,
    },
    Landed,
    HeldBack(HoldBack),
    /// Another agent is about to get the current turn. From here on it may have acted.
    AgentCalled,
    /// It comes with that agent's reply or failure, and its cost.
    AgentReturned,
    /// A hook has refused a commit. It comes with a message that asks for a correction.
    HookRefused {
        is_of_message: bool,
    },
    /// The landing goes through the gate, and has come this far.
    GateProgressed(GateLanding),
    GatePassed(GateDelivery),
    /// In a cluster, only the worker has the files, so it plans an undo or a redo too.
    RewindRequested(RewindRequest),
    /// With a report for the person who asked. Unless it is a refusal, the rewind starts in the same commit.
    RewindPlanned {
        report: Result<serde_json::Value, RewindRefusal>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RewindRequest {
    /// The first turn to take back.
    pub message: MessageId,
    /// Set for a redo: how many undos stay.
    pub kept_undos: Option<usize>,
    pub takes_unattributed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateLanding {
    /// The gate's folder.
    pub gate: String,
    /// It was asked for with `--trust`.
    pub is_trusted: bool,
    /// The gate's latest run before this landing. That tells this landing's own run from older ones, after a crash.
    pub earlier_run: u64,
    pub run: Option<u64>,
    /// It waits for a person, with no process.
    pub is_waiting: bool,
    pub activity: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateDelivery {
    pub run: u64,
    /// Its address. `None` if origin is no forge.
    pub pull_request: Option<String>,
}

/// The commits after `base`, up to `head`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitRange {
    pub base: String,
    pub head: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeSize {
    pub files: u64,
    pub added_lines: u64,
    pub removed_lines: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TaskEnding {
    Done,
    Failed { reason: String },
    Cancelled,
    Landed,
}

/// Commits that do not apply to the branch as it now is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub commits: CommitRange,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldBack {
    pub reason: String,
    pub has_failed_check: bool,
}

impl CommitRange {
    pub fn empty_at(commit: &str) -> Self {
        Self { base: commit.into(), head: commit.into() }
    }

    pub fn is_empty(&self) -> bool {
        self.base == self.head
    }
}

impl TaskEvent {
    /// True for what a person has been told, and for what comes before a branch is moved.
    pub(crate) fn must_survive_power_loss(&self) -> bool {
        let is_persons = matches!(self, Self::Resumed | Self::Packed | Self::LandingRequested { .. });
        let precedes_effect = matches!(self, Self::AgentCalled | Self::Committed { .. } | Self::CheckPassed);
        let is_outcome = matches!(self, Self::Landed | Self::HeldBack(_) | Self::GatePassed(_));
        is_persons || precedes_effect || is_outcome || matches!(self, Self::Inherited { .. } | Self::GateProgressed(_))
    }

    /// The commits that it brings into the task's state.
    pub fn commits(&self) -> Vec<&CommitRange> {
        match self {
            Self::Began { commits } | Self::Committed { commits, .. } | Self::Rebased { commits } => vec![commits],
            Self::SentBack { commits, conflict } => {
                commits.iter().chain(conflict.iter().map(|it| &it.commits)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Its text for a person, if it has any.
    pub(crate) fn prose(&mut self) -> Option<&mut String> {
        match self {
            Self::Finished { ending: TaskEnding::Failed { reason }, .. } | Self::HeldBack(HoldBack { reason, .. }) => {
                Some(reason)
            }
            Self::Held { reason } => Some(reason),
            Self::Committed { warning, .. } => warning.as_mut(),
            Self::GateProgressed(landing) => Some(&mut landing.activity),
            _ => None,
        }
    }
}
