//! Finds the optional field of a request that an error names.

use serde_json::Value;
use sprag_core::Repair;

use super::tokens;
use crate::quirks::Api;
use crate::rejection::has_any;
use crate::repairs::{hash_of, remove_everywhere};

/// Fields that only tune a reply. Any objection to one is a reason to go on without it.
const TUNING: &[&str] = &[
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "parallel_tool_calls",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "thinking_config",
    "enable_thinking",
    "output_config",
    "verbosity",
    "text",
    "include",
    "stream_options",
    "prompt_cache_key",
    "prompt_cache_retention",
];
/// Fields that a request needs, or that say where data may go and what it may cost. Any field in neither list is left
/// out only if the server does not know it, so that it would have had no effect.
const KEPT: &[&str] = &[
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "system_instruction",
    "tools",
    "stream",
    "generation_config",
    "store",
    "provider",
    "inference_geo",
    "safety_settings",
];
const REPLY_LIMITS: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// Names that are common words too, and count only in quotes or as the error's `param`.
const COMMON_WORDS: &[&str] = &["text", "include", "stop", "user"];
/// Fields of messages, parts, calls and tools that not every server knows.
const IN_MESSAGES: &[&str] =
    &["cache_control", "reasoning_content", "reasoning_details", "reasoning", "extra_content", "phase", "strict"];
const UNKNOWN_WORDS: &[&str] = &[
    "unknown",
    "unrecognized",
    "unrecognised",
    "unexpected",
    "unsupported",
    "not support",
    "extra inputs",
    "extra fields",
    "extra_forbidden",
    "additional propert",
    "not permitted",
];
/// What errors call a field, where that is not its name.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("reasoning summar", "reasoning.summary "),
    ("reasoning effort", "reasoning_effort reasoning.effort"),
    ("support thinking", "reasoning_effort thinking"),
    ("thinking level", "thinking_level"),
];
/// A smaller number in an error is not a limit on replies.
const MIN_REPLY_TOKENS: u64 = 1000;

/// May change `body`.
pub(super) fn in_messages(words: &str, body: &mut Value) -> Option<Repair> {
    let mut named = tokens(words).map(|(_, token)| token).filter(|token| IN_MESSAGES.contains(token));
    // A request's own `reasoning` is the likelier one to be meant.
    let name = named.find(|name| *name != "reasoning" || words.contains("messages"))?;
    (has_any(words, UNKNOWN_WORDS) && remove_everywhere(body, name))
        .then(|| Repair::WithoutField { path: format!("*.{name}"), value: None })
}

/// The repairs for the first field of `body` that `words` mention, as narrowly as they name it.
pub(super) fn in_request(words: &str, param: &str, api: Api, body: &Value) -> Option<Vec<Repair>> {
    let words = OTHER_NAMES.iter().fold(words.to_owned(), |words, (said, name)| words.replace(said, name));
    let is_unknown = has_any(&words, UNKNOWN_WORDS);
    let mut fields = Vec::new();
    collect(body, "", &mut fields);
    fields.retain(|field| field.is_in(TUNING) || field.is_in(REPLY_LIMITS) || (is_unknown && !field.is_in(KEPT)));

    let mut mentions = tokens(&words);
    let first = mentions.find_map(|(before, token)| {
        let is_clear = !COMMON_WORDS.contains(&token) || "'\"`".contains(before) || param.starts_with(token);
        // A field within another is known by its own name only if that is no plain word, such as `type`.
        let is_meant = |field: &&Field| is_same(field.name, token) && (field.is_top() || token.contains('_'));
        fields.iter().find(is_meant).filter(|_| is_clear)
    })?;
    let inner = mentions.next().and_then(|(_, token)| {
        let is_inner = |field: &&Field| field.path == format!("{}.{}", first.path, field.name);
        // Without its type, the rest of an object means nothing.
        fields.iter().filter(is_inner).find(|field| is_same(field.name, token) && field.name != "type")
    });
    let field = inner.unwrap_or(first);
    if field.is_in(REPLY_LIMITS) {
        return Some(reply_limit(&words, api, field));
    }
    // The cache key is the only field whose value Sprag varies itself.
    let value = (field.name != "prompt_cache_key").then(|| hash_of(field.value));
    Some(vec![Repair::WithoutField { path: field.path.clone(), value }])
}

fn reply_limit(words: &str, api: Api, field: &Field<'_>) -> Vec<Repair> {
    let numbers = tokens(words).filter_map(|(_, token)| token.parse::<u64>().ok());
    let lower = numbers.filter(|number| *number >= MIN_REPLY_TOKENS && Some(*number) < field.value.as_u64()).max();
    // What is left beside this one prompt is no limit for later ones.
    let lower = lower.filter(|_| !has_any(words, &["input", "prompt", "context"]));
    let repairs = [
        lower.map(|tokens| Repair::ReplyLimit { tokens: tokens - u64::from(words.contains("exclusive")) }),
        (api == Api::Chat && has_any(words, UNKNOWN_WORDS)).then_some(Repair::RenamedReplyLimit),
        // That API demands a limit.
        (api != Api::Messages).then(|| Repair::WithoutField { path: field.path.clone(), value: None }),
    ];
    repairs.into_iter().flatten().collect()
}

struct Field<'a> {
    path: String,
    name: &'a str,
    value: &'a Value,
}

impl Field<'_> {
    /// The path without the object in which Gemini keeps its options.
    fn short_path(&self) -> &str {
        self.path.strip_prefix("generationConfig.").unwrap_or(&self.path)
    }

    fn is_top(&self) -> bool {
        self.short_path() == self.name
    }

    /// Whether it is one of these fields, or lies within one.
    fn is_in(&self, names: &[&str]) -> bool {
        let top = self.short_path().split('.').next().unwrap_or_default();
        names.iter().any(|name| is_same(name, top))
    }
}

fn collect<'a>(object: &'a Value, prefix: &str, fields: &mut Vec<Field<'a>>) {
    for (name, value) in object.as_object().into_iter().flatten() {
        fields.push(Field { path: format!("{prefix}{name}"), name, value });
        collect(value, &format!("{prefix}{name}."), fields);
    }
}

/// Gemini takes `topP`, and complains about `top_p`.
fn is_same(name: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace('_', "").to_ascii_lowercase();
    letters(name) == letters(other)
}
