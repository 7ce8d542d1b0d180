//! Sprag's HTTP server: a translation between routes and the engine, with no logic of its own.

mod door;
mod error;
mod extract;
mod native;
mod opencode;
mod outbox;
mod peer;
mod server;
mod state;

pub use native::{SessionView, Snapshot, openapi};
pub use server::{ServeError, Server};
