//! OpenCode's routes and events, as a projection of our log. None of its shapes is ever stored.

mod actions;
mod directory;
mod error;
mod folder;
mod git;
mod projector;
mod routes;
mod shape;
mod state;
mod stream;
mod subscribers;

pub use state::OpenCode;

/// What is the same in OpenCode 2, for its adapter.
pub mod shared {
    pub use crate::directory::Directory;
    pub use crate::folder::{Folder, Folders};
    pub use crate::projector::Frame;
    pub use crate::routes::{
        Comparison, branches, changed_files, current_branch, default_branch, mcp_status, mention_agent, merge_base,
        projects,
    };
    pub use crate::shape::{
        CallAt, Choice, Permission, View, agent_name, agent_rules, file_diffs, message_id, patches, role_name, tokens,
        without_nulls,
    };
    pub use crate::subscribers::{Broadcast, Subscriber, Subscribers};
}

impl sprag_server::Adapter for OpenCode {
    fn routes(&self) -> axum::Router {
        routes::routes().with_state(self.clone())
    }

    fn on_recovery(&self, sessions: &[sprag_core::Summary]) {
        self.subscribers.expect_reconnects(sessions);
    }
}
