//! The tools that Sprag offers to a model.
//!
//! A call goes through three stages, and only the last has an effect: `Tools::needs` says what must be permitted,
//! `Tools::intend` fixes what will be done, and `Tools::run` does it. Running the same intent twice has the effect
//! of running it once, which is all that recovery needs. The exceptions are `Intent::External` and `Intent::Fetch`,
//! which the engine runs only once.

mod access;
mod advice;
mod arguments;
mod bash;
mod browse;
mod check;
mod edit;
mod error;
mod format;
mod git;
mod glob;
mod grants;
mod grep;
mod head;
mod hooks;
mod input;
mod interpreter;
mod job;
mod job_end;
mod lookalike;
mod lsp;
mod mcp;
mod media;
mod nearest;
mod notebook;
mod offer;
mod program;
mod read;
mod repeats;
mod restricted;
mod runner;
mod session;
mod skipped;
mod spec;
mod tools;
mod tracking;
mod walk;
mod webfetch;
mod websearch;

pub use browse::{BrowseError, Browser, Content, Entry, LineMatch};
pub use check::can_be_check;
pub use error::ToolError;
pub use hooks::{HookInput, HookModel, HookOutput, HookRunner, ToolUse, fits_some_tool};
pub use interpreter::judge_as_input;
pub use job::{JobAction, JobCall};
pub use job_end::{JobCollector, last_output};
pub use mcp::McpOffer;
pub use media::{CheckedMedia, MAX_IMAGE_FILE_BYTES, MediaError, attached, is_oversized_image, media_type};
pub use read::read_file;
pub use runner::{Runner, Script};
pub use spec::{kind_of, specs, title_of};
pub use sprag_lsp::{Catalog as LanguageServerCatalog, LanguageServers, Status as LanguageServerStatus, Symbol};
pub use tools::{CallContext, ToolContext, Tools};
pub use tracking::{compare, list_changes};
pub use websearch::WebSearch;
