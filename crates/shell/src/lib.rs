//! Sprag's reading of command lines, its command supervisor and its sandbox.
//!
//! [`need_of`] says what a script needs permission for. [`Shell`] runs it at most once, under a supervisor that
//! outlives the engine. A [`Sandbox`] says where it may write, and whether it has the network.

mod confinement;
mod guarded;
mod job;
mod last_words;
mod line;
mod output;
mod processes;
mod reader;
mod sandbox;
mod shell;
mod spool;
mod supervisor;

pub use guarded::Guarded;
pub use job::{End, Job, Report, ShellError};
pub use last_words::LastWords;
pub use reader::need_of;
pub use sandbox::{Sandbox, is_in_deeper_sandbox};
pub use shell::Shell;
pub use supervisor::supervise_if_asked;
