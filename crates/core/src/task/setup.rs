//! What a task is added with.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ContentId, Message, ModelId};

const MAX_ID_BYTES: usize = 64;
/// Stands in the place of the provider, in the messages that go to other agents.
const VIA: &str = "via";

/// Names a task within its repository. It becomes part of a branch's name and of a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TaskId(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "a task's id is a plain name such as fix-login: up to {MAX_ID_BYTES} letters, digits, '-', '_' and single dots, \
     starting with a letter or digit"
)]
pub struct InvalidTaskId;

impl TaskId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The branch that gets its result.
    pub fn branch(&self) -> String {
        format!("task/{self}")
    }
}

impl TryFrom<String> for TaskId {
    type Error = InvalidTaskId;

    fn try_from(text: String) -> Result<Self, InvalidTaskId> {
        let is_plain = text.len() <= MAX_ID_BYTES
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b));
        let suits_git = !text.contains("..") && !text.ends_with('.') && !text.ends_with(".lock");
        if is_plain && suits_git { Ok(Self(text)) } else { Err(InvalidTaskId) }
    }
}

impl std::str::FromStr for TaskId {
    type Err = InvalidTaskId;

    fn from_str(text: &str) -> Result<Self, InvalidTaskId> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSetup {
    pub id: TaskId,
    /// Among a repository's tasks, lower goes first.
    pub order: u64,
    /// The git folder that all work trees of the user's repository share.
    pub git_dir: String,
    /// The top of the work tree in which it was added.
    pub work_tree: String,
    /// The user's folder whose settings and instructions apply. The checkout lacks the ones that are not committed.
    pub settings_folder: String,
    pub start: TaskStart,
    /// The branch to land on. `None` if none was checked out.
    pub lands_on: Option<String>,
    /// The work tree had uncommitted changes, which the task does not have.
    pub left_out_changes: bool,
    /// It lands as soon as it is done.
    pub lands: bool,
    /// Requests that stay inside the checkout and the sandbox are approved.
    pub auto: bool,
    /// How often one landing may send it back to its session.
    pub max_corrections: u32,
    pub batch: Option<BatchBudget>,
    /// It was added with `--trust`.
    pub is_trusted: bool,
    /// Names the stored copy of the variables that it was added with, which has no secrets.
    pub variables: ContentId,
    /// A few bits of the other variables. Tasks that differ in them may need different keys.
    pub credentials: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// Set if it runs in a cluster. The folders above are then those of whichever machine looks at it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// What a cluster's worker needs to know of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The address of its repository, without credentials.
    pub origin: String,
    /// Where it works, from the top of the repository.
    pub folder: String,
    /// A worker must have them all.
    pub labels: Vec<String>,
    /// If a command's outcome is lost with its machine, the task waits for a person.
    pub holds_on_unknown: bool,
    /// The clone in which it was added.
    pub added_in: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStart {
    Commit(String),
    /// The result of this task.
    After(TaskId),
}

/// The other agents that do a task's turns, instead of the engine.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Via {
    /// As `--via` names them, in the order in which they are tried.
    pub agents: Vec<String>,
    /// As they spell it.
    pub model: Option<String>,
}

impl Via {
    /// Stands for any of their tools in the log. Its argument `call` says what the agent has reported.
    pub const TOOL: &str = "via";

    /// What the log names as the model.
    pub fn model_id(&self) -> ModelId {
        ModelId { provider: VIA.into(), name: self.agents.join(",") }
    }
}

impl Message {
    pub fn is_for_other_agent(&self) -> bool {
        self.model.provider == VIA && self.route.is_none()
    }
}

/// What the tasks that were added together may spend together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchBudget {
    /// The `order` of the first of them, which tells batches apart.
    pub first: u64,
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<u64>,
}

impl TaskSetup {
    pub fn after(&self) -> Option<&TaskId> {
        if let TaskStart::After(id) = &self.start { Some(id) } else { None }
    }
}
