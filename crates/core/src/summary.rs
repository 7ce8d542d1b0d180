//! A session in one row, for lists.

use serde::{Deserialize, Serialize};

use crate::{MessageId, Millis, Mode, ModelId, ProjectId, SessionId, TaskSummary, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Idle,
    Running,
    WaitingPermission,
    /// The last turn failed, or was cut off and is held.
    Failed,
}

/// Derived from the log, and stored in the same transaction as the events that changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: SessionId,
    pub project_id: ProjectId,
    pub directory: String,
    #[serde(rename = "holder")]
    pub principal: Option<String>,
    pub title: String,
    pub parent: Option<SessionId>,
    pub agent: Option<String>,
    pub undone_from: Option<MessageId>,
    pub archived_at: Option<Millis>,
    pub mode: Mode,
    pub model: Option<ModelId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    pub status: Status,
    /// Some process should be working on it or waiting for one of its jobs, or a person should answer it.
    pub has_work: bool,
    pub usage: Usage,
    /// `None` if some of it is unknown.
    pub cost_usd: Option<f64>,
    pub last_event_seq: u64,
    pub created_at: Millis,
    pub updated_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Box<TaskSummary>>,
}
