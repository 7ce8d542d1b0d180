//! What Sprag finds of Claude Code's and Codex's set-up, and does not use.

use std::path::Path;

use serde_json::Value;

use crate::sources::{Format, Layer, Product};
use crate::trust::parts::Parts;
use crate::{ConfigError, Environment, Settings, instructions, jsonc, servers};

const USED_BY_CLAUDE: &str = "$schema permissions sandbox disallowedTools ignorePatterns env hooks disableAllHooks \
                              allowManagedHooksOnly allowedHttpHookUrls httpHookAllowedEnvVars \
                              disabledMcpjsonServers deniedMcpServers allowedMcpServers \
                              disableSkillShellExecution skillOverrides";
const CLAUDE_EXTRAS: [&str; 4] = ["output-styles", "plugins", "agent-memory", "keybindings.json"];
const CODEX_EXTRAS: [&str; 4] = ["prompts", "rules", "agents", "hooks.json"];
const OFF: &str = "`sources` switches it off";

/// One sentence for each file or key. It reads more than a turn does, so it is for `sprag doctor`.
pub fn unused(directory: &Path, settings: &Settings, env: &Environment) -> Result<Vec<String>, ConfigError> {
    let mut lines = Vec::new();
    for layer in &*settings.layers.0 {
        match layer {
            Layer::Claude(path, _) | Layer::Servers(path, ..) if !settings.sources.admits(layer) => {
                lines.push(format!("{}: {OFF}", path.display()));
            }
            Layer::Skills(path, _, Some(Product::Codex)) if !settings.sources.admits(layer) => {
                lines.push(format!("{}: {OFF}", path.display()));
            }
            Layer::Claude(folder, _) => lines.extend(extras(folder, &CLAUDE_EXTRAS)),
            Layer::Skills(folder, _, Some(Product::Codex)) => lines.extend(extras(folder, &CODEX_EXTRAS)),
            // The rest of `~/.claude.json` is Claude Code's own state, and no set-up.
            Layer::Servers(_, None, Product::ClaudeCode) => {}
            Layer::Servers(path, project, product) => {
                let Ok(source) = servers::read(path, project.as_ref(), *product) else { continue };
                let is_used = |key: &str| matches!(key, "$schema" | "mcpServers" | "mcp_servers" | "skills");
                lines.extend(keys_line(&source.name, keys(&json(&source.text), "", is_used)));
            }
            Layer::Source(source) if source.format == Format::Claude => {
                let root = json(&source.text);
                let is_on = settings.sources.reads(Product::ClaudeCode, source.project.is_some());
                let is_used = |key: &str| {
                    USED_BY_CLAUDE.split(' ').any(|used| used == key) && (is_on || !matches!(key, "env" | "hooks"))
                };
                let modes = keys(&root["permissions"], "permissions.", |key| matches!(key, "deny" | "ask"));
                lines.extend(keys_line(&source.name, [keys(&root, "", is_used), modes].concat()));
            }
            _ => {}
        }
    }
    lines.extend(settings.unused.iter().chain(&settings.library.unused).cloned());
    lines.extend(instructions::read_all(directory, settings, env, &mut Parts::new(directory, env)?)?.unused);
    Ok(lines)
}

fn json(text: &str) -> Value {
    jsonc::parse("", text).ok().flatten().map_or(Value::Null, Value::from)
}

fn keys(object: &Value, prefix: &str, is_used: impl Fn(&str) -> bool) -> Vec<String> {
    let all = object.as_object().into_iter().flat_map(|object| object.keys());
    all.filter(|key| !is_used(key)).map(|key| format!("{prefix}{key:.80}")).collect()
}

fn keys_line(file: &str, keys: Vec<String>) -> Option<String> {
    (!keys.is_empty()).then(|| format!("{file}: Sprag does not use {}", keys.join(", ")))
}

fn extras(folder: &Path, names: &[&str]) -> Vec<String> {
    let found = names.iter().map(|name| folder.join(name)).filter(|path| path.exists());
    found.map(|path| format!("{}: Sprag does not read this", path.display())).collect()
}
