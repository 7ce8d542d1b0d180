//! `env` in Claude Code's settings. Its variables are for commands and MCP servers, not for Sprag itself.

use crate::field::Field;
use crate::trust::part::Reason;
use crate::trust::parts::Parts;
use crate::{Secret, Settings};

/// Starts of the names that set up Claude Code itself, or Sprag.
const OWN_PREFIXES: &str = "ANTHROPIC_ CLAUDE_CODE_ CLAUDE_BASH_ CLAUDE_AUTOCOMPACT_ CLAUDE_CONFIG_DIR \
    BASH_MAX_ MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS MCP_TIMEOUT MCP_TOOL_TIMEOUT API_TIMEOUT_MS USE_BUILTIN_RIPGREP \
    ENABLE_TOOL_SEARCH ENABLE_LSP_TOOL DISABLE_AUTOUPDATER DISABLE_BUG_COMMAND DISABLE_COST_WARNINGS DISABLE_ERROR_REPORTING \
    DISABLE_NON_ESSENTIAL_ DISABLE_PROMPT_CACHING DISABLE_TELEMETRY SPRAG_ OPENCODE_";

pub(crate) fn add(root: &Field, settings: &mut Settings, parts: &mut Parts) {
    for (_, env) in root.properties_if_object().into_iter().flatten().filter(|(key, _)| *key == "env") {
        for (name, field) in env.properties_if_object().into_iter().flatten() {
            match value_of(name, &field) {
                Ok(value) => {
                    // A time starts no program, and so needs no trust.
                    if name != "BASH_DEFAULT_TIMEOUT_MS" || value.parse::<u64>().is_err() {
                        parts.add_field(&field, Reason::Variable);
                    }
                    settings.variables.insert(name.into(), Secret::new(value));
                }
                Err(why) => settings.unused.push(field.mistake(why).to_string()),
            }
        }
    }
}

/// The error says why the variable is left out.
fn value_of(name: &str, field: &Field) -> Result<String, &'static str> {
    if OWN_PREFIXES.split(' ').any(|start| name.starts_with(start)) {
        return Err("it sets up the agent itself, and Sprag has its own settings for that");
    }
    let value = field.strict_text().or_else(|_| field.parse("", |text| Some(text.to_owned())));
    match value.ok().filter(|value| !value.contains('\0') && !name.is_empty() && !name.contains(['=', '\0'])) {
        None => Err("no variable can have this name and value"),
        // The sandbox finds the credentials that it hides by the home folder.
        Some(_) if name == "HOME" => Err("commands keep your home folder"),
        Some(value) if name == "PATH" && value.contains('$') => {
            Err("variables in it are not filled in, so commands would find no program")
        }
        Some(value) => Ok(value),
    }
}
