//! `sprag session export`

mod json;
mod markdown;

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use sprag_core::{Record, Session};
use sprag_engine::{Engine, Notice, Query, SessionHandle};

use crate::redact::Redactor;
use crate::terminal;

/// What a JSON export calls itself.
pub(crate) const FORMAT: &str = "sprag-export";
/// Raise it when a reader of older exports would misread a new one.
pub(crate) const EXPORT_VERSION: u32 = 1;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    /// The whole log, for programs
    #[default]
    Json,
    /// The conversation, for people
    #[value(alias = "md")]
    Markdown,
}

/// A session, and the events that make it.
struct Log {
    handle: SessionHandle,
    session: Session,
    records: Vec<Arc<Record>>,
}

pub(crate) async fn export(engine: &Engine, session: SessionHandle, format: Format) -> anyhow::Result<()> {
    // A session outlives its folder, and the settings above that may still hold its keys.
    let folder = Path::new(session.directory()).ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
    let redactor = Redactor::new(&sprag_engine::secrets_in(folder, engine.env()).mask(session.directory().as_ref()));
    let logs = family(engine, session).await?;
    let text = match format {
        Format::Json => serde_json::to_string_pretty(&json::document(&logs, &redactor).await?)?,
        Format::Markdown => markdown::document(&logs, &redactor),
    };
    Ok(terminal::print(&text)?)
}

/// A session and all below it, each before its subagents, which come in the order in which they began.
async fn family(engine: &Engine, root: SessionHandle) -> anyhow::Result<Vec<Log>> {
    let (mut logs, mut pending) = (Vec::new(), vec![root]);
    while let Some(handle) = pending.pop() {
        let parent = Some(handle.id().clone());
        logs.push(read(handle).await?);
        let mut children = engine.all_sessions(Query { parent, ..Query::default() }).await?;
        children.sort_by_key(|child| child.created_at);
        for child in children.iter().rev() {
            pending.push(engine.session(&child.id).await?);
        }
    }
    Ok(logs)
}

async fn read(handle: SessionHandle) -> anyhow::Result<Log> {
    let session = handle.inspect(Session::clone).await?;
    let (mut subscription, mut records) = (handle.subscribe(0), Vec::new());
    while (records.len() as u64) < session.seq {
        match subscription.next().await? {
            Some(Notice::Stored(record)) => records.push(record),
            Some(_) => {}
            None => bail!("{} was deleted while it was being exported", session.id),
        }
    }
    Ok(Log { handle, session, records })
}
