//! Sprag's agent loop, as a library. Every front end is a translation to and from it.
//!
//! ```no_run
//! use sprag_engine::core::{Baseline, Mode};
//! use sprag_engine::{Engine, Environment, NewMessage, NewSession};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Commands are supervised by a second copy of this program.
//! sprag_engine::supervise_if_asked();
//! tokio::runtime::Runtime::new()?.block_on(async {
//!     let engine = Engine::open(Environment::from_process())?;
//!     let project = engine.open_project(".".as_ref()).await?;
//!     let new = NewSession { mode: Mode::Build, baseline: Baseline::Trusting, ..NewSession::default() };
//!     let session = engine.create_session(&project.id, new).await?;
//!     let message = session.send(NewMessage::awaited("make the failing test pass")).await?;
//!     println!("{}", session.wait(&message).await?.answer);
//!     engine.shutdown().await;
//!     Ok(())
//! })
//! # }
//! ```

mod answer;
mod attachment;
mod authorize;
mod batch;
mod call_secrets;
mod calls;
mod clock;
mod cluster;
mod command;
mod compaction;
mod context;
mod cost;
mod deadline;
mod deletion;
mod diffs;
mod effects;
mod elicitation;
mod engine;
mod error;
mod files;
mod follow;
mod fork;
pub mod gc;
mod hand_over;
mod handle;
mod hooks;
mod host;
mod import;
mod input_history;
mod instructions;
mod job_call;
mod jobs;
mod log;
mod mcp;
mod mcp_prompts;
mod mcp_switches;
mod missing_work;
mod model_call;
mod observer;
mod one_shot;
mod past;
mod paths;
pub mod probe;
mod processes;
mod recent;
mod repair;
mod resume;
mod retrier;
mod rewind;
mod runner;
mod schema;
mod secrets;
mod send;
mod settings;
mod slots;
mod steering;
mod streamed;
mod structured;
mod subagent;
mod takeover;
mod task;
mod throttle;
mod title;
mod turn;
mod turn_config;
mod turn_log;
mod unserved;
mod via;
mod wait;
mod wake;
mod web_search;
mod window;
mod wrapped_schema;

pub use answer::Decision;
pub use attachment::Attachment;
pub use clock::{id_seed, now};
pub use diffs::FileDiff;
pub use engine::{Engine, NewSession, Project, SPOOL};
pub use error::Error;
pub use files::Files;
pub use follow::{AllUpdates, Followed, Follower, SessionUpdates};
pub use handle::SessionHandle;
pub use hooks::{Notification, notify_once};
pub use host::{AfterReport, Host, HostedStep};
pub use import::{ImportWriter, Imported};
pub use input_history::InputHistory;
pub use mcp::McpStatus;
pub use past::{PastCall, PastStep, PastTurn, Timeline};
pub use paths::Paths;
pub use rewind::Rewound;
pub use schema::Schema;
pub use secrets::secrets_in;
pub use send::{Finished, MAX_MESSAGE_BYTES, NewMessage};
pub use settings::find_agent;
pub use sprag_config::{Environment, McpServer, McpTransport, Origin, Settings};
pub use sprag_core::{self as core, Batch, MASK};
pub use sprag_mcp::Prompt as McpPrompt;
pub use sprag_providers::{Catalog, ModelInfo, ProviderInfo, chatgpt, refresh_models};
pub use sprag_store::{Notice, Page, Query, StoreError, Subscription, Tail, TailEntry, UsedFolder};
pub use sprag_tools::{
    Content, Entry, LanguageServerStatus, LineMatch, Symbol, can_be_check, fits_some_tool, kind_of, title_of,
};
pub use sprag_workspace::{Unattributed, abridged};
pub use task::{NewTaskSession, TaskRole, settings_folder};

/// Sprag runs its own program again to supervise commands and to renew a log-in. If this process was started for such
/// a job, this does it and exits. Call it first in `main`.
pub fn supervise_if_asked() {
    sprag_shell::supervise_if_asked();
    chatgpt::refresh_if_asked();
}
