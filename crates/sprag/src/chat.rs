//! `sprag` alone: the terminal interface.

use std::path::Path;

use anyhow::bail;
use sprag_engine::{Engine, Error};
use sprag_tui::ChatOptions;

use crate::args::Chat;
use crate::exit::{Exit, UsageError};
use crate::terminal::{self, DIM};
use crate::{session, setup, trust};

pub(crate) async fn run(engine: &Engine, args: Chat) -> anyhow::Result<Exit> {
    if !sprag_tui::is_possible(engine.env()) {
        bail!(UsageError(
            "`sprag` alone needs a terminal; without one, use `sprag run \"TASK\"`, or see `sprag --help`".into(),
        ));
    }
    let here = Path::new(".");
    let mut start = ChatOptions { model: args.model, agent: args.agent, ..ChatOptions::default() };
    if args.continue_ || args.session.is_some() {
        let session = session::find(engine, args.session, here).await?;
        start.directory =
            session.inspect(|it| sprag_engine::settings_folder(&it.setup.directory, it.setup.task.as_deref())).await?;
        start.session = Some(session.id().clone());
    } else {
        start.directory = engine.open_project(here).await?.path;
    }
    if !trust::ask_if_needed(engine.env(), start.directory.as_ref())? {
        return Ok(Exit::Waiting);
    }
    match engine.choose_model(&start.directory, start.model.clone()) {
        // An old session may be opened just to be read, or have a model of its own.
        Err(Error::Setup(_)) if start.model.is_none() && start.session.is_some() => {}
        Err(Error::Setup(why)) if start.model.is_none() => {
            if engine.catalog(&start.directory)?.default_model().is_ok() {
                terminal::note(terminal::YELLOW, &why.to_string());
            }
            if !setup::guide(engine.env(), start.directory.as_ref()).await? {
                return Ok(Exit::Cancelled);
            }
        }
        chosen => drop(chosen?),
    }
    let outcome = sprag_tui::chat(engine, start).await?;
    if let Some(id) = outcome.session {
        terminal::note(DIM, &format!("\nTo come back: sprag -s {id}"));
    }
    Ok(if outcome.was_stopped { Exit::Cancelled } else { Exit::Done })
}
