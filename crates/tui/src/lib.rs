//! Sprag's screens: the conversation, and a gate's run. Both are clients of their engine like any other.
//!
//! Everything shown is a `Row`. Rows that are settled go to the terminal's own scrollback, and the rest make up a
//! small frame that `Screen` redraws in place. So a frame costs the same however long the session is.

mod chat;
mod dialog;
mod diff;
mod editor;
mod figures;
mod gate;
mod markdown;
mod menu;
mod row;
mod screen;
mod terminal;
mod theme;
mod untrusted;

use std::io::{self, IsTerminal};

pub use chat::{Parting, Start, chat};
pub use figures::counted;
pub use gate::watch;
pub use untrusted::inert;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot use the terminal")]
    Terminal(#[from] io::Error),
    #[error(transparent)]
    Engine(#[from] sprag_engine::Error),
    #[error(transparent)]
    Gate(#[from] sprag_gate::Error),
}

/// Whether there is a terminal that can show a screen.
pub fn is_possible(env: &sprag_engine::Environment) -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && env.get("TERM") != Some("dumb")
}
