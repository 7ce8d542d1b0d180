//! OpenAI's Codex.

use serde_json::Value;
use sprag_core::Usage;

use super::project_files::ProjectFiles;
use super::transcript::{CliEvent, count, leading_status, text};
use super::{Description, PromptBy, SchemaBy};

pub(super) const CODEX: Description = Description {
    name: "codex",
    always: &["exec", "--json", "--skip-git-repo-check"],
    auto: &["--dangerously-bypass-approvals-and-sandbox"],
    model: &["--model", "{}"],
    effort: &["--config", "model_reasoning_effort={}"],
    session: &["resume", "{}", "-"],
    prompt: PromptBy::Stdin,
    schema: SchemaBy::StrictFile(&["--output-schema", "{}"]),
    project_files: ProjectFiles {
        instructions: &["AGENTS.md", "AGENTS.override.md"],
        hidden: &[],
        exposed: &[".codex", ".codex/config.toml", ".agents"],
        ignore_flags: &["--config", "project_doc_max_bytes=0"],
    },
    read,
};

fn read(event: &Value) -> Vec<CliEvent<'_>> {
    match text(&event["type"]) {
        "thread.started" => vec![CliEvent::Session(text(&event["thread_id"]))],
        "turn.started" => vec![CliEvent::Working],
        "item.started" => read_item(&event["item"], false).into_iter().collect(),
        "item.completed" => read_item(&event["item"], true).into_iter().collect(),
        "error" => vec![read_error(event)],
        "turn.failed" => vec![read_error(&event["error"]), CliEvent::Ended { is_success: false }],
        "turn.completed" => {
            vec![CliEvent::Usage(read_usage(&event["usage"]), None), CliEvent::Ended { is_success: true }]
        }
        _ => Vec::new(),
    }
}

fn read_item(item: &Value, is_complete: bool) -> Option<CliEvent<'_>> {
    match text(&item["type"]) {
        "agent_message" => is_complete.then(|| CliEvent::Message(text(&item["text"]).into())),
        // An `error` item is only a warning.
        "reasoning" | "error" => None,
        // Any other kind may act, those of later versions too. Some are reported only once they are complete.
        tool => {
            let subjects = [&item["command"], &item["tool"], &item["query"]];
            let input = subjects.into_iter().find(|subject| subject.is_string()).unwrap_or(&item["changes"][0]);
            Some(CliEvent::Call { id: text(&item["id"]), tool, input })
        }
    }
}

fn read_error(error: &Value) -> CliEvent<'_> {
    let message = text(&error["message"]);
    CliEvent::Error { message, status: message.split_once("status ").and_then(|(_, rest)| leading_status(rest)) }
}

/// Codex counts cached tokens as input too, and reasoning as output.
fn read_usage(usage: &Value) -> Usage {
    let cache_read = count(&usage["cached_input_tokens"]);
    let cache_write = count(&usage["cache_write_input_tokens"]);
    let reasoning = count(&usage["reasoning_output_tokens"]);
    Usage {
        input: count(&usage["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write),
        output: count(&usage["output_tokens"]).saturating_sub(reasoning),
        reasoning,
        cache_read,
        cache_write,
    }
}
