//! `sprag acp`

use sprag_engine::Engine;

use crate::exit::Exit;
use crate::signals::StopSignals;

pub(crate) async fn run(engine: &Engine) -> anyhow::Result<Exit> {
    sprag_acp::serve(engine, tokio::io::stdin(), tokio::io::stdout(), StopSignals::listen()?.next()).await?;
    Ok(Exit::Done)
}
