//! The store, tested with real SQLite, files and processes.

mod fixtures;
mod listing;
mod log;
mod opening;
mod processes;
mod space;
mod subscriptions;
