//! The `sprag` program: reads the arguments and the environment, and hands them to a command.

mod acp;
mod approval;
mod args;
mod auth;
mod bridge;
mod chat;
mod cluster;
mod cwd;
mod demo;
mod doctor;
mod drive;
mod examples;
mod exit;
mod follow;
mod format;
mod gate;
mod gc;
mod key_prompt;
mod logs;
mod manual;
mod mcp;
mod models;
mod output;
mod plan;
mod progress;
mod prompt;
mod run;
mod serve;
mod session;
mod setup;
mod signals;
mod stats;
mod stdin;
mod task;
mod terminal;
mod transfer;
mod trust;
mod web;

use std::process::ExitCode;

use clap::CommandFactory;
use sprag_engine::{Engine, Environment};
use sprag_telemetry::Telemetry;
use tokio::runtime::{Builder, Runtime};
use tracing::level_filters::LevelFilter;

use crate::args::{Args, Command};
use crate::cluster::args::ClusterCommand;
use crate::exit::Exit;
use crate::task::args::{Task, TaskCommand};

const MAX_WORKER_THREADS: usize = 4;
const MAX_BLOCKING_THREADS: usize = 32;

fn main() -> ExitCode {
    sprag_engine::supervise_if_asked();
    sprag_process::descriptors::raise_limit();
    let args = Args::read();
    let result = runtime(args.command.as_ref()).map(|runtime| {
        let exit = runtime.block_on(async { exit::conclude(dispatch(args, Environment::from_process()).await).await });
        // A thread may still be waiting on the terminal, or walking a workspace that nobody needs any more.
        runtime.shutdown_background();
        exit
    });
    result.unwrap_or_else(|error| exit::report(&error.into())).into()
}

fn runtime(command: Option<&Command>) -> std::io::Result<Runtime> {
    let mut builder = Builder::new_current_thread();
    if let Some(Command::Serve(_) | Command::Web(_) | Command::Worker(_)) = command {
        builder = Builder::new_multi_thread();
        builder.worker_threads(std::thread::available_parallelism()?.get().min(MAX_WORKER_THREADS));
    }
    builder.max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()
}

async fn dispatch(Args { command, chat, trust, logs }: Args, env: Environment) -> anyhow::Result<Exit> {
    let env = if trust { env.with(Environment::TRUST, "1") } else { env };
    signals::survive_large_files()?;
    // Only what runs unattended logs by default. The other commands print their errors themselves.
    let level = match command {
        Some(Command::Worker(_)) => LevelFilter::INFO,
        Some(
            Command::Serve(_) | Command::Web(_) | Command::Cluster(ClusterCommand::Work { .. } | ClusterCommand::Land),
        ) => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    logs.start(&env, level)?;
    let is_maintenance = matches!(command, Some(Command::Gc(_) | Command::Doctor(_)));
    let _daily = if is_maintenance { None } else { gc::DailyGc::watch(&env) };
    let Some(command) = command else { return with_engine(env, async |engine| chat::run(engine, chat).await).await };
    chat.refuse_before_command()?;
    match command {
        Command::Run(args) if !args.other_agents.agents().is_empty() => drive::drive(env, *args).await,
        Command::Run(args) => with_engine(env, async |engine| run::run(engine, *args).await).await,
        Command::Task(Task { command: Some(TaskCommand::Work { session }), .. }) => {
            let work = async |engine: &Engine| Ok(sprag_tasks::work(engine, &session).await.map(|()| Exit::Done)?);
            with_engine(env, work).await
        }
        Command::Task(args) => with_engine(env, async |engine| task::run(engine, args).await).await,
        Command::Cluster(command) => cluster::run(env, command).await,
        Command::Worker(args) => cluster::worker(env, args).await,
        Command::Session(command) => with_engine(env, async |engine| session::run(engine, command).await).await,
        Command::Stats(args) => with_engine(env, async |engine| stats::stats(engine, args).await).await,
        Command::Serve(args) => with_engine(env, async |engine| serve::serve(engine, args).await).await,
        Command::Web(args) => with_engine(env, async |engine| web::web(engine, args).await).await,
        Command::Mcp(command) => mcp::run(env, command).await,
        Command::Acp { login: true } => auth::run(&env, auth::AuthCommand::Login { provider: None }).await,
        Command::Acp { login: false } => with_engine(env, acp::run).await,
        Command::Bridge { config, command } => bridge::run(env, config, command).await,
        Command::Gate(command) => gate::run(&env, command).await,
        Command::Auth(command) => auth::run(&env, command).await,
        Command::Trust(args) => trust::run(&env, &args),
        Command::Models(args) => models::run(&env, args).await,
        Command::Gc(args) => gc::run(&env, &args).await,
        Command::Doctor(args) => doctor::run(&env, args).await,
        Command::Manual(command) => manual::run(command, Args::command()),
        Command::Demo => demo::demo(&env).await,
    }
}

async fn with_engine(
    env: Environment,
    work: impl AsyncFnOnce(&Engine) -> anyhow::Result<Exit>,
) -> anyhow::Result<Exit> {
    let engine = Engine::open(env)?;
    sprag_tasks::attach(&engine);
    let telemetry = Telemetry::start(&engine).inspect_err(|why| terminal::warn(why)).unwrap_or_default();
    let cluster = cluster::Client::install();
    let result = work(&engine).await;
    cluster.close().await;
    engine.shutdown().await;
    telemetry.flush().await.unwrap_or_else(terminal::warn);
    result
}
