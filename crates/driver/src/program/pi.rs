//! The pi coding agent.

use serde_json::Value;
use sprag_core::Usage;

use super::shield::Steering;
use super::transcript::{Fact, count, items, leading_status, text};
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
    steering: Steering {
        instructions: &["AGENTS.md", "CLAUDE.md"],
        hidden: &[],
        exposed: &[".pi", ".pi/settings.json", ".agents"],
        shield: &["--no-context-files"],
    },
    read,
};

fn read(event: &Value) -> Vec<Fact<'_>> {
    let update = &event["assistantMessageEvent"];
    match text(&event["type"]) {
        "session" => vec![Fact::Session(text(&event["id"]))],
        "agent_start" | "auto_retry_start" => vec![Fact::Working],
        "message_update" if update["type"] == "text_delta" => vec![Fact::Delta(text(&update["delta"]))],
        "message_end" if event["message"]["role"] == "assistant" => read_message(&event["message"]),
        "tool_execution_start" => {
            vec![Fact::Call { id: text(&event["toolCallId"]), tool: text(&event["toolName"]), input: &event["args"] }]
        }
        // It exits with 0 even after a failure.
        "agent_end" => vec![Fact::Ended { well: !items(&event["messages"]).last().is_some_and(has_failed) }],
        _ => Vec::new(),
    }
}

fn read_message(message: &Value) -> Vec<Fact<'_>> {
    let usage = &message["usage"];
    let mut facts = vec![Fact::Used(Usage {
        input: count(&usage["input"]),
        output: count(&usage["output"]),
        reasoning: 0,
        cache_read: count(&usage["cacheRead"]),
        cache_write: count(&usage["cacheWrite"]),
    })];
    let words = items(&message["content"]).iter().filter(|block| block["type"] == "text");
    facts.push(Fact::Said(words.map(|block| text(&block["text"])).collect::<String>().into()));
    if has_failed(message) {
        let message = message["errorMessage"].as_str().unwrap_or_else(|| text(&message["stopReason"]));
        facts.push(Fact::Error { message, status: leading_status(message) });
    }
    facts
}

fn has_failed(message: &Value) -> bool {
    matches!(text(&message["stopReason"]), "error" | "aborted")
}
