//! Sprag as the engine behind a host that keeps its own tools: NDJSON requests in, NDJSON events out.
//!
//! It only translates. The turn runs in the engine's one loop, and all its state is in the log.

mod approval;
mod dispatch;
mod error;
mod history;
pub mod install;
mod one_shot;
mod receipt;
mod request;
mod response;
mod runtime;
mod serve;
mod session;
mod text;
mod wire;

pub use serve::serve;
