//! Reads an export, and adds its sessions to a project.

mod error;
mod opencode;
mod read;
mod rewrite;
mod sanitize;
mod session;
mod sprag;
mod values;

pub use error::{MAX_EXPORT_BYTES, ReadError};
pub use read::parse;
pub use rewrite::import;
pub(crate) use rewrite::{MAX_SESSIONS, MAX_TITLE_CHARS};
pub(crate) use sanitize::{drop_replay, sanitize_outcome, undo};
pub use session::PastSession;
pub(crate) use sprag::{FoldedLog, read_logs};
