//! Why a screen had to close.

use std::io;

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
