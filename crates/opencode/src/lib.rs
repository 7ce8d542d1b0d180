//! OpenCode's routes and events, as a projection of our log. None of its shapes is ever stored.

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

impl sprag_server::Adapter for OpenCode {
    fn routes(&self) -> axum::Router {
        routes::routes().with_state(self.clone())
    }

    fn on_recovery(&self, sessions: &[sprag_core::Summary]) {
        self.subscribers.expect_reconnects(sessions);
    }
}
