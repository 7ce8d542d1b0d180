//! Runs one task on a coding agent, and never replays a side effect.
//!
//! An agent (`built_in`, `server`, `program`, `acp`) makes one attempt, and reports why it failed and whether a tool ran.
//! `retry` decides what follows, and [`Driver`] does it.

mod acp;
mod agent;
mod built_in;
mod child;
mod cost;
mod driver;
mod masking;
mod once;
mod program;
mod progress;
mod retry;
mod server;
mod settings_files;
mod structured;
mod task;
mod trust;

pub use acp::AcpAgent;
pub use agent::{Agent, InvalidAgent};
pub use driver::Driver;
pub use masking::MaskedProgress;
pub use once::{expired_receipts, new_key};
pub use program::CliAgent;
pub use progress::{OnProgress, Progress};
pub use server::new_password;
pub use task::{Answer, Failure, FailureKind, Task, Trust};

use progress::{call_line, refusal_line};

/// The most that an agent may send at once, or say in one answer. One message may hold a conversation with its images.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// A message is over [`MAX_MESSAGE_BYTES`], or holds too many values. Completes "it sent a line of …".
#[derive(Debug, thiserror::Error)]
#[error("over {} MiB or {} JSON values; give it a smaller task", MAX_MESSAGE_BYTES >> 20, sprag_core::MAX_JSON_VALUES)]
struct Oversized;
