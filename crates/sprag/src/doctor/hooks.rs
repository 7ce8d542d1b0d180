//! The hooks of the settings. None is run, since a hook may act.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sprag_config::{Handler, Hook};
use sprag_engine::{Environment, Settings, fits_some_tool};

use super::finding::Finding;

pub(super) fn list(env: &Environment, settings: &Settings, folder: &Path) -> Vec<Finding> {
    let mask = sprag_engine::secrets_in(folder, env).mask(folder);
    let finding = |hook: &Hook| {
        let matcher = if hook.matcher.text.is_empty() { String::new() } else { format!(" {}", hook.matcher.text) };
        let how = match hook.handler {
            Handler::Prompt { .. } => ", by a model without tools",
            _ if hook.project_dir.is_some() => ", in the sandbox",
            _ => "",
        };
        let line = mask.masked(&format!("{}{matcher}: {}{how} ({})", hook.event, hook.name, hook.location));
        match unusable_program(hook, env, folder) {
            Some(path) => Finding::broken(line).remedy(format!("{path} is missing or not executable, so it fails.")),
            None if hook.event.is_about_tool() && !fits_some_tool(hook, settings.mcp.keys()) => Finding::warning(line)
                .remedy(
                    "Its matcher fits none of Sprag's tools and names no MCP server. Write it like Bash or Edit|Write.",
                ),
            None => Finding::ok(line),
        }
    };
    let unknown = settings.hooks.unknown_events.iter();
    let unknown = unknown.map(|location| Finding::warning(format!("{location}: Sprag has no such event")));
    let findings: Vec<_> = settings.hooks.all.iter().map(|hook| finding(hook)).chain(unknown).collect();
    if findings.is_empty() { vec![Finding::skipped("no hook in the settings")] } else { findings }
}

/// The path that the command starts with, if it is plainly one and cannot be run.
fn unusable_program(hook: &Hook, env: &Environment, folder: &Path) -> Option<String> {
    let Handler::Command(line) = &hook.handler else { return None };
    let word =
        line.split_whitespace().next().filter(|it| ['"', '\''].iter().all(|q| it.matches(*q).count() % 2 == 0))?;
    let word = word.replace(['"', '\''], "").replace("${CLAUDE_PROJECT_DIR}", ".").replace("$CLAUDE_PROJECT_DIR", ".");
    if !word.contains('/') || !word.chars().all(|c| c.is_alphanumeric() || "/._-~".contains(c)) {
        return None;
    }
    let path = match word.strip_prefix("~/") {
        Some(rest) => env.home()?.join(rest),
        None => hook.project_dir.as_deref().unwrap_or(folder).join(&word),
    };
    let can_run = path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    (!can_run).then_some(word)
}
