//! Settings, instructions and the library, tested with real files.

mod agents;
mod bridge;
mod budgets;
mod commands;
mod instructions;
mod library;
mod machine;
mod mistakes;
mod opencode;
mod opencode2;
mod other_agents;
mod restrictions;
mod secrets;
mod sources;
mod trust;
mod values;
