//! Sprag as an agent of the Agent Client Protocol: a translation between an editor and the engine.
//!
//! `serve` handles the editor's requests. `prompt` turns a prompt into a message, `turn` follows that message's turn,
//! and `transcript` sends the turn's updates to the editor.

mod approval;
mod call;
mod choices;
mod editor;
mod error;
mod login;
mod mcp;
mod prompt;
mod serve;
mod transcript;
mod turn;

pub use serve::serve;
