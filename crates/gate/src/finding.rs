//! A finding: a problem that a step has reported, with its id and its state.

use std::fmt;

use serde::{Deserialize, Serialize};
use sprag_git::Commit;

use crate::Step;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Such as `review-2`. It stays the same through every round, and into the branch's next run.
    pub id: String,
    pub step: Step,
    /// The gate after `step` that reported it, if the step itself did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    #[serde(flatten)]
    pub details: FindingDetails,
    pub source: Source,
    pub state: FindingState,
    /// The commit that it was last reported on.
    pub commit: Commit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetails {
    pub severity: Severity,
    #[serde(default)]
    pub action: Action,
    pub description: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// The output of the command or the check that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    AutoFix,
    #[default]
    AskUser,
    NoOp,
}

/// Decides what closes a finding, other than a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// An agent's opinion. It stays open until an agent, looking at a later commit, says that it is resolved.
    Agent,
    /// A command, a conflict or a check, which the step tries again.
    Check,
    /// The step could not finish its check, so there is nothing to fix.
    Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingState {
    Open,
    Fixed,
    Dismissed,
}

impl FindingDetails {
    pub(crate) fn new(action: Action, description: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            action,
            description: description.into(),
            file: None,
            line: None,
            output: None,
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.file == other.file && self.description.trim().eq_ignore_ascii_case(other.description.trim())
    }
}

impl Finding {
    pub(crate) fn belongs_to(&self, step: Step, gate: &Option<String>) -> bool {
        self.step == step && self.gate == *gate
    }

    pub fn is_open(&self) -> bool {
        self.state == FindingState::Open
    }

    pub fn blocks(&self) -> bool {
        self.is_open() && (self.details.severity != Severity::Info || self.details.action == Action::AskUser)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FindingDetails { severity, file, line, description, .. } = &self.details;
        write!(f, "{} ({severity})", self.id)?;
        file.iter().try_for_each(|file| write!(f, " {file}"))?;
        file.as_ref().and(*line).iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {description}")
    }
}
