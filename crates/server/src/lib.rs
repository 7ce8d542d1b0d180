//! Sprag's HTTP server: the native API, its page, and what it shares with the [`Adapter`]s that are mounted beside it.
//!
//! It translates between routes and the engine, and has no logic of its own.

mod auth;
mod compression;
mod cors;
mod error;
mod extract;
mod native;
mod outbox;
mod page;
mod peer;
mod server;
mod sign_ins;
mod state;

pub use error::{ApiError, JsonResult};
pub use extract::{Body, Id, Params};
pub use native::{Contract, Limits, SessionView, Snapshot, openapi};
pub use outbox::Outbox;
pub use server::{Adapter, Clients, ServeError, Server};
pub use sign_ins::{LinkScope, SignIns};
pub use state::{App, Caller, Target};
