#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod redirect;
mod token_file;
