//! `sprag doctor`: looks at everything that a turn needs, and says how to mend what is wrong.

mod data;
mod finding;
mod models;
mod programs;
mod settings;

use sprag_engine::Environment;
use sprag_engine::config::Library;

use self::finding::{Finding, Report};
use crate::args::Format;
use crate::exit::Exit;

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
    let folder = crate::here::folder()?;
    let mut report = Report::new(args.format);
    let (settings, findings) = settings::load(env, &folder);
    report.add("settings", findings)?;
    if let Some(settings) = &settings {
        let library = Library::load(&folder, settings, env);
        report.add("agents", settings::library(&library))?;
        report.add("keys", models::keys(env, settings))?;
        report.add("model", models::models(env, settings, &library, args.online).await)?;
    }
    report.add("git", [programs::git().await])?;
    report.add("sandbox", [programs::sandbox(settings.as_ref())])?;
    let (engine, findings) = data::open(env).await;
    report.add("data", findings)?;
    if let Some(settings) = &settings {
        report.add("mcp", programs::mcp(engine.as_ref(), settings, &folder).await)?;
        report.add("lsp", programs::language_servers(env, settings, &folder))?;
        report.add("formatters", programs::formatters(env, settings, &folder))?;
    }
    if let Some(engine) = engine {
        engine.shutdown().await;
    }
    Ok(report.finish()?)
}
