//! Other programs' names for Sprag's tools, and typos in them.

use sprag_core::{CREDENTIALS, EXTERNAL, FORCE_PUSH, PRIVATE_NETWORK, UNCONFINED};

use crate::ConfigError;
use crate::field::{Field, nearest};

/// Tools that come under the permission `edit`.
pub(crate) const EDITING_TOOLS: [&str; 4] = ["write", "patch", "apply_patch", "multiedit"];
const OTHER_PERMISSIONS: [&str; 8] =
    [EXTERNAL, PRIVATE_NETWORK, CREDENTIALS, FORCE_PUSH, UNCONFINED, "doom_loop", "settings", "network"];
/// Other programs' tools whose names are close to one of Sprag's.
const LOOKALIKES: [&str; 2] = ["batch", "todoread"];

/// The permissions that a list of tools can leave out.
pub(crate) const TOOLS: [&str; 13] = [
    "read",
    "edit",
    "glob",
    "grep",
    "list",
    "bash",
    "task",
    "todowrite",
    "question",
    "skill",
    "webfetch",
    "websearch",
    "lsp",
];

pub(crate) fn permission_of(tool: &str) -> String {
    match &*tool.to_lowercase() {
        name if TOOLS.contains(&name) || OTHER_PERMISSIONS.contains(&name) => name,
        name if EDITING_TOOLS.contains(&name) => "edit",
        "ls" => "list",
        "agent" | "subagent" => "task",
        "shell" | "execute" => "bash",
        "askuserquestion" => "question",
        // Claude Code's names for an MCP server's tool, and for all of them.
        name if name.starts_with("mcp__") => {
            let rest = tool.get("mcp__".len()..).unwrap_or_default();
            let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
            return format!("{server}_{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c), "_");
        }
        _ => tool,
    }
    .into()
}

/// Any name is accepted, since tools can be added, but not a typo for a built-in one, nor what no tool can be called.
pub(crate) fn check_tool_name<'a>(name: &'a str, field: &Field) -> Result<&'a str, ConfigError> {
    if name.is_empty() || name.contains([' ', '(', ',', '|']) {
        return Err(field.mistake(r#"this is not a tool's name; write a rule like "bash": { "git push *": "deny" }"#));
    }
    let known = || TOOLS.into_iter().chain(EDITING_TOOLS).chain(OTHER_PERMISSIONS).chain(["shell", "subagent"]);
    if name.contains(['*', '?']) || known().chain(LOOKALIKES).any(|known| known == name) {
        return Ok(name);
    }
    // Sprag has no web search, so a typo in that name drops nothing.
    match nearest(name, known()).filter(|tool| *tool != "websearch") {
        Some(tool) => Err(field.mistake(format!("no tool or permission has this name; did you mean \"{tool}\"?"))),
        None => Ok(name),
    }
}
