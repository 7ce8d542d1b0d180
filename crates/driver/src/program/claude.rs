//! Anthropic's Claude Code.

use serde_json::Value;
use sprag_core::Usage;

use super::project_files::ProjectFiles;
use super::transcript::{CliEvent, count, items, status, text};
use super::{Description, PromptBy, SchemaBy};

pub(super) const CLAUDE: Description = Description {
    name: "claude",
    always: &["--print", "--verbose", "--output-format", "stream-json"],
    auto: &["--dangerously-skip-permissions"],
    model: &["--model", "{}"],
    effort: &["--effort", "{}"],
    session: &["--resume", "{}"],
    prompt: PromptBy::Stdin,
    schema: SchemaBy::Argument(&["--json-schema", "{}"]),
    project_files: ProjectFiles {
        instructions: &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"],
        hidden: &[".claude", ".claude/settings.json", ".mcp.json"],
        exposed: &[],
        ignore_flags: &["--setting-sources", "user", "--strict-mcp-config"],
    },
    read,
};

pub(super) fn read(event: &Value) -> Vec<CliEvent<'_>> {
    match text(&event["type"]) {
        "system" => vec![CliEvent::Session(text(&event["session_id"]))],
        "assistant" => {
            // A subagent's text and an error also come as assistant messages, but are not the answer.
            let is_own = event["parent_tool_use_id"].is_null() && event["error"].is_null();
            let blocks = items(&event["message"]["content"]).iter().filter_map(|block| read_block(block, is_own));
            [CliEvent::Working].into_iter().chain(blocks).collect()
        }
        "error" => {
            let message = event["message"].as_str().unwrap_or_else(|| text(&event["error"]["message"]));
            vec![CliEvent::Error { message, status: None }]
        }
        "result" => read_result(event),
        _ => Vec::new(),
    }
}

fn read_block(block: &Value, is_own: bool) -> Option<CliEvent<'_>> {
    match (text(&block["type"]), text(&block["name"])) {
        ("text", _) if is_own => Some(CliEvent::Message(text(&block["text"]).into())),
        // This call only delivers the answer.
        (_, "StructuredOutput") => None,
        (kind, tool) if kind.ends_with("tool_use") => {
            Some(CliEvent::Call { id: text(&block["id"]), tool, input: &block["input"] })
        }
        _ => None,
    }
}

fn read_result(event: &Value) -> Vec<CliEvent<'_>> {
    let usage = &event["usage"];
    let reasoning = count(&usage["output_tokens_details"]["thinking_tokens"]);
    let usage = Usage {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]).saturating_sub(reasoning),
        reasoning,
        cache_read: count(&usage["cache_read_input_tokens"]),
        cache_write: count(&usage["cache_creation_input_tokens"]),
    };
    // A provider's error comes with the subtype `success`.
    let is_success = event["subtype"] == "success" && event["is_error"] != true;
    let mut events = vec![CliEvent::Usage(usage, event["total_cost_usd"].as_f64())];
    if !is_success {
        let reasons = [&event["errors"][0], &event["result"], &event["subtype"]];
        let message = reasons.into_iter().map(text).find(|reason| !reason.is_empty()).unwrap_or_default();
        events.push(CliEvent::Error { message, status: status(&event["api_error_status"]) });
    } else if let Some(value) = event.get("structured_output") {
        events.push(CliEvent::Structured(value));
    }
    events.push(CliEvent::Ended { is_success });
    events
}
