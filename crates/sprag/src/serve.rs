//! `sprag serve`

use std::path::PathBuf;

use sprag_engine::Engine;
use sprag_opencode::OpenCode;
use sprag_opencode2::OpenCode2;
use sprag_server::{Clients, Server};

use crate::args::Serve;
use crate::exit::Exit;
use crate::signals::StopSignals;
use crate::{output, terminal};

pub(crate) async fn serve(engine: &Engine, args: Serve) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    output::queue()?;
    let mut server =
        Server::bind(engine.clone(), &crate::cwd::folder()?, &args.hostname, args.port, Clients::Local).await?;
    server.admit(args.cors);
    if args.mdns || args.mdns_domain.is_some() {
        terminal::warn(
            "Sprag does not announce itself by mDNS. To serve other machines, set a password and --hostname",
        );
    }
    // OpenCode's SDK starts a program of that name, and waits for this line.
    let program = std::env::args_os().next().map(PathBuf::from);
    let name = if program.is_some_and(|path| path.ends_with("opencode")) { "opencode" } else { "sprag" };
    terminal::print(&format!("{name} server listening on http://{}", server.address()))?;
    let opencode = OpenCode::new(server.app());
    let opencode2 = OpenCode2::beside(&opencode);
    tokio::select! {
        () = async { server.run(&[&opencode, &opencode2], stops.any()).await } => {}
        never = sprag_tasks::keep_going(engine) => match never {},
    }
    Ok(Exit::Done)
}
