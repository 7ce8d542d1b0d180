//! Turns the options in the settings into fields of a request.

use serde_json::{Map, Value, json};
use sprag_config::{Tuning, merge_options};

use crate::quirks::{Api, Sampling};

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
