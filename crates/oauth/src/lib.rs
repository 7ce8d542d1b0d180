//! What Sprag's OAuth log-ins share, whether to a model's provider or to an MCP server.
//!
//! A [`Redirect`] gets the answer to an authorization request from the user's browser, and a [`TokenFile`] keeps the
//! tokens. The protocol itself is the `oauth2` crate's.

pub mod browser;
mod lifetime;
mod pasted;
mod redirect;
mod token_file;

pub use lifetime::with_numeric_lifetime;
pub use redirect::{Redirect, RedirectError};
pub use token_file::{TokenFile, TokenFileError, TokenLock};
