//! The pi coding agent.

use serde_json::Value;
use sprag_core::Usage;

use super::project_files::ProjectFiles;
use super::transcript::{CliEvent, count, items, leading_status, text};
use super::{Description, PromptBy, SchemaBy};

pub(super) const PI: Description = Description {
    name: "pi",
    always: &["--print", "--mode", "json"],
    // It never asks.
    auto: &[],
    model: &["--model", "{}"],
    effort: &["--thinking", "{}"],
    session: &["--session", "{}"],
    prompt: PromptBy::Stdin,
    schema: SchemaBy::Prompt,
    project_files: ProjectFiles {
        instructions: &["AGENTS.md", "CLAUDE.md"],
        hidden: &[],
        exposed: &[".pi", ".pi/settings.json", ".agents"],
        ignore_flags: &["--no-context-files"],
    },
    read,
};

fn read(event: &Value) -> Vec<CliEvent<'_>> {
    let update = &event["assistantMessageEvent"];
    match text(&event["type"]) {
        "session" => vec![CliEvent::Session(text(&event["id"]))],
        "agent_start" | "auto_retry_start" => vec![CliEvent::Working],
        "message_update" if update["type"] == "text_delta" => vec![CliEvent::Delta(text(&update["delta"]))],
        "message_end" if event["message"]["role"] == "assistant" => read_message(&event["message"]),
        "tool_execution_start" => {
            vec![CliEvent::Call {
                id: text(&event["toolCallId"]),
                tool: text(&event["toolName"]),
                input: &event["args"],
            }]
        }
        // It exits with 0 even after a failure.
        "agent_end" => vec![CliEvent::Ended { is_success: !items(&event["messages"]).last().is_some_and(has_failed) }],
        _ => Vec::new(),
    }
}

fn read_message(message: &Value) -> Vec<CliEvent<'_>> {
    let usage = &message["usage"];
    let tokens = Usage {
        input: count(&usage["input"]),
        output: count(&usage["output"]),
        reasoning: 0,
        cache_read: count(&usage["cacheRead"]),
        cache_write: count(&usage["cacheWrite"]),
    };
    let mut events = vec![CliEvent::Usage(tokens, usage["cost"]["total"].as_f64())];
    let words = items(&message["content"]).iter().filter(|block| block["type"] == "text");
    events.push(CliEvent::Message(words.map(|block| text(&block["text"])).collect::<String>().into()));
    if has_failed(message) {
        let message = message["errorMessage"].as_str().unwrap_or_else(|| text(&message["stopReason"]));
        events.push(CliEvent::Error { message, status: leading_status(message) });
    }
    events
}

fn has_failed(message: &Value) -> bool {
    matches!(text(&message["stopReason"]), "error" | "aborted")
}
