//! The settings of one folder, after every source has been merged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use sprag_core::{Limits, ModelId, Rule, SandboxSettings};

use crate::{Environment, Layers, Library, Programs, Safeguards, Secret, Sources};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub model: Option<ModelId>,
    /// For small jobs, such as titles.
    pub small_model: Option<ModelId>,
    /// Tried in order when a turn's model fails.
    pub fallback_models: Vec<ModelId>,
    /// `retry.max_seconds`: how long an outage is waited out, whoever waits.
    pub max_retry_wait: Option<Duration>,
    pub compaction: CompactionSettings,
    pub default_agent: Option<String>,
    /// Paths and globs of further instruction files.
    pub instructions: Vec<String>,
    pub sandbox: SandboxSettings,
    pub lsp: Programs,
    pub formatters: Programs,
    pub hooks: Arc<crate::Hooks>,
    pub limits: Limits,
    /// `tasks.max_running`
    pub max_running_tasks: Option<usize>,
    /// Without what the variables say.
    pub cluster: crate::ClusterSettings,
    pub terminal: TerminalSettings,
    pub mcp: BTreeMap<String, crate::McpServer>,
    /// Of every server that is set up, also one that is off or has a mistake.
    pub mcp_names: BTreeSet<String>,
    /// Claude Code's `env`.
    pub variables: BTreeMap<String, Secret>,
    pub sources: Sources,
    /// The API keys in OpenCode's `auth.json`, by provider. Settings and variables outrank them.
    pub opencode_keys: BTreeMap<String, Secret>,
    /// From `sprag auth login`. They outrank OpenCode's.
    pub saved_keys: BTreeMap<String, Secret>,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// If set, no other provider may be used.
    pub enabled_providers: Option<Vec<String>>,
    pub disabled_providers: Vec<String>,
    pub policies: crate::Policies,
    /// In order: the last match wins. To judge a call, use [`Settings::policy`], which adds the safeguards.
    pub rules: Vec<Rule>,
    pub safeguards: Safeguards,
    pub library: Arc<Library>,
    /// The server's bearer tokens, by name.
    pub tokens: BTreeMap<String, Secret>,
    /// `server.cors`: the web pages that may call the server.
    pub origins: Vec<crate::Origin>,
    /// What was read but has no effect, one sentence each.
    pub warnings: Vec<String>,
    /// The same for Claude Code's and Codex's entries that are no mistake, which only `sprag doctor` shows.
    pub unused: Vec<String>,
    /// What any client may see, in the shape of `opencode.json`. It holds nothing that was substituted.
    pub public: Value,
    pub layers: Layers,
}

impl Settings {
    /// The environment that commands and MCP servers start from.
    pub fn with_variables(&self, env: &Environment) -> Environment {
        self.variables.iter().fold(env.clone(), |env, (name, value)| env.with(name, value.expose()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompactionSettings {
    pub auto: bool,
    /// What is kept free of the window, for the reply.
    pub reserved_tokens: Option<u64>,
}

impl Default for CompactionSettings {
    fn default() -> Self {
        Self { auto: true, reserved_tokens: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSettings {
    /// Whether the window's title says what is going on.
    pub title: bool,
    /// Whether the bell and a desktop notification call back a person who is away.
    pub notify: bool,
}

impl Default for TerminalSettings {
    fn default() -> Self {
        Self { title: true, notify: true }
    }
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
    /// `options.apiKey` is written, even if it comes out empty.
    pub names_key: bool,
    /// `options.headers`
    pub headers: BTreeMap<String, Secret>,
    /// `options.timeout`: the longest wait for the model to make progress.
    pub timeout: Option<Duration>,
    /// `options.chunkTimeout`: the longest wait for any byte.
    pub chunk_timeout: Option<Duration>,
    pub cloud: CloudSettings,
    pub models: BTreeMap<String, ModelSettings>,
    /// If set, no other model may be used.
    pub whitelist: Option<Vec<String>>,
    pub blacklist: Vec<String>,
    /// Options for all its models, which their own outrank.
    pub body: Map<String, Value>,
}

/// The `options` of a provider that is a cloud. Each cloud reads its own.
#[derive(Clone, Debug, Default)]
pub struct CloudSettings {
    pub region: Option<String>,
    pub profile: Option<String>,
    /// Bedrock's other name for `baseURL`, which it outranks.
    pub endpoint: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub session_token: Option<Secret>,
    pub project: Option<String>,
    pub location: Option<String>,
    pub resource_name: Option<String>,
    pub api_version: Option<String>,
    /// `useCompletionUrls`
    pub uses_chat: bool,
    /// `useDeploymentBasedUrls`
    pub uses_deployment_urls: bool,
}

/// `provider.ID.models.NAME`
#[derive(Clone, Debug, Default)]
pub struct ModelSettings {
    /// The name on the wire, if it differs from the key.
    pub id: Option<String>,
    /// On a cloud, the vendor's name for the model, where the cloud's name does not tell it.
    pub family: Option<String>,
    pub name: Option<String>,
    /// `limit.context`
    pub context_tokens: Option<u64>,
    /// `limit.input`
    pub input_tokens: Option<u64>,
    /// `limit.output`
    pub output_tokens: Option<u64>,
    pub cost: CostSettings,
    /// `cost.context_over_200k`
    pub long_cost: CostSettings,
    pub reasoning: Option<bool>,
    /// `temperature`: whether it takes `temperature` and `top_p`.
    pub takes_sampling: Option<bool>,
    pub attachment: Option<bool>,
    /// `modalities.input`
    pub inputs: Option<Vec<String>>,
    pub disabled: bool,
    pub options: Map<String, Value>,
    /// Named sets of further options, in the order written. One may hold `"disabled": true`.
    pub variants: Map<String, Value>,
    pub headers: BTreeMap<String, Secret>,
}

/// US dollars per million tokens. Either `input` and `output` are both set, or nothing is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CostSettings {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}
