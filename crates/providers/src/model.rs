//! A model that is ready to be asked, and the ways in which its server differs from others.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use sprag_config::{Tuning, merge_options};
use sprag_core::{ModelId, Usage};

use crate::effort::Effort;
use crate::endpoint::Endpoint;
use crate::price::{Price, Tariff};

#[derive(Clone, Debug)]
pub struct Model {
    pub id: ModelId,
    /// The size of the context window, if it is known.
    pub context_tokens: Option<u64>,
    /// The longest reply, if it is known.
    pub output_tokens: Option<u64>,
    /// If it is known not to, a line of text is sent in place of each attachment.
    pub takes_images: Option<bool>,
    /// `None` if it is unknown. A long prompt may cost more, which [`Self::cost_usd`] allows for.
    pub price: Option<Price>,
    pub(crate) long_price: Option<(u64, Price)>,
    pub(crate) source: Source,
}

impl Model {
    /// What one request cost, if the price is known. A sum of several could pass for one long prompt.
    pub fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        Some(Tariff { usual: self.price?, long: self.long_price }.cost_usd(usage))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Server(Arc<Served>),
    Script(PathBuf),
}

/// A model behind an HTTP API.
#[derive(Debug)]
pub(crate) struct Served {
    pub wire_name: String,
    pub endpoint: Endpoint,
    pub quirks: Quirks,
    /// Further fields of every request.
    pub options: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// Which call ids a server takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallIds {
    /// Up to 40 characters.
    Short,
    /// Letters, digits, `_` and `-`.
    Plain,
    /// Exactly nine letters or digits.
    Nine,
    /// `functions.NAME:N`, which the model was trained on.
    Numbered,
}

/// Which of `temperature` and `top_p` a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sampling {
    Both,
    /// One of them, and only while it is not thinking.
    Either,
    Neither,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quirks {
    pub api: Api,
    pub call_ids: CallIds,
    /// The output limit is called `max_completion_tokens`.
    pub completion_tokens: bool,
    /// Usage is sent only if `stream_options` asks for it.
    pub usage_on_request: bool,
    pub takes_cache_key: bool,
    /// Nothing is cached without `cache_control`.
    pub cache_marks: bool,
    pub takes_forced_tool: bool,
    pub sampling: Sampling,
    pub effort: Effort,
    /// A message with calls is refused without `reasoning_content`.
    pub calls_need_reasoning: bool,
    /// A message with calls is refused without a thought signature.
    pub calls_need_signature: bool,
    /// A user's message may not directly follow a tool result.
    pub results_need_reply: bool,
}

impl Quirks {
    pub(crate) const CHAT: Self = Self {
        api: Api::Chat,
        call_ids: CallIds::Short,
        completion_tokens: false,
        usage_on_request: true,
        takes_cache_key: false,
        cache_marks: false,
        takes_forced_tool: true,
        sampling: Sampling::Both,
        effort: Effort::Level,
        calls_need_reasoning: false,
        calls_need_signature: false,
        results_need_reply: false,
    };

    pub(crate) const MESSAGES: Self = Self {
        api: Api::Messages,
        call_ids: CallIds::Plain,
        cache_marks: true,
        effort: Effort::ClaudeBudget,
        ..Self::CHAT
    };
}

impl Sampling {
    pub(crate) fn apply(self, api: Api, tuning: &Tuning, options: &mut Map<String, Value>) {
        let thinks = options.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled");
        let top_p = if api == Api::Gemini { "topP" } else { "top_p" };
        let wanted = [("temperature", tuning.temperature), (top_p, tuning.top_p)];
        let mut wanted = wanted.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into())));
        match self {
            Self::Both => options.extend(wanted),
            Self::Either if !thinks => {
                if let Some((name, value)) = wanted.next() {
                    options.retain(|name, _| name != "temperature" && name != "top_p");
                    options.insert(name, value);
                }
            }
            Self::Either | Self::Neither => {}
        }
    }
}

/// The fields that the encoders write, which an option would repeat.
const RESERVED_OPTIONS: [&str; 18] = [
    "model",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "prompt_cache_key",
    "input",
    "instructions",
    "max_output_tokens",
    "contents",
    "systemInstruction",
    "toolConfig",
    "generationConfig",
    "maxOutputTokens",
];

/// Spells a model's `options` as the API does. The error is the name of one that cannot be set.
pub(crate) fn wire_options(options: &Map<String, Value>, api: Api) -> Result<Map<String, Value>, &str> {
    let mut wire = Map::new();
    for (name, value) in options {
        let (name, value) = match (name.as_str(), api) {
            (name, _) if RESERVED_OPTIONS.contains(&name) => return Err(name),
            ("reasoningEffort", Api::Chat) => ("reasoning_effort", value.clone()),
            ("reasoningEffort", Api::Responses) => ("reasoning", json!({ "effort": value })),
            ("reasoningSummary", Api::Responses) => ("reasoning", json!({ "summary": value })),
            ("textVerbosity", Api::Chat) => ("verbosity", value.clone()),
            ("textVerbosity", Api::Responses) => ("text", json!({ "verbosity": value })),
            ("serviceTier", Api::Chat | Api::Responses) => ("service_tier", value.clone()),
            ("effort", Api::Messages) => ("output_config", json!({ "effort": value })),
            ("thinking", Api::Chat | Api::Messages) => {
                let mut thinking = value.clone();
                if let Some(budget) = thinking.as_object_mut().and_then(|thinking| thinking.remove("budgetTokens")) {
                    thinking["budget_tokens"] = budget;
                }
                ("thinking", thinking)
            }
            ("thinkingConfig", Api::Gemini) => ("thinkingConfig", value.clone()),
            // An agent keeps its options when it moves to a model of another API.
            (
                "reasoningEffort" | "reasoningSummary" | "textVerbosity" | "effort" | "thinking" | "thinkingConfig",
                _,
            ) => continue,
            // Common in OpenCode's settings, and already as a stateless client needs them.
            ("include", _) | ("store", Api::Responses) => continue,
            (name, _) => (name, value.clone()),
        };
        merge_options(&mut wire, Map::from_iter([(name.into(), value)]));
    }
    Ok(wire)
}
