#![allow(clippy::unwrap_used)]

mod log;
mod permissions;
mod retries;
mod schedules;
mod stored;
mod turns;
