//! The providers, against servers on loopback.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod catalog;
mod chat;
mod clouds;
mod costs;
mod failures;
mod gemini;
mod history;
mod messages;
mod outages;
mod prices;
mod reasoning;
mod recorded;
mod refusals;
mod requests;
mod responses;
mod rig;
mod scripted;
mod search;
mod server;
mod surrogates;
mod think_tags;
mod transport;
mod tuning;
mod vendors;
