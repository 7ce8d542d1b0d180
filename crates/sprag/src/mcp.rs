//! `sprag mcp`

use std::path::Path;

use serde_json::{Map, Value, json};
use sprag_engine::{Engine, McpStatus};

use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, PLAIN};

#[derive(clap::Subcommand)]
pub(crate) enum McpCommand {
    /// Start this folder's MCP servers, and show their tools or what is wrong
    #[command(alias = "ls")]
    List {
        /// How to print them
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
    },
}

pub(crate) async fn run(engine: &Engine, McpCommand::List { format }: McpCommand) -> anyhow::Result<Exit> {
    let directory = engine.open_project(Path::new(".")).await?.path;
    engine.settings(&directory)?.warnings.iter().for_each(terminal::warn);
    let statuses = engine.mcp_status(&directory).await?;
    match format {
        Format::Json => {
            let servers: Map<_, _> = statuses.iter().map(|(name, status)| (name.clone(), as_json(status))).collect();
            terminal::print(&serde_json::to_string_pretty(&servers)?)?;
        }
        Format::Text if statuses.is_empty() => {
            terminal::note(PLAIN, "No MCP servers. Add one under \"mcp\" in sprag.json.");
        }
        Format::Text => statuses.iter().try_for_each(|(name, status)| terminal::print(&as_text(name, status)))?,
    }
    Ok(if statuses.values().any(|status| matches!(status, McpStatus::Failed(_))) { Exit::Failed } else { Exit::Done })
}

fn as_json(status: &McpStatus) -> Value {
    match status {
        McpStatus::Connected(tools) => json!({"status": "connected", "tools": tools}),
        McpStatus::Disabled => json!({"status": "disabled"}),
        McpStatus::Failed(error) => json!({"status": "failed", "error": error}),
    }
}

fn as_text(name: &str, status: &McpStatus) -> String {
    match status {
        McpStatus::Connected(tools) => {
            tools.iter().fold(format!("{name}: connected"), |text, tool| text + "\n  " + tool)
        }
        McpStatus::Disabled => format!("{name}: disabled"),
        McpStatus::Failed(error) => format!("{name}: failed\n  {}", error.replace('\n', "\n  ")),
    }
}
