//! xAI's Grok Build, which can print Claude Code's format.

use super::project_files::ProjectFiles;
use super::{Description, PromptBy, SchemaBy, claude};

pub(super) const GROK: Description = Description {
    name: "grok",
    always: &["--output-format", "streaming-messages-json", "--verbatim", "--no-subagents", "--no-auto-update"],
    auto: &["--permission-mode", "bypassPermissions"],
    model: &["--model", "{}"],
    effort: &["--reasoning-effort", "{}"],
    session: &["--resume", "{}"],
    prompt: PromptBy::File(&["--prompt-file", "{}"]),
    schema: SchemaBy::Argument(&["--json-schema", "{}"]),
    project_files: ProjectFiles {
        instructions: &["AGENTS.md", "AGENT.md", "CLAUDE.md", "CLAUDE.local.md"],
        hidden: &[],
        exposed: &[".grok", ".grok/config.toml", ".agents", ".claude", ".claude/settings.json", ".cursor", ".mcp.json"],
        ignore_flags: &[],
    },
    read: claude::read,
};
