//! Sprag's reading of command lines, its command supervisor and its sandbox.
//!
//! [`needs_of`] says what a script needs permission for. [`Shell`] runs it at most once, under a supervisor that
//! outlives the engine. A [`Sandbox`] says what it may read, write and reach.

mod background;
mod command;
mod confinement;
mod git_guard;
mod listener;
mod output;
mod processes;
mod protocol;
mod reader;
mod sandbox;
mod shell;
mod spool;
mod supervisor;
mod terminal;

pub use command::{Background, CommandResult, End, ShellCommand, ShellError};
pub use git_guard::git_programs;
pub use listener::is_available as can_journal;
pub use reader::{leaves_children, need_of, needs_of};
pub use sandbox::{Credentials, Redacted, Refusal, Sandbox, Scope, is_in_deeper_sandbox, start_gpg_agent};
pub use shell::Shell;
pub use supervisor::supervise_if_asked;
pub use terminal::{Escapes, fold_terminal_output};
