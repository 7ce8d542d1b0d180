//! A model with a small window, behind Chat Completions and Messages. It reads `f0`, `f1` and so on, and knows how far it
//! has got only from its prompt. Like the hosted ones it refuses what is too long, unpaired or wrongly signed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::World;

#[derive(Default)]
pub(crate) struct Stage {
    pub(crate) window: usize,
    /// It answers once it has read this many files.
    pub(crate) goal: usize,
    /// Written in place of a true summary.
    pub(crate) summary: Option<String>,
    /// The next request for a summary, or else for this file, is never answered.
    pub(crate) hang: Option<Option<usize>>,
    /// It reports that its cache held some of each prompt.
    pub(crate) caches: bool,
    /// What it does when a summary is asked for at the end of the usual prompt.
    pub(crate) when_interrupted: Interrupted,
    /// Such requests that began with the whole of the request before.
    pub(crate) cached_summaries: usize,
    pub(crate) refusals: Vec<&'static str>,
    pub(crate) summaries: usize,
    /// Requests that did not extend the one before, with neither a summary nor another vendor in between.
    pub(crate) broken_prefixes: usize,
    pub(crate) signatures_seen: usize,
    pub(crate) last: Option<Value>,
    may_break: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Interrupted {
    #[default]
    Summarizes,
    ReadsOn,
    SaysNothing,
    Refuses,
}

pub(crate) type Narrow = Arc<Mutex<Stage>>;

/// Sets up `chat/m` and `claude/m`, whose windows the settings give as `declared`.
pub(crate) async fn start(world: &mut World, window: usize, declared: Option<usize>, files: usize) -> Narrow {
    for n in 0..files {
        world.put(
            format!("f{n}"),
            format!("mark-{n}.\n{}", "let padding = some_call(12, 34);\n".repeat(5 + n * 37 % 90)),
        );
    }
    let narrow = Narrow::new(Mutex::new(Stage { window, ..Stage::default() }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = json!({"baseURL": format!("http://{}/v1", listener.local_addr().unwrap()), "apiKey": "x"});
    let model = declared.map_or(json!({}), |tokens| json!({"limit": {"context": tokens, "output": 4000}}));
    for (name, npm) in [("chat", "@ai-sdk/openai-compatible"), ("claude", "@ai-sdk/anthropic")] {
        world.settings["provider"][name] = json!({"npm": npm, "options": options, "models": {"m": model}});
    }
    world.settings["model"] = "chat/m".into();
    let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(narrow.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
    narrow
}

fn without_marks(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            fields.values_mut().for_each(without_marks);
        }
        Value::Array(items) => items.iter_mut().for_each(without_marks),
        _ => {}
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn signature(request: &Value, before: usize) -> String {
    let mut hasher = DefaultHasher::new();
    (&request["system"], &request["tools"], &list(&request["messages"])[..before]).hash(&mut hasher);
    hasher.finish().to_string()
}

fn is_paired(messages: &[Value]) -> bool {
    let mut waiting: Vec<&Value> = Vec::new();
    for message in messages {
        let parts = list(&message["content"]);
        let answered = parts.iter().chain([message]).flat_map(|it| [&it["tool_use_id"], &it["tool_call_id"]]);
        if !answered.filter(|id| !id.is_null()).eq(waiting.drain(..)) {
            return false;
        }
        waiting.extend(parts.iter().chain(list(&message["tool_calls"])).filter_map(|it| it.get("id")));
    }
    waiting.is_empty()
}

fn extends(request: &Value, last: &Value) -> bool {
    [&last["system"], &last["tools"]] == [&request["system"], &request["tools"]]
        && list(&request["messages"]).starts_with(list(&last["messages"]))
}

impl Stage {
    fn judge(&mut self, request: &Value, tokens: usize) -> Option<&'static str> {
        let messages = list(&request["messages"]);
        for (at, message) in messages.iter().enumerate().filter(|(_, it)| it["content"][0]["type"] == "thinking") {
            self.signatures_seen += 1;
            // Every earlier one was checked when it was the last.
            if (self.may_break || at + 2 >= messages.len())
                && message["content"][0]["signature"] != signature(request, at)
            {
                return Some("invalid signature in thinking block");
            }
        }
        let too_long = (tokens > self.window).then_some("prompt is too long");
        too_long.or((!is_paired(messages)).then_some("a call has no result"))
    }

    fn follow(&mut self, request: &Value) {
        let is_same_vendor = |last: &&Value| last["system"].is_null() == request["system"].is_null();
        let is_broken = self.last.as_ref().filter(is_same_vendor).is_some_and(|last| !extends(request, last));
        self.broken_prefixes += usize::from(is_broken && !self.may_break);
        (self.last, self.may_break) = (Some(request.clone()), false);
    }
}

/// A reply that reaches the limit on output while it is still reasoning.
pub(crate) const CUT_THOUGHT: &str = "<think>hm";

async fn answer(State(narrow): State<Narrow>, uri: Uri, Json(mut request): Json<Value>) -> Response {
    without_marks(&mut request);
    let text = request.to_string();
    let (tokens, is_summary) = (text.len() / 4, text.contains("Write the new summary"));
    let is_interrupted = is_summary && !request["tools"].is_null();
    let cached = if narrow.lock().caches { tokens / 2 } else { 0 };
    let marks = text.split("mark-").skip(1).filter_map(|rest| rest.split('.').next()?.parse::<usize>().ok());
    let next = marks.max().map_or(0, |last| last + 1);
    let words = {
        let mut stage = narrow.lock();
        if let Some(refusal) = stage.judge(&request, tokens) {
            stage.refusals.push(refusal);
            return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": refusal}}))).into_response();
        }
        if is_interrupted && stage.last.as_ref().is_some_and(|last| extends(&request, last)) {
            stage.cached_summaries += 1;
        }
        if stage.hang.take_if(|hang| *hang == (!is_summary).then_some(next)).is_some() {
            None
        } else if is_interrupted && stage.when_interrupted == Interrupted::Refuses {
            return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": "no"}}))).into_response();
        } else if is_interrupted && stage.when_interrupted != Interrupted::Summarizes {
            Some((stage.when_interrupted == Interrupted::SaysNothing).then(String::new))
        } else if is_summary {
            (stage.summaries, stage.may_break) = (stage.summaries + 1, true);
            Some(Some(stage.summary.clone().unwrap_or_else(|| format!("I have read up to mark-{}.", next.max(1) - 1))))
        } else {
            stage.follow(&request);
            Some((next >= stage.goal).then(|| format!("read {next}")))
        }
    };
    let Some(words) = words else { return std::future::pending().await };
    let arguments = json!({"filePath": format!("f{next}")});
    let frames = if uri.path().ends_with("messages") {
        let signature = signature(&request, list(&request["messages"]).len());
        let block = match words {
            Some(text) => json!({"type": "text", "text": text}),
            None => json!({"type": "tool_use", "id": "same", "name": "read", "input": arguments}),
        };
        let usage = json!({"input_tokens": tokens - cached, "cache_read_input_tokens": cached});
        vec![
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"thinking": "hm"}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"signature": signature}}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "content_block_start", "index": 1, "content_block": block}),
            json!({"type": "content_block_stop", "index": 1}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}}),
            json!({"type": "message_stop"}),
        ]
    } else {
        let call = json!({"index": 0, "id": "functions.read:0", "function": {"name": "read", "arguments": arguments.to_string()}});
        let reason = if words.as_deref() == Some(CUT_THOUGHT) { "length" } else { "stop" };
        let delta = words.map_or(json!({"tool_calls": [call]}), |text| json!({"content": text}));
        let usage = json!({"prompt_tokens": tokens, "cached_tokens": cached, "completion_tokens": 20});
        vec![json!({"choices": [{"delta": delta, "finish_reason": reason}], "usage": usage})]
    };
    let body: String = frames.iter().map(|frame| format!("data: {frame}\n\n")).collect();
    ([("content-type", "text/event-stream")], body + "data: [DONE]\n\n").into_response()
}
