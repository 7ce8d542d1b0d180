//! What both formats are read into.

use std::collections::HashMap;

use sprag_core::{ArtifactId, Millis, SessionId};
use sprag_engine::PastTurn;

/// A session as it was elsewhere, under the ids that it had there.
#[derive(Clone, Debug)]
pub struct PastSession {
    pub(super) id: SessionId,
    pub(super) parent: Option<SessionId>,
    pub(super) title: Option<String>,
    pub(super) created_at: Millis,
    pub(super) updated_at: Millis,
    pub(super) turns: Vec<PastTurn>,
    /// The text of the artifacts that its outcomes name.
    pub(super) artifacts: HashMap<ArtifactId, String>,
}
