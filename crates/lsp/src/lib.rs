//! Sprag's client for language servers.
//!
//! [`Catalog`] finds the installed servers for a file. [`LanguageServers`] starts one at its first use, and shares it
//! between sessions. A server is given each file's text from the disk before it is asked anything.

mod catalog;
mod check;
mod client;
mod connection;
mod cut;
mod diagnostics;
mod documents;
mod error;
mod frames;
mod navigation;
mod readiness;
mod server;
mod servers;
mod symbols;
mod typescript;

pub use catalog::{Catalog, Launch};
pub use diagnostics::Diagnostic;
pub use error::LspError;
pub use navigation::{Found, Location, NameAt, Query};
pub use servers::{CheckResult, LanguageServers, Status};
pub use symbols::Symbol;
