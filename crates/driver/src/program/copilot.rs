//! GitHub's Copilot CLI.

use serde_json::Value;

use super::project_files::ProjectFiles;
use super::transcript::{CliEvent, status, text};
use super::{Description, PromptBy, SchemaBy};

pub(super) const COPILOT: Description = Description {
    name: "copilot",
    always: &["--output-format", "json", "--no-color", "--no-ask-user", "--no-auto-update"],
    auto: &["--allow-all-tools"],
    model: &["--model", "{}"],
    effort: &["--reasoning-effort", "{}"],
    session: &["--resume={}"],
    prompt: PromptBy::Stdin,
    schema: SchemaBy::Prompt,
    project_files: ProjectFiles {
        instructions: &[".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md"],
        hidden: &[".github/instructions"],
        exposed: &[
            ".github/agents",
            ".github/copilot",
            ".github/extensions",
            ".github/hooks",
            ".github/lsp.json",
            ".github/mcp.json",
            ".github/skills",
            ".agents",
            ".claude",
            ".mcp.json",
        ],
        ignore_flags: &["--no-custom-instructions"],
    },
    read,
};

fn read(event: &Value) -> Vec<CliEvent<'_>> {
    let data = &event["data"];
    let is_own = data["parentToolCallId"].is_null();
    match text(&event["type"]) {
        "assistant.message_delta" if is_own => vec![CliEvent::Delta(text(&data["deltaContent"]))],
        "assistant.message" if is_own => vec![CliEvent::Message(text(&data["content"]).into())],
        "tool.execution_start" => {
            vec![CliEvent::Call {
                id: text(&data["toolCallId"]),
                tool: text(&data["toolName"]),
                input: &data["arguments"],
            }]
        }
        "session.error" => {
            vec![CliEvent::Error { message: text(&data["message"]), status: status(&data["statusCode"]) }]
        }
        "result" => {
            vec![CliEvent::Session(text(&event["sessionId"])), CliEvent::Ended { is_success: event["exitCode"] == 0 }]
        }
        _ => Vec::new(),
    }
}
