//! One of OpenCode 2's events, before it is numbered and written out.

use serde_json::Value;
use sprag_core::SessionId;
use sprag_opencode::shared::without_nulls;

pub(crate) struct Frame {
    pub(crate) kind: &'static str,
    pub(crate) data: Value,
    /// The id of the message that a client makes of this event, and derives from the event's own id.
    pub(crate) message: Option<String>,
}

impl Frame {
    pub(crate) fn new(kind: &'static str, data: Value) -> Self {
        Self { kind, data: without_nulls(data), message: None }
    }

    pub(crate) fn about(session: &SessionId, kind: &'static str, mut data: Value) -> Self {
        data["sessionID"] = session.as_str().into();
        Self::new(kind, data)
    }

    pub(crate) fn making(self, message: String) -> Self {
        Self { message: Some(message), ..self }
    }

    /// The version of its schema, if it is of a kind that OpenCode stores.
    pub(crate) fn durable_version(&self) -> Option<u32> {
        match self.kind {
            "session.deleted" | "session.tool.success" | "session.tool.failed" => Some(2),
            "session.usage.updated" | "session.tool.progress" => None,
            kind => (kind.starts_with("session.") && !kind.ends_with(".delta")).then_some(1),
        }
    }
}
