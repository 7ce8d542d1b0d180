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

mod calls;
mod context;
mod engine;
mod error;
mod handle;
mod journal;
mod mint;
mod model_call;
mod recent;
mod rewind;
mod runner;
mod secrets;
mod turn;

pub use engine::{Engine, NewSession, Project};
pub use error::Error;
pub use handle::{Decision, Finished, MAX_MESSAGE_BYTES, NewMessage, SessionHandle};
pub use rewind::Rewound;
pub use sprag_config::{Environment, Secret, Settings};
pub use sprag_core as core;
pub use sprag_shell::supervise_if_asked;
pub use sprag_store::{Notice, Page, Query, StoreError, Subscription};
pub use sprag_tools::{kind_of, title_of};
