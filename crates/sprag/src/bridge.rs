//! `sprag bridge`

use sprag_bridge::install::{self, Options};
use sprag_engine::Environment;

use crate::args::BridgeCommand;
use crate::exit::Exit;
use crate::output;
use crate::signals::StopSignals;
use crate::terminal::{self, PLAIN};

pub(crate) async fn run(env: Environment, command: Option<BridgeCommand>) -> anyhow::Result<Exit> {
    let directory = &crate::cwd::folder()?;
    match command {
        None => {
            let mut stops = StopSignals::listen()?;
            output::queue()?;
            sprag_bridge::serve(env, directory, tokio::io::stdin(), output::stdout(), stops.any()).await
        }
        Some(BridgeCommand::Install { model, global }) => {
            let program = &std::env::current_exe()?;
            terminal::note(PLAIN, &install::install(Options { directory, global, model, program }, &env)?);
        }
        Some(BridgeCommand::Uninstall { global }) => {
            terminal::note(PLAIN, &install::uninstall(directory, global, &env)?)
        }
    }
    Ok(Exit::Done)
}
