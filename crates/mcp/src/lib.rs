//! Sprag's client for MCP servers, over stdio and streamable HTTP. The protocol library's types stay in this crate.
//!
//! A [`Pool`] hands out a [`Server`] for each [`Launch`]. Its [`Connection`] lists tools and calls them.

mod connection;
mod error;
mod launch;
mod pool;
mod process;
mod secrets;
mod tool;
mod transport;

pub use connection::Connection;
pub use error::McpError;
pub use launch::{Launch, LaunchEnv};
pub use pool::{Pool, Server};
pub use secrets::secrets_of;
pub use tool::{Part, Reply, Tool, Toolset, prefix_of};
