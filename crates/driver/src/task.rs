//! What is asked of an agent, and what comes back.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use sprag_core::{AutoApproval, MessageId, Usage, Waiter};

#[derive(Clone, Debug)]
pub struct Task {
    pub prompt: String,
    /// Absolute.
    pub directory: PathBuf,
    /// The answer must fit this JSON Schema.
    pub schema: Option<Value>,
    /// As the agent spells it.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// Names the task, so that an agent that can resume it never does it twice.
    pub key: MessageId,
    /// A process that has died may have begun this task. An agent that cannot resume it is not asked again.
    pub may_have_begun: bool,
    /// The caller's own session, which is continued and kept.
    pub session: Option<String>,
    /// Approve what the agent asks for, instead of refusing it.
    pub auto: bool,
    /// If nobody waits for the answer, the time spent waiting for a provider does not count.
    pub timeout: Option<Duration>,
    pub waiter: Waiter,
    pub trust: Option<Trust>,
    /// These two are for the built-in agent: the title of a new session, and the most that the task may cost.
    pub title: Option<String>,
    pub max_cost_usd: Option<f64>,
}

impl Task {
    pub(crate) fn approval(&self) -> AutoApproval {
        if self.auto { AutoApproval::InsideFolder } else { AutoApproval::Nothing }
    }
}

/// The task's folder holds work that is being judged, so that work must not steer the agent.
#[derive(Clone, Debug)]
pub struct Trust {
    /// A copy of the project whose settings and instruction files count instead.
    pub folder: PathBuf,
    /// The relative paths in which the two differ.
    pub differing: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    /// Checked against the task's schema; set exactly when it has one.
    pub structured: Option<Value>,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The session that was kept for a person to look at.
    pub session: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Failed,
    /// Another try might pass, but could repeat an effect.
    Withheld,
    Cancelled,
}
