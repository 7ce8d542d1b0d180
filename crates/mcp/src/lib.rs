//! Sprag's client for MCP servers, over stdio and HTTP. The protocol library's types stay in this crate.
//!
//! A [`Pool`] hands out a [`Server`] for each [`Launch`]. Its [`Connection`] lists and uses tools and prompts.
//! Resources are one more tool.

mod connection;
mod elicitation;
mod error;
mod exchange;
mod form;
mod handler;
mod handshake;
mod launch;
mod listing;
mod oauth;
mod pool;
mod process;
mod prompt;
mod resource;
mod secrets;
mod tool;
mod transport;

pub use connection::Connection;
pub use elicitation::Asker;
pub use error::McpError;
pub use launch::{Launch, LaunchEnv};
pub use oauth::{LoginError, log_in, log_out};
pub use pool::{Pool, Server};
pub use prompt::{Prompt, PromptArgument, is_command_of};
pub use secrets::secrets_of;
pub use tool::{Part, Reply, Tool, Toolset, prefix_of};
