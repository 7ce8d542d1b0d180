//! Every available provider, and the choice among them.

use std::collections::BTreeSet;
use std::sync::Arc;

use sprag_config::{BRIDGE_PROVIDER, Environment, Secret, Settings, Tuning};
use sprag_core::{Failure, ModelId};

use crate::builtin::BUILTINS;
use crate::model::{Backend, Model, ModelInfo};
use crate::price::Pricing;
use crate::provider::{Provider, ProviderInfo, SAVED_KEY, setup_failure};

const SCRIPTED: &str = "scripted";

const NO_MODEL: &str = r#"No model is configured. Run `sprag auth login` to be guided through it.

Or set the key of a hosted provider:

    export ANTHROPIC_API_KEY=...

(or OPENAI_API_KEY, GEMINI_API_KEY, DEEPSEEK_API_KEY, OPENROUTER_API_KEY, GROQ_API_KEY or MISTRAL_API_KEY).

Or use a ChatGPT plan, with `sprag auth login chatgpt`. For a cloud, `sprag models amazon-bedrock` (or google-vertex, or
azure) lists what --model takes.

Or name a local server and its model in sprag.json:

    {"model": "local/MODEL", "provider": {"local": {"options": {"baseURL": "http://127.0.0.1:8080/v1"}}}}

Ollama, llama.cpp and vLLM on their usual ports need only --model ollama/MODEL, llama.cpp/MODEL or vllm/MODEL."#;

/// The providers and models that one folder's settings can reach.
#[derive(Clone, Debug)]
pub struct Catalog {
    chosen: Option<ModelId>,
    /// Those in the settings come first.
    providers: Vec<Provider>,
    scripted_enabled: bool,
    /// Some belong to no provider that Sprag knows.
    stored_keys: Vec<Secret>,
}

impl Catalog {
    /// The [source](Self::key_sources) of a key that Sprag has stored.
    pub const SAVED_KEY: &str = SAVED_KEY;

    pub fn new(settings: &Settings, env: &Environment) -> Self {
        let enabled = |id: &str| {
            let listed = |ids: &Vec<String>| ids.iter().any(|listed| listed == id);
            settings.enabled_providers.as_ref().is_none_or(listed)
                && !listed(&settings.disabled_providers)
                && settings.policies.allow_provider(id)
        };
        let configured = settings.providers.keys().map(String::as_str).filter(|id| *id != SCRIPTED);
        let others = BUILTINS.iter().map(|builtin| builtin.id).filter(|id| !settings.providers.contains_key(*id));
        let env = Arc::new(env.clone());
        let providers = configured.chain(others).map(|id| Provider::new(id, settings, &env, enabled(id))).collect();
        let stored_keys = settings.saved_keys.values().chain(settings.opencode_keys.values()).cloned().collect();
        Self { chosen: settings.model.clone(), providers, stored_keys, scripted_enabled: enabled(SCRIPTED) }
    }

    /// The model in the settings, or else the first model of the first provider that is configured or has a key.
    pub fn default_model(&self) -> Result<ModelId, Failure> {
        if let Some(chosen) = &self.chosen {
            return Ok(chosen.clone());
        }
        // A configured provider is chosen even if it is broken: the user should hear why, not pay another vendor.
        let mut candidates: Vec<_> = self.providers.iter().filter(|it| it.may_be_default()).collect();
        candidates.sort_by_key(|it| {
            (!it.configured, !it.configured && !it.is_preferred(), !it.configured && it.has_only_last_key())
        });
        let first = |it: &Provider| Some(ModelId { provider: it.id.clone(), name: it.named_models().next()?.into() });
        candidates.into_iter().find_map(first).ok_or_else(|| setup_failure(NO_MODEL))
    }

    pub fn resolve(&self, id: &ModelId) -> Result<Model, Failure> {
        self.resolve_tuned(id, &Tuning::default())
    }

    /// An unknown variant is ignored, and so are `temperature` and `top_p` for a model that refuses them.
    pub fn resolve_tuned(&self, id: &ModelId, tuning: &Tuning) -> Result<Model, Failure> {
        let name = &id.provider;
        match self.providers.iter().find(|provider| provider.id == *name) {
            _ if name == BRIDGE_PROVIDER => Err(setup_failure(format!(
                "{id} is the bridge to Sprag, so Sprag cannot use it as its model. \
                 Name a model of another provider, with --model or as \"model\" in sprag.json."
            ))),
            Some(provider) if provider.enabled => provider.resolve(&id.name, tuning),
            None if name == SCRIPTED && self.scripted_enabled => {
                let backend = Backend::Script(id.name.clone().into());
                Ok(Model {
                    id: id.clone(),
                    context_tokens: None,
                    input_tokens: None,
                    output_tokens: None,
                    takes_images: None,
                    price: Some(Pricing::FREE.usual),
                    may_state_cost: false,
                    long_price: None,
                    backend,
                })
            }
            None if name != SCRIPTED => {
                let known: Vec<_> = self.providers.iter().filter(|it| it.enabled).map(|it| &*it.id).collect();
                Err(setup_failure(format!(
                    "There is no provider {name:?}. Set provider.{name}.options.baseURL in sprag.json, \
                     or use one of: {}.",
                    known.join(", ")
                )))
            }
            _ => Err(setup_failure(format!(
                "The provider {name} is switched off by enabled_providers, disabled_providers or policies. \
                 Change that setting, or choose another model."
            ))),
        }
    }

    /// The providers that can be used as things stand. A local server is listed once the user has mentioned it.
    pub fn providers(&self) -> Vec<ProviderInfo> {
        let mentioned = |provider: &&Provider| provider.is_mentioned() || self.is_chosen(provider);
        self.providers
            .iter()
            .filter(mentioned)
            .filter(|provider| provider.is_usable())
            .map(Provider::describe)
            .collect()
    }

    fn is_chosen(&self, provider: &Provider) -> bool {
        self.chosen.as_ref().is_some_and(|model| model.provider == provider.id)
    }

    /// Every provider that is not switched off, whether or not it has a key.
    pub fn all_providers(&self) -> Vec<ProviderInfo> {
        self.providers.iter().filter(|provider| provider.enabled).map(Provider::describe).collect()
    }

    /// What is known of a model, even of one that its provider does not list.
    pub fn describe(&self, id: &ModelId) -> Option<ModelInfo> {
        Some(self.providers.iter().find(|provider| provider.id == id.provider)?.info(&id.name))
    }

    /// Each provider's id, and where its key or its tokens come from if it has any.
    pub fn key_sources(&self) -> Vec<(String, Option<String>)> {
        self.providers
            .iter()
            .map(|provider| (provider.id.clone(), provider.key_source(self.is_chosen(provider))))
            .collect()
    }

    /// Every key and credential that Sprag knows, those of disabled providers too.
    pub fn secrets(&self) -> Vec<Secret> {
        let all =
            self.providers.iter().flat_map(|provider| &provider.secrets).chain(&self.stored_keys).map(Secret::expose);
        all.collect::<BTreeSet<_>>().into_iter().map(Secret::new).collect()
    }
}
