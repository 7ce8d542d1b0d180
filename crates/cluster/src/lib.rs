//! Runs tasks on a pool of machines.
//!
//! Temporal places tasks (`workflow.rs`). PostgreSQL holds each task's log, checkpoint and fence (`schema/1.sql`). A
//! worker runs the same engine as one machine does, on a replica in its own SQLite (`worker/task.rs`). Every append
//! commits to PostgreSQL first (`log.rs`), so no effect starts that the next worker could not know of.

mod admin;
mod checkpoint;
mod client;
mod connection;
mod error;
mod folders;
mod log;
mod machine;
mod postgres;
mod presence;
mod schema;
mod servers;
mod worker;
mod workflow;

pub use admin::{Initialized, Queue, Server, Status, init, status};
pub use client::{Client, land};
pub use error::Error;
pub use presence::{Offer, Presence, Worker};
pub use worker::{WorkerOptions, run_worker, work};
