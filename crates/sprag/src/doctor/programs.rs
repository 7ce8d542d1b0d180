//! What Sprag uses of the machine: git, MCP servers, language servers and formatters.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use sprag_config::ProgramSettings;
use sprag_engine::{Engine, Environment, McpStatus, Settings, probe};
use sprag_gate::OLDEST_GIT;
use sprag_git::Git;
use tokio::time::timeout;

use super::finding::Finding;
use crate::terminal::counted;

const GIT_WAIT: Duration = Duration::from_secs(10);
/// Above the usual wait for a server to start, so that a slow one is named.
const MCP_WAIT: Duration = Duration::from_secs(60);

pub(super) async fn git() -> Finding {
    let remedy = format!("Install git {}.{} or later; `sprag gate` needs it.", OLDEST_GIT.0, OLDEST_GIT.1);
    let said = match Git::in_folder("/".as_ref()).with_timeout(GIT_WAIT).run(&["--version"]).await {
        Ok(said) => said,
        Err(error) => return Finding::warning(error.to_string()).remedy(remedy),
    };
    let Some(version) = said.trim().strip_prefix("git version ") else {
        return Finding::warning("`git --version` names no version").remedy(remedy);
    };
    if version.split('.').map_while(|number| number.parse::<u32>().ok()).lt([OLDEST_GIT.0, OLDEST_GIT.1]) {
        return Finding::warning(format!("version {version} is too old")).remedy(remedy);
    }
    Finding::ok(format!("version {version}"))
}

/// Starts each server.
pub(super) async fn mcp(engine: Option<&Engine>, settings: &Settings, folder: &Path) -> Vec<Finding> {
    if settings.mcp.is_empty() {
        return vec![Finding::skipped("no server in the settings")];
    }
    let Some(engine) = engine else { return vec![Finding::skipped("not checked until the database opens")] };
    let statuses = match timeout(MCP_WAIT, engine.mcp_status(&folder.to_string_lossy())).await {
        Ok(Ok(statuses)) => statuses,
        Ok(Err(error)) => return vec![Finding::broken(error)],
        Err(_) => {
            let late = Finding::warning(format!("a server was still starting after {MCP_WAIT:?}"));
            return vec![late.remedy("`sprag mcp list` waits as long as its timeout allows.")];
        }
    };
    let finding = |(name, status): (String, McpStatus)| match status {
        McpStatus::Connected(tools) => Finding::ok(format!("{name}: {}", counted(tools.len(), "tool"))),
        McpStatus::Disabled => Finding::skipped(format!("{name}: disabled")),
        McpStatus::Failed(cause) => Finding::broken(format!("{name}: {cause}"))
            .remedy(format!(r#"Correct mcp.{name} in the settings, or give it "enabled": false."#)),
    };
    statuses.into_iter().map(finding).collect()
}

pub(super) fn language_servers(env: &Environment, settings: &Settings, folder: &Path) -> Vec<Finding> {
    if settings.lsp.off {
        return vec![Finding::skipped("turned off in the settings")];
    }
    let installed = probe::language_servers(settings, env, folder);
    let summary = if installed.is_empty() {
        Finding::skipped("no language server is installed")
            .remedy("To have edits checked, install one, such as rust-analyzer or pyright.")
    } else {
        Finding::ok(format!("installed: {}", installed.join(", ")))
    };
    let absent = settings.lsp.named.iter().filter(|(name, server)| !server.disabled && !installed.contains(name));
    [summary].into_iter().chain(absent.map(|(name, _)| missing("lsp", name))).collect()
}

pub(super) fn formatters(env: &Environment, settings: &Settings, folder: &Path) -> Vec<Finding> {
    let finding = |(name, formatter): (&String, &ProgramSettings)| {
        if is_installed(formatter, env, folder) {
            Finding::ok(format!("{name}: for {}", formatter.extensions.join(" ")))
        } else {
            missing("formatter", name)
        }
    };
    let findings: Vec<_> = settings.formatters.usable().map(finding).collect();
    if findings.is_empty() { vec![Finding::skipped("no formatter in the settings")] } else { findings }
}

fn missing(key: &str, name: &str) -> Finding {
    Finding::warning(format!("{name}: its program was not found"))
        .remedy(format!("Install it, or correct {key}.{name}.command."))
}

fn is_installed(program: &ProgramSettings, env: &Environment, folder: &Path) -> bool {
    let can_run = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let Some(name) = program.command.first() else { return false };
    if name.contains('/') {
        return can_run(&folder.join(name));
    }
    let path = program.env.get("PATH").map(String::as_str).or(env.get("PATH")).unwrap_or_default();
    path.split(':').any(|entry| can_run(&folder.join(entry).join(name)))
}
