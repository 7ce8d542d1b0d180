//! The settings of one folder, after every source has been merged.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value};
use sprag_core::{ModelId, Rule};

use crate::Secret;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub model: Option<ModelId>,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// If set, no other provider may be used.
    pub enabled_providers: Option<Vec<String>>,
    pub disabled_providers: Vec<String>,
    /// In order: the last match wins.
    pub rules: Vec<Rule>,
    /// The server's bearer tokens, by name.
    pub tokens: BTreeMap<String, Secret>,
    /// What was read but has no effect, one sentence each.
    pub warnings: Vec<String>,
}

/// `provider.ID`. Whatever is unset comes from the built-in provider of that id, if there is one.
#[derive(Clone, Debug, Default)]
pub struct ProviderSettings {
    pub name: Option<String>,
    /// The AI SDK package, which tells the API: `@ai-sdk/openai-compatible`, `@ai-sdk/anthropic` and so on.
    pub npm: Option<String>,
    /// Variables that may hold the key.
    pub env: Vec<String>,
    /// `options.baseURL`
    pub base_url: Option<String>,
    /// `options.apiKey`
    pub api_key: Option<Secret>,
    /// `options.headers`
    pub headers: BTreeMap<String, Secret>,
    /// `options.timeout`: the longest wait for the model to make progress.
    pub timeout: Option<Duration>,
    /// `options.chunkTimeout`: the longest wait for any byte.
    pub chunk_timeout: Option<Duration>,
    pub models: BTreeMap<String, ModelSettings>,
}

/// `provider.ID.models.NAME`
#[derive(Clone, Debug, Default)]
pub struct ModelSettings {
    /// The name on the wire, if it differs from the key.
    pub id: Option<String>,
    pub name: Option<String>,
    /// `limit.context`
    pub context_tokens: Option<u64>,
    /// `limit.output`
    pub output_tokens: Option<u64>,
    pub reasoning: Option<bool>,
    pub options: Map<String, Value>,
    pub headers: BTreeMap<String, Secret>,
}
