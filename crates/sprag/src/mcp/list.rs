//! `sprag mcp list`

use std::path::Path;

use serde_json::{Map, Value, json};
use sprag_engine::{Engine, McpPrompt, McpStatus};

use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, PLAIN};

pub(super) async fn list(engine: &Engine, format: Format) -> anyhow::Result<Exit> {
    let directory = engine.open_project(Path::new(".")).await?.path;
    engine.settings(&directory)?.warnings.iter().for_each(terminal::warn);
    let statuses = engine.mcp_status(&directory).await?;
    let prompts = engine.mcp_prompts(&directory, None).await?;
    let prompts_of = |name: &str| Vec::from_iter(prompts.iter().filter(|prompt| prompt.server == name));
    match format {
        Format::Json => {
            let servers: Map<_, _> =
                statuses.iter().map(|(name, status)| (name.clone(), as_json(status, &prompts_of(name)))).collect();
            terminal::print(&serde_json::to_string_pretty(&servers)?)?;
        }
        Format::Text if statuses.is_empty() => {
            terminal::note(PLAIN, "No MCP servers. `sprag mcp add` adds one.");
        }
        Format::Text => {
            statuses.iter().try_for_each(|(name, status)| terminal::print(&as_text(name, status, &prompts_of(name))))?
        }
    }
    Ok(if statuses.values().any(|status| matches!(status, McpStatus::Failed(_))) { Exit::Failed } else { Exit::Done })
}

fn as_json(status: &McpStatus, prompts: &[&McpPrompt]) -> Value {
    match status {
        McpStatus::Connected(tools) => {
            json!({"status": "connected", "tools": tools, "prompts": Vec::from_iter(prompts.iter().map(|it| &it.command))})
        }
        McpStatus::Disabled => json!({"status": "disabled"}),
        McpStatus::Failed(error) => json!({"status": "failed", "error": error}),
    }
}

fn as_text(name: &str, status: &McpStatus, prompts: &[&McpPrompt]) -> String {
    match status {
        McpStatus::Connected(tools) => {
            let prompts = prompts.iter().map(|prompt| format!("/{} {}", prompt.command, prompt.usage()));
            tools
                .iter()
                .cloned()
                .chain(prompts)
                .fold(format!("{name}: connected"), |text, line| text + "\n  " + line.trim_end())
        }
        McpStatus::Disabled => format!("{name}: disabled"),
        McpStatus::Failed(error) => format!("{name}: failed\n  {}", error.replace('\n', "\n  ")),
    }
}
