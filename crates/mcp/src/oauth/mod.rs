//! Logging in to a remote server, and keeping its tokens fresh. The protocol is the library's.

mod authority;
mod login;
mod tokens;

pub(crate) use authority::client_for;
pub use login::{LoginError, log_in, log_out};
pub(crate) use tokens::Tokens;
