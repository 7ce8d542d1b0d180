//! How Sprag starts other programs.
//!
//! A helper such as git runs to its end as a [`Program`], within limits of time and output. A server or an agent runs
//! as [`Guarded`], and cannot outlive Sprag. The model's commands use neither: they have the supervisor of `sprag-shell`.

pub mod descriptors;
mod detached;
mod guarded;
mod program;
mod running;
pub mod shortage;
mod stderr_tail;

pub use detached::{detach, take_input};
pub use guarded::Guarded;
pub use program::{Program, absolute_search_path};
pub use running::{Output, Running};
pub use stderr_tail::StderrTail;
