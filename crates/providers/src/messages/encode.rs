//! The body of a Messages request. It borrows the prompt, and is written straight to bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sprag_core::{Block, Item, Media, Prompt};

use super::{REDACTED, SIGNATURE};
use crate::history::{CacheMark, CallEncoder, WireCall, cache_points, user_content};
use crate::model::{HttpModel, Model};

/// The API demands a limit. Every Claude since version 4 allows this one.
const DEFAULT_OUTPUT_TOKENS: u64 = 32_000;
const MIN_THINKING_TOKENS: u64 = 1024;
const VERTEX_VERSION: &str = "vertex-2023-10-16";

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    stream: bool,
    max_tokens: u64,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Part<'a>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
enum Message<'a> {
    User(Vec<Part<'a>>),
    Assistant(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    Image {
        source: Base64<'a>,
    },
    Document {
        source: Base64<'a>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: &'a str,
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Base64<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> Body<'a> {
    pub(crate) fn new(model: &Model, http: &'a HttpModel, prompt: &'a Prompt<'a>, forces_tool: bool) -> Self {
        let tools = prompt.tools.iter();
        let system = Part::Text { text: prompt.system.into(), cache_control: Some(CacheMark {}) };
        let max_tokens = model.output_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS);
        let (messages, mut options) = (messages(model, http, prompt), http.options.clone());
        fit_thinking(&mut options, max_tokens, &messages);
        Self {
            model: (!http.quirks.names_model_in_url).then_some(&http.wire_name),
            anthropic_version: http.quirks.names_model_in_url.then_some(VERTEX_VERSION),
            stream: true,
            max_tokens,
            options,
            tools: tools
                .map(|it| Tool { name: &it.name, description: &it.description, input_schema: &it.parameters })
                .collect(),
            tool_choice: forces_tool.then(|| json!({ "type": "any" })),
            system: (!prompt.system.trim().is_empty()).then_some([system]),
            messages,
        }
    }
}

/// Thinking on a budget must leave room for an answer, and cannot begin in the middle of a run of calls.
fn fit_thinking(options: &mut Map<String, Value>, max_tokens: u64, messages: &[Message<'_>]) {
    let Some(budget) = options.get_mut("thinking").and_then(|thinking| thinking.get_mut("budget_tokens")) else {
        return;
    };
    if budget.as_u64() >= Some(max_tokens) {
        *budget = (max_tokens / 2).into();
    }
    let first_parts = messages.iter().rev().map_while(|message| match message {
        Message::Assistant(parts) => parts.first(),
        Message::User(parts) => parts.first().filter(|part| matches!(part, Part::ToolResult { .. })),
    });
    let opening = first_parts.last();
    let began_without = opening.is_some_and(|it| !matches!(it, Part::Thinking { .. } | Part::RedactedThinking { .. }));
    if began_without || budget.as_u64() < Some(MIN_THINKING_TOKENS) {
        options.shift_remove("thinking");
    }
}

/// Neighbours of one role are left apart. The API joins them, and earlier messages stay as they were.
fn messages<'a>(model: &Model, http: &HttpModel, prompt: &'a Prompt<'a>) -> Vec<Message<'a>> {
    let mut messages = Vec::with_capacity(2 * prompt.items.len());
    let mut encoder = CallEncoder::new(http.quirks.call_ids);
    for item in &prompt.items {
        match item {
            Item::User { text, media } => {
                let (text, media) = user_content(model, text, media);
                let text = Part::Text { text, cache_control: None };
                messages.push(Message::User(media.iter().map(Part::media).chain([text]).collect()));
            }
            Item::Reply { origin, same_prefix, blocks, results } => {
                let signatures_hold = **origin == model.id && *same_prefix;
                let mut answers = Vec::with_capacity(results.len());
                let parts = blocks.iter().filter_map(|block| match block {
                    Block::Text { text } => Part::text(text.into()),
                    Block::Reasoning { text, replay } => {
                        Part::thinking(text, replay.as_ref().filter(|_| signatures_hold)?)
                    }
                    Block::Call(proposal) => {
                        let result = results.get(answers.len())?;
                        let WireCall { id, tool, arguments } = encoder.add(proposal, result.call);
                        answers.push(Part::ToolResult {
                            tool_use_id: id.clone(),
                            content: result.text,
                            is_error: result.is_error,
                            cache_control: None,
                        });
                        Some(Part::ToolUse { id, name: tool, input: arguments })
                    }
                });
                let parts: Vec<_> = parts.collect();
                if parts.iter().any(|part| matches!(part, Part::Text { .. } | Part::ToolUse { .. })) {
                    messages.push(Message::Assistant(parts));
                }
                if !answers.is_empty() {
                    messages.push(Message::User(answers));
                }
            }
        }
    }
    for point in cache_points(&messages, |message| matches!(message, Message::Assistant(_))).into_iter().flatten() {
        if let Message::User(parts) = &mut messages[point]
            && let Some(Part::Text { cache_control, .. } | Part::ToolResult { cache_control, .. }) = parts.last_mut()
        {
            *cache_control = Some(CacheMark {});
        }
    }
    messages
}

impl<'a> Part<'a> {
    /// The API refuses blank text.
    fn text(text: Cow<'a, str>) -> Option<Self> {
        (!text.trim().is_empty()).then_some(Self::Text { text, cache_control: None })
    }

    /// The API refuses unsigned thinking.
    fn thinking(thinking: &'a str, replay: &'a Value) -> Option<Self> {
        let signed = replay[SIGNATURE].as_str().map(|signature| Self::Thinking { thinking, signature });
        signed.or_else(|| replay[REDACTED].as_str().map(|data| Self::RedactedThinking { data }))
    }

    fn media(media: &'a Media) -> Self {
        let source = Base64 { media_type: &media.mime, data: &media.base64 };
        if media.is_image() { Self::Image { source } } else { Self::Document { source } }
    }
}
