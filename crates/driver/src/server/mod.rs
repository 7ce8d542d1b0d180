//! Servers with OpenCode's routes as agents, attached to or managed.

mod client;
mod conversation;
mod events;
mod managed;
mod reported;
mod session;
mod transcript;
mod turn;
mod v2;

pub(crate) use conversation::{Conversation, SERVER_FILES, SPRAG_FILES, Server};
pub(crate) use managed::Managed;
pub use managed::new_password;
