//! The life of a tool call: proposed, asking, allowed, started, finished.

use serde::{Deserialize, Serialize};

use crate::{ArtifactId, CallId, Change, ContentId, Millis, Request};

/// What a tool can do, which decides how it is permitted, ordered and recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Edit,
    Execute,
    Network,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    /// As the model wrote them.
    pub arguments: String,
    pub state: CallState,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    Proposed,
    Asking(Box<Request>),
    /// A person allowed exactly this request.
    Allowed(Box<Request>),
    Started(Intent),
    Finished(Box<Outcome>),
}

impl Call {
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            CallState::Finished(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Names what the call asks for, whatever the spacing and key order of its arguments.
    pub fn input_hash(&self) -> ContentId {
        let canonical = serde_json::from_str::<serde_json::Value>(&self.arguments).map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        ContentId::of(format!("{}\0{}", self.tool, canonical.as_deref().unwrap_or(&self.arguments)).as_bytes())
    }
}

/// What is recorded before a call acts: enough for another process to finish it without doing it twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Intent {
    /// No effect, so it is simply run again.
    Read {
        /// Where the call's path led when it was permitted.
        path: String,
    },
    /// Compared with the disk, then finished or reported as a conflict.
    Edit {
        changes: Vec<Change>,
        /// What the model should know about how its edit was matched.
        note: Option<String>,
    },
    /// Its supervisor knows what happened.
    Command {
        /// The change tracker's name for the state of the workspace before the command, if it could be tracked.
        mark: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// The tool did its job. A command that exits with an error has still completed.
    #[default]
    Completed,
    Failed,
    Denied,
    Cancelled,
    /// It may or may not have had its effect, and is never run again.
    Unknown,
}

/// The one result of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: CallStatus,
    /// What the model is told. Bounded, and never empty.
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The call may have changed files that `changes` does not list, so undo cannot take them back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untracked: bool,
    /// `changes` as a unified diff for people, cut if it is long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The whole diff, if `diff` was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_artifact: Option<ArtifactId>,
    /// The whole output, if `text` was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_artifact: Option<ArtifactId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many files or lines a search found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<u64>,
    /// The file that the model has now seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
}

impl Outcome {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// Spelled as in `Change::path`.
    pub path: String,
    pub content: ContentId,
}
