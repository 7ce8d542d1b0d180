//! Exports a session and its subagents, with secrets masked.

mod atif;
mod json;
mod log;
mod markdown;

use std::path::Path;

use serde_json::Value;
use sprag_engine::{Engine, SessionHandle};

pub(crate) use self::json::document;
pub use self::log::ExportError;
use self::log::Log;
pub(crate) use self::log::read_family;
pub use self::markdown::describe_state;
use crate::redact::Redactor;

pub struct Export {
    logs: Vec<Log>,
    redactor: Redactor,
}

impl Export {
    pub async fn read(engine: &Engine, session: SessionHandle) -> Result<Self, ExportError> {
        // A session outlives its folder, and the settings above that may still hold its keys.
        let folder =
            Path::new(session.directory()).ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
        let mask = sprag_engine::secrets_in(folder, engine.env()).mask(session.directory().as_ref());
        if !mask.is_complete() {
            return Err(sprag_engine::Error::Overloaded.into());
        }
        let redactor = Redactor::new(&mask);
        Ok(Self { logs: read_family(engine, session).await?, redactor })
    }

    /// The whole log, for programs and for [`import`](crate::import()).
    pub async fn to_json(&self) -> Result<Value, ExportError> {
        document(&self.logs, &self.redactor).await
    }

    /// A trajectory in Harbor's format, for benchmarks.
    pub fn to_atif(&self) -> Value {
        atif::document(&self.logs, &self.redactor)
    }

    /// The conversation, for people.
    pub fn to_markdown(&self) -> String {
        markdown::document(&self.logs, &self.redactor)
    }
}
