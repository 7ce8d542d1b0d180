//! OpenCode 2's routes and events, as a second projection of our log. None of its shapes is ever stored.

mod cursor;
mod error;
mod frame;
mod projector;
mod reply;
mod routes;
mod shape;
mod stream;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::Request;
use axum::routing::any;
use sprag_opencode::OpenCode;
use tower_service::Service;

/// The adapter, for [`sprag_server::Server::run`].
pub struct OpenCode2(OpenCode);

impl OpenCode2 {
    /// The two lines share their state, so that the clients of each hear of what the other's do.
    pub fn beside(first: &OpenCode) -> Self {
        Self(first.clone())
    }
}

impl sprag_server::Adapter for OpenCode2 {
    /// The routes are built by the first request for one, so a server without such clients pays nothing for them.
    fn routes(&self) -> Router {
        let (app, built) = (self.0.clone(), Arc::new(OnceLock::<Router>::new()));
        let forward =
            move |request: Request| built.get_or_init(|| routes::routes().with_state(app)).clone().call(request);
        Router::new().route("/api/{*route}", any(forward))
    }
}
