//! Sprag's client for MCP servers, over stdio and streamable HTTP. The protocol library's types stay in this crate.
//!
//! A [`Pool`] hands out a [`Server`] for each [`Launch`]. Its [`Connection`] lists tools and calls them.

mod connection;
mod error;
mod pool;
mod process;
mod secrets;
mod tool;

pub use connection::Connection;
pub use error::McpError;
pub use pool::{Launch, Pool, Server, Surroundings};
pub use secrets::secrets_of;
pub use tool::{Part, Reply, Tool, Toolset, prefix_of};
