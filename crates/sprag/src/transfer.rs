//! `sprag session export` and `sprag session import`

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use sprag_core::Session;
use sprag_engine::{Engine, Imported, SessionHandle};
use sprag_transfer::{Export, MAX_EXPORT_BYTES, PastSession, ReadError};

use crate::exit::UsageError;
use crate::terminal::{self, PLAIN};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum ExportFormat {
    /// The whole log, for programs
    #[default]
    Json,
    /// The conversation, for people
    #[value(alias = "md")]
    Markdown,
    /// A trajectory in Harbor's format, for benchmarks
    Atif,
}

pub(crate) async fn export(engine: &Engine, session: SessionHandle, format: ExportFormat) -> anyhow::Result<()> {
    let export = Export::read(engine, session).await?;
    let text = match format {
        ExportFormat::Json => serde_json::to_string_pretty(&export.to_json().await?)?,
        ExportFormat::Markdown => export.to_markdown(),
        ExportFormat::Atif => serde_json::to_string_pretty(&export.to_atif())?,
    };
    Ok(terminal::print(&text)?)
}

pub(crate) async fn import(engine: &Engine, file: &Path, folder: &Path) -> anyhow::Result<()> {
    let project = engine.open_project(folder).await?;
    let name = if file == "-" { "the input".into() } else { file.display().to_string() };
    let family = read(file).with_context(|| UsageError(format!("cannot import {name}")))?;
    let Imported { session, is_new } =
        sprag_transfer::import(engine, &project, family).await.with_context(|| format!("cannot import {name}"))?;
    let (id, title) = (session.id(), session.inspect(Session::summary).await?.title);
    let note = if is_new {
        format!("Imported \"{title:.60}\". Continue it with `sprag run -s {id}`.")
    } else {
        format!("\"{title:.60}\" is here already. To replace it, run `sprag session delete {id}` and import again.")
    };
    terminal::note(PLAIN, &note);
    Ok(terminal::print(id.as_str())?)
}

fn read(file: &Path) -> anyhow::Result<Vec<PastSession>> {
    let mut bytes = Vec::new();
    if file != "-" {
        let file = File::open(file).map_err(|error| anyhow!("{error}; name the file that an export was saved to"))?;
        if file.metadata()?.len() > MAX_EXPORT_BYTES {
            bail!(ReadError::TooLarge);
        }
        file.take(MAX_EXPORT_BYTES + 1).read_to_end(&mut bytes)?;
    } else if io::stdin().is_terminal() {
        bail!("nothing is piped in; try `opencode export ID | sprag session import -`")
    } else {
        bytes = crate::stdin::read_to_end(MAX_EXPORT_BYTES as usize, "")?;
    }
    Ok(sprag_transfer::parse(bytes)?)
}
