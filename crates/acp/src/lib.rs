//! Sprag as an agent of the Agent Client Protocol: a translation between an editor and the engine.
//!
//! `serve` takes the editor's requests. A `thread` is a session as the editor has it open. `intake` turns a prompt into
//! a message, `turn` follows its turn, and `report` tells the editor what happens.

mod approval;
mod call;
mod choices;
mod fault;
mod intake;
mod mcp;
mod serve;
mod thread;
mod transcript;
mod turn;

pub use serve::serve;
