//! `sprag mcp`

mod edit;
mod list;

use anyhow::Context;
use sprag_config::{Environment, McpServer, McpTransport, Settings};

use crate::exit::{Exit, UsageError};
use crate::format::Format;
use crate::terminal::{self, PLAIN};
use crate::with_engine;

#[derive(clap::Subcommand)]
pub(crate) enum McpCommand {
    /// Start this folder's MCP servers, and show their tools and prompts, or what is wrong
    #[command(alias = "ls")]
    List {
        /// How to print them
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
    },
    /// Add a server to the settings
    Add(edit::Add),
    /// Take a server out of the settings, and forget its log-in
    #[command(alias = "rm")]
    Remove(edit::Remove),
    /// Log in to a remote server with OAuth
    #[command(alias = "auth")]
    Login {
        /// The server's name in the settings
        name: String,
    },
    /// Forget the log-in to a remote server
    Logout {
        /// The server's name in the settings, or its URL
        name: String,
    },
}

pub(crate) async fn run(env: Environment, command: McpCommand) -> anyhow::Result<Exit> {
    match command {
        McpCommand::List { format } => return with_engine(env, async |engine| list::list(engine, format).await).await,
        McpCommand::Add(args) => edit::add(&env, &args)?,
        McpCommand::Remove(args) => edit::remove(&env, &args).await?,
        McpCommand::Login { name } => log_in(&env, &name).await?,
        McpCommand::Logout { name } => log_out(&env, &name).await?,
    }
    Ok(Exit::Done)
}

async fn log_in(env: &Environment, name: &str) -> anyhow::Result<()> {
    let (server, tell) = (find(env, name)?, |line: &str| terminal::note(PLAIN, line));
    // Trust does not cover a project's server while it is off, so nobody has agreed to its address.
    anyhow::ensure!(server.enabled, "the server {name} is switched off; enable it in the settings first");
    if let Err(error) = sprag_mcp::log_in(&server, env, &tell).await {
        let folder = std::env::current_dir()?;
        let mask = sprag_engine::secrets_in(&folder, env).mask(&folder);
        anyhow::bail!("cannot log in to {name}: {}", mask.masked(&sprag_core::describe(&error)));
    }
    terminal::note(PLAIN, &format!("Logged in to {name}."));
    Ok(())
}

async fn log_out(env: &Environment, name: &str) -> anyhow::Result<()> {
    let url = if is_url(name) { Some(name.to_owned()) } else { url_of(find(env, name)?) };
    let was_logged_in = forget_login(env, url).await?;
    terminal::note(PLAIN, if was_logged_in { "Logged out." } else { "You were not logged in to it." });
    Ok(())
}

/// Returns whether there was one.
async fn forget_login(env: &Environment, url: Option<String>) -> anyhow::Result<bool> {
    let Some(url) = url else { return Ok(false) };
    sprag_mcp::log_out(&url, env).await.context("cannot forget the log-in")
}

fn find(env: &Environment, name: &str) -> anyhow::Result<McpServer> {
    let mut settings = Settings::load(&std::env::current_dir()?, env)?;
    settings.mcp.remove(name).ok_or_else(|| {
        // One of them may say why the server was left out.
        settings.warnings.iter().for_each(terminal::warn);
        UsageError(format!("there is no MCP server {name}; `sprag mcp list` names them")).into()
    })
}

fn url_of(server: McpServer) -> Option<String> {
    match server.transport {
        McpTransport::Remote { url, .. } => Some(url),
        McpTransport::Local { .. } => None,
    }
}

fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}
