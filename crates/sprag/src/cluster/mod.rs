//! `sprag cluster` and `sprag worker`. Every build knows their arguments, and one without the feature says how to get it.

pub(crate) mod args;
#[cfg(feature = "cluster")]
mod commands;
#[cfg(feature = "cluster")]
mod status;
#[cfg(not(feature = "cluster"))]
mod unbuilt;

#[cfg(feature = "cluster")]
pub(crate) use self::commands::{Client, run, worker};
#[cfg(feature = "cluster")]
pub(crate) use self::status::findings;
#[cfg(not(feature = "cluster"))]
pub(crate) use self::unbuilt::{Client, findings, run, worker};
