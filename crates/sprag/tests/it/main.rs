//! Stories told with the real binary, real git and real sockets. Only the model is scripted.
#![allow(clippy::unwrap_used)]

mod api;
mod cli;
mod client;
mod crashes;
mod door;
mod model;
mod permissions;
mod tools;
mod turns;
mod undo;
mod world;
