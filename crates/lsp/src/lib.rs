//! Sprag's client for language servers.
//!
//! [`Catalog`] finds the installed servers for a file. [`LanguageServers`] starts one at its first use, and shares it
//! between sessions. The disk is the truth: a server is given each file's text from there before it is asked anything.

mod catalog;
mod connection;
mod diagnostics;
mod documents;
mod frames;
mod navigation;
mod server;
mod servers;

pub use catalog::{Catalog, Launch};
pub use diagnostics::Diagnostic;
pub use navigation::{Place, Query, Spot};
pub use server::LspError;
pub use servers::{LanguageServers, Report, Status};
