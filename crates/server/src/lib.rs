//! Sprag's HTTP server: the native API, and what it shares with the [`Adapter`]s that are mounted beside it.
//!
//! It translates between routes and the engine, and has no logic of its own.

mod auth;
mod cors;
mod error;
mod extract;
mod native;
mod outbox;
mod peer;
mod server;
mod state;

pub use error::{ApiError, JsonResult};
pub use extract::{Body, Id, Params};
pub use native::{Contract, Limits, SessionView, Snapshot, openapi};
pub use outbox::Outbox;
pub use server::{Adapter, ServeError, Server};
pub use state::{App, Caller, Target};
