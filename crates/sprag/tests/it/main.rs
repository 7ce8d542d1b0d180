//! Stories told with the real binary, real git and real sockets. Only the model is scripted.
#![allow(clippy::unwrap_used)]

mod agents;
mod api;
mod bridge;
mod bridge_history;
mod bridge_host;
mod bridge_local;
mod bridge_receipts;
mod budgets;
mod cli;
mod client;
mod crashes;
mod door;
mod driver;
mod gate;
mod gate_crashes;
mod gate_forge;
mod gate_history;
mod gated;
mod model;
mod opencode;
mod permissions;
mod programs;
mod sandbox;
mod structured;
mod tools;
mod turns;
mod undo;
mod world;
