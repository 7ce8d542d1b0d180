//! `sprag doctor`: looks at everything that a turn needs, and says how to fix what is wrong.

mod data;
mod finding;
mod hooks;
mod models;
mod programs;
mod sandbox;
mod settings;

use sprag_engine::{Environment, Settings};

pub(crate) use self::finding::{Finding, Findings};
use crate::exit::Exit;
use crate::format::Format;

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Also send the default model one tiny request
    #[arg(long)]
    online: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// A check that fails stops only those that depend on it.
pub(crate) async fn run(env: &Environment, args: Doctor) -> anyhow::Result<Exit> {
    let folder = crate::cwd::folder()?;
    let mut report = Findings::new(args.format);
    let (settings, findings) = settings::load(env, &folder);
    report.add("settings", findings)?;
    if let Some(settings) = &settings {
        report.add("trust", settings::trust(env, &folder))?;
        report.add("agents", settings::library(&settings.library))?;
        report.add("unused", settings::unused(env, settings, &folder))?;
        report.add("keys", models::keys(env, settings))?;
        report.add("model", models::models(env, settings, args.online).await)?;
    }
    report.add("git", [programs::git().await])?;
    report.add("sandbox", sandbox::check(env, settings.as_ref(), &folder))?;
    let (engine, findings) = data::open(env).await;
    report.add("data", findings)?;
    if let Some(settings) = &settings {
        let servers = match Settings::load(&folder, env) {
            Ok(_) => programs::mcp(engine.as_ref(), settings, &folder).await,
            Err(_) => vec![Finding::skipped("no server is started while the project waits for trust")],
        };
        report.add("mcp", servers)?;
        report.add("hooks", hooks::list(env, settings, &folder))?;
        report.add("lsp", programs::language_servers(env, settings, &folder))?;
        report.add("formatters", programs::formatters(env, settings, &folder))?;
    }
    if sprag_config::ClusterSettings::load(env).is_ok_and(|cluster| cluster.postgres_url.is_some()) {
        report.add("cluster", crate::cluster::findings(env).await)?;
    }
    if let Some(engine) = engine {
        engine.shutdown().await;
    }
    Ok(report.finish()?)
}
