//! The providers, against servers on loopback.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod catalog;
mod chat;
mod failures;
mod history;
mod messages;
mod prices;
mod recorded;
mod requests;
mod rig;
mod scripted;
mod server;
mod transport;
mod tuning;
