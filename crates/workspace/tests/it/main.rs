//! The workspace, against real files and real git.

#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod apply;
mod edit;
mod patch;
mod paths;
mod project;
mod recovery;
mod track;
mod undo;
