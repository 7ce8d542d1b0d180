//! The `sprag` program: reads the arguments and the environment, and hands them to a command.

mod approval;
mod args;
mod bridge;
mod demo;
mod drive;
mod exit;
mod follow;
mod gate;
mod progress;
mod prompt;
mod run;
mod serve;
mod session;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use sprag_engine::{Engine, Environment};
use tokio::runtime::{Builder, Runtime};

use crate::args::{Args, Command};
use crate::exit::Exit;

const MAX_WORKER_THREADS: usize = 4;
const MAX_BLOCKING_THREADS: usize = 32;

fn main() -> ExitCode {
    sprag_engine::supervise_if_asked();
    let command = Args::parse().command;
    let result = runtime(&command).map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(dispatch(command, Environment::from_process()));
        // A thread may still be waiting on the terminal, or walking a workspace that nobody needs any more.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| exit::report(&error)).into()
}

fn runtime(command: &Command) -> std::io::Result<Runtime> {
    let mut builder = Builder::new_current_thread();
    if let Command::Serve(_) = command {
        builder = Builder::new_multi_thread();
        builder.worker_threads(std::thread::available_parallelism()?.get().min(MAX_WORKER_THREADS));
    }
    builder.max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()
}

async fn dispatch(command: Command, env: Environment) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) if !args.elsewhere.agents().is_empty() => drive::drive(env, *args).await,
        Command::Run(args) => with_engine(env, async |engine| run::run(engine, *args).await).await,
        Command::Session(command) => with_engine(env, async |engine| session::run(engine, command).await).await,
        Command::Serve(args) => serve::serve(env, args).await,
        Command::Bridge { command } => bridge::run(env, command).await,
        Command::Gate(command) => gate::run(&env, command).await,
        Command::Demo => demo::demo(&env).await,
    }
}

async fn with_engine(
    env: Environment,
    work: impl AsyncFnOnce(&Engine) -> anyhow::Result<Exit>,
) -> anyhow::Result<Exit> {
    let engine = Engine::open(env)?;
    let result = work(&engine).await;
    engine.shutdown().await;
    result
}
