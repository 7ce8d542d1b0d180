//! What each step does. Each returns a `StepResult`, and may be begun again after its worker has died.

mod agent;
mod commands;
mod deliver;
mod rebase;
mod review;
