#![allow(clippy::unwrap_used)]

mod log;
mod permissions;
mod schedules;
mod stored;
mod turns;
