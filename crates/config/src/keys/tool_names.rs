//! Other programs' names for Sprag's tools, and typos in them.

use sprag_core::{
    CREDENTIALS, DOOM_LOOP, EDITING_TOOLS, EXTERNAL, FORCE_PUSH, PRIVATE_NETWORK, TOOL_PERMISSIONS, UNCONFINED,
};

use crate::ConfigError;
use crate::field::{Field, nearest};

/// Other programs' tools that come under the permission `edit`.
const OTHER_EDITING_TOOLS: [&str; 2] = ["patch", "multiedit"];
const OTHER_PERMISSIONS: [&str; 8] =
    [EXTERNAL, PRIVATE_NETWORK, CREDENTIALS, FORCE_PUSH, UNCONFINED, DOOM_LOOP, "settings", "network"];
/// Other programs' tools whose names are close to one of Sprag's.
const LOOKALIKES: [&str; 2] = ["batch", "todoread"];

pub(crate) fn is_editing_tool(name: &str) -> bool {
    EDITING_TOOLS.contains(&name) || OTHER_EDITING_TOOLS.contains(&name)
}

pub(crate) fn permission_for_alias(tool: &str) -> String {
    match &*tool.to_lowercase() {
        name if TOOL_PERMISSIONS.contains(&name) || OTHER_PERMISSIONS.contains(&name) => name,
        name if is_editing_tool(name) => "edit",
        "ls" => "list",
        "agent" | "subagent" => "task",
        "shell" | "execute" => "bash",
        "askuserquestion" => "question",
        "listmcpresourcestool" | "readmcpresourcetool" => "*_mcp_resources",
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
    let known = || {
        TOOL_PERMISSIONS
            .into_iter()
            .chain(EDITING_TOOLS)
            .chain(OTHER_EDITING_TOOLS)
            .chain(OTHER_PERMISSIONS)
            .chain(["shell", "subagent"])
    };
    if name.contains(['*', '?']) || known().chain(LOOKALIKES).any(|known| known == name) {
        return Ok(name);
    }
    match nearest(name, known()) {
        Some(tool) => Err(field.mistake(format!("no tool or permission has this name; did you mean \"{tool}\"?"))),
        None => Ok(name),
    }
}
