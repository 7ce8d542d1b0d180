//! What a session is made with, and what can be changed about it later.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Baseline, ContentId, Limits, Millis, Mode, ModelId, ProjectId, Rule, SessionId, TaskSetup, ToolSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub project_id: ProjectId,
    /// The workspace: an absolute path without symlinks.
    pub directory: String,
    pub mode: Mode,
    /// `None` leaves the choice to the settings.
    pub model: Option<ModelId>,
    pub baseline: Baseline,
    pub rules: Vec<Rule>,
    pub limits: Limits,
    /// The name of the token that made the session.
    #[serde(rename = "holder")]
    pub principal: Option<String>,
    pub agent: Option<String>,
    pub lineage: Option<Lineage>,
    /// What a person had already allowed for good in the session that this one comes from.
    pub remembered: Vec<Rule>,
    /// Somebody is watching: the model may ask questions, and writes a title.
    #[serde(rename = "attended")]
    pub interactive: bool,
    /// Set for a task, and for its subagents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<Box<TaskSetup>>,
}

/// The beginning of every request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// A hash of the choices that it was made from. The context is replaced only when those change.
    #[serde(rename = "recipe")]
    pub choices_hash: ContentId,
    /// What a person should know about its making, such as a server that did not start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Whatever is unset stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amendment {
    pub title: Option<String>,
    /// Added after the session's rules.
    pub rules: Vec<Rule>,
    /// Zero brings the session back.
    pub archived_at: Option<Millis>,
    /// A client's own data, which Sprag only keeps.
    pub metadata: Option<Map<String, Value>>,
    /// These two are a person's choices for the next message, from a client that makes them ahead of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelChoice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentChoice {
    pub name: String,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelChoice {
    pub id: ModelId,
    pub variant: Option<String>,
}

/// The ancestors of a subagent's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub parent: SessionId,
    /// The session at the top, which a person is looking at.
    pub root: SessionId,
    /// One for a child of the root.
    pub depth: u32,
}
