//! Reads an export, and adds its sessions to a project.

mod error;
mod opencode;
mod read;
mod rewrite;
mod session;
mod sprag;

pub use error::{MAX_EXPORT_BYTES, ReadError};
pub use read::parse;
pub use rewrite::import;
pub use session::PastSession;
