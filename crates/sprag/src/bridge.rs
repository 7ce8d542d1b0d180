//! `sprag bridge`

use sprag_bridge::install::{self, Options};
use sprag_config::NonokaSettings;
use sprag_engine::Environment;

use crate::args::BridgeCommand;
use crate::exit::{Exit, UsageError};
use crate::output;
use crate::signals::StopSignals;
use crate::terminal::{self, PLAIN};

pub(crate) async fn run(
    mut env: Environment,
    config: Option<String>,
    command: Option<BridgeCommand>,
) -> anyhow::Result<Exit> {
    let directory = &crate::cwd::folder()?;
    if let Some(config) = config {
        if command.is_some() {
            anyhow::bail!(UsageError("--config is only for running the bridge; leave it out here".into()));
        }
        let file = directory.join(env.expand_home(&config));
        env = env.with(Environment::NONOKA_CONFIG, &file.to_string_lossy());
    }
    match command {
        None => {
            let mut stops = StopSignals::listen()?;
            output::queue()?;
            let nonoka = NonokaSettings::load(directory, &env);
            nonoka.iter().flatten().flat_map(|it| &it.warnings).for_each(terminal::warn);
            sprag_bridge::serve(env, directory, tokio::io::stdin(), output::stdout(), stops.any()).await;
            // A mistake fails each request first. If a bridge only exits, OpenCode starts it again without end.
            nonoka?;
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
