//! Exports a session with its subagents, and imports what Sprag or OpenCode has exported.

mod export;
mod format;
mod import;
mod redact;

pub use export::{Export, ExportError, describe_state};
pub use import::{MAX_EXPORT_BYTES, PastSession, ReadError, import, parse};
pub use redact::Redactor;
