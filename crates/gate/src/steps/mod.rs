//! What each step does. Each returns a `StepResult`, and may be begun again after its worker has died.

mod agent;
mod commands;
mod deliver;
mod gates;
mod named_command;
mod protected;
mod rebase;
mod review;
mod template;

pub(crate) use commands::Command;
