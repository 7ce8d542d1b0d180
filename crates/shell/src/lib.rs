//! Sprag's reading of command lines, and its command supervisor.
//!
//! [`need_of`] says what a script needs permission for. [`Shell`] runs it at most once, under a supervisor that
//! outlives the engine.

mod job;
mod output;
mod processes;
mod reader;
mod shell;
mod spool;
mod supervisor;

pub use job::{End, Job, Report, ShellError};
pub use reader::need_of;
pub use shell::Shell;
pub use supervisor::supervise_if_asked;
