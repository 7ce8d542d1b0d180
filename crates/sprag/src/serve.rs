//! `sprag serve`

use sprag_engine::{Engine, Environment, Settings};
use sprag_server::Server;
use tracing::Level;

use crate::args::Serve;
use crate::exit::Exit;
use crate::signals::Stops;
use crate::terminal;

pub(crate) async fn serve(env: Environment, args: Serve) -> anyhow::Result<Exit> {
    let level = if args.print_logs { Level::INFO } else { Level::WARN };
    tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr).init();
    let settings = Settings::load(&std::env::current_dir()?, &env)?;
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    let mut stops = Stops::listen()?;
    let server = Server::bind(Engine::open(env)?, &settings, &args.hostname, args.port).await?;
    terminal::print(&format!("sprag server listening on http://{}", server.address()))?;
    server.run(stops.next()).await;
    Ok(Exit::Done)
}
