//! `sprag web`

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use anyhow::Context;
use sprag_engine::Engine;
use sprag_server::{Clients, LinkScope, Server, SignIns};

use crate::exit::Exit;
use crate::signals::StopSignals;
use crate::terminal::DIM;
use crate::{output, terminal};

#[derive(clap::Args)]
pub(crate) struct Web {
    /// The address to listen on. The server speaks plain HTTP, so name only a network that you trust
    #[arg(long, default_value = "127.0.0.1")]
    hostname: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 4097)]
    port: u16,
    /// Where a proxy in front serves the page, such as https://box.example.com
    #[arg(long, value_name = "ORIGIN")]
    origin: Option<sprag_engine::Origin>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub(crate) async fn web(engine: &Engine, args: Web) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    // A link goes only to a port that is known to be Sprag's, since any other program there could use it.
    let is_held = |lock: File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
    if File::open(lock_path(engine, &args.hostname, args.port)).is_ok_and(is_held) {
        terminal::note(DIM, "`sprag web` is running already.");
        return invite(engine, &args, args.port).map(|()| Exit::Done);
    }
    output::queue()?;
    let folder = crate::cwd::folder()?;
    let mut server = Server::bind(engine.clone(), &folder, &args.hostname, args.port, Clients::SignedIn).await?;
    server.admit(args.origin.clone());
    let path = lock_path(engine, &args.hostname, server.address().port());
    let lock = File::create(&path).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;
    invite(engine, &args, server.address().port())?;
    terminal::note(DIM, "Ctrl-C stops the server. Tasks go on without it.");
    tokio::select! {
        () = server.run(&[], stops.any()) => {}
        never = sprag_tasks::keep_going(engine) => match never {},
    }
    let _ = fs::remove_file(path);
    Ok(Exit::Done)
}

fn lock_path(engine: &Engine, hostname: &str, port: u16) -> PathBuf {
    engine.data_dir().join(format!("web-{}-{port}.lock", hostname.replace('/', "")))
}

fn invite(engine: &Engine, args: &Web, port: u16) -> anyhow::Result<()> {
    let host = args.hostname.trim_matches(['[', ']']);
    let is_everywhere = matches!(host, "0.0.0.0" | "::");
    let local = match host {
        _ if is_everywhere => format!("http://localhost:{port}"),
        host if host.contains(':') => format!("http://[{host}]:{port}"),
        host => format!("http://{host}:{port}"),
    };
    let sign_ins = SignIns::of(engine.data_dir());
    let link = |origin, scope| sign_ins.link(origin, scope).context("cannot store a link in the data folder");
    terminal::print(&link(args.origin.as_ref().map_or(&local, |origin| origin.as_str()), LinkScope::Anywhere)?)?;
    terminal::note(DIM, "This link signs one browser in, within 15 minutes. Run `sprag web` again for another.");
    if is_everywhere {
        terminal::note(DIM, "On another device, put this machine's name in the place of localhost.");
    }
    if !args.no_open {
        sprag_oauth::browser::open(&link(&local, LinkScope::OwnProcess)?, engine.env());
    }
    Ok(())
}
