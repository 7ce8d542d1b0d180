//! One provider: what is built in, overlaid with its settings and variables.

mod models;

use sprag_config::{Environment, ModelSettings, ProviderSettings, Secret, Settings};
use sprag_core::{Cause, Failure};

use crate::builtin::{BEARER_VARIABLE, BUILTINS, Builtin, COMPATIBLE_NPM};
use crate::endpoint::{self, DEFAULT_CHUNK_TIMEOUT, DEFAULT_PROGRESS_TIMEOUT, Endpoint};
use crate::listing::Listing;
use crate::model::ModelInfo;
use crate::quirks::Api;

pub(crate) const SAVED_KEY: &str = "the key from `sprag auth login`";

#[derive(Clone, Debug, PartialEq)]
pub struct ProviderInfo {
    pub id: String,
    pub name: String,
    /// The AI SDK package that stands for its API.
    pub npm: String,
    /// The first is the provider's default. Models that are not listed can be used too.
    pub models: Vec<ModelInfo>,
}

pub(crate) fn setup_failure(message: impl Into<String>) -> Failure {
    Failure::new(Cause::Setup, message)
}

#[derive(Clone, Debug)]
pub(crate) struct Provider {
    pub id: String,
    pub enabled: bool,
    /// Whether the settings name it.
    pub configured: bool,
    settings: ProviderSettings,
    /// If the user has set one. It may hold a password.
    base_url: Option<Secret>,
    key: Option<Secret>,
    /// The variable or setting that holds the key, or should.
    key_source: String,
    pub secrets: Vec<Secret>,
    listing: Listing,
}

impl Provider {
    pub(crate) fn new(id: &str, settings: &Settings, env: &Environment, enabled: bool) -> Self {
        let saved = settings.saved_keys.get(id).map(|key| (SAVED_KEY, key.expose()));
        let opencode = settings.opencode_keys.get(id).map(|key| ("the key in OpenCode's auth.json", key.expose()));
        let configured = settings.providers.get(id);
        let mut settings = configured.cloned().unwrap_or_default();
        let builtin = BUILTINS.iter().find(|builtin| builtin.id == id);

        let from_variable =
            builtin.and_then(|it| it.url_variable).and_then(|it| Some(it.base_url(env.get(it.name())?)));
        // These belong to the gateway that the variables name, and go to no address from the settings.
        if id == "anthropic" && settings.base_url.is_none() {
            let lines = env.get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines();
            for (name, value) in lines.filter_map(|line| line.split_once(':')) {
                if !settings.headers.keys().any(|set| set.eq_ignore_ascii_case(name.trim())) {
                    settings.headers.insert(name.trim().into(), Secret::new(value.trim()));
                }
            }
        }
        let base_url = settings.base_url.clone().filter(|url| !url.is_empty()).or(from_variable);

        let key_setting = format!("provider.{id}.options.apiKey");
        let variables: Vec<_> = settings
            .env
            .iter()
            .map(String::as_str)
            .chain(builtin.map_or(&[][..], |it| it.key_variables).iter().copied())
            .collect();
        let in_settings = settings.api_key.iter().map(|key| (&*key_setting, key.expose()));
        let in_variables = variables.iter().filter_map(|name| Some((*name, env.get(name)?)));
        let last = builtin.and_then(|it| it.last_key_variable).and_then(|name| Some((name, env.get(name)?)));
        let keys = in_settings.chain(in_variables).chain(saved).chain(opencode).chain(last);
        let keys: Vec<_> = keys.map(|(source, key)| (source, key.trim())).filter(|(_, key)| !key.is_empty()).collect();
        let key_source =
            keys.first().map(|(source, _)| source).or(variables.first()).unwrap_or(&&*key_setting).to_string();

        let in_url = base_url.as_deref().map(endpoint::url_credentials).unwrap_or_default();
        let headers = settings.headers.iter().chain(settings.models.values().flat_map(|model| &model.headers));
        let credentials = headers.filter(|(name, _)| Secret::is_suggested_by(name)).map(|(_, it)| it.expose().trim());
        // `Bearer TOKEN` is also known by its token alone.
        let credentials = credentials.flat_map(|value| [value, value.split_once(' ').map_or("", |(_, token)| token)]);
        let secrets = keys.iter().map(|(_, key)| *key).chain(credentials).chain(in_url.iter().map(String::as_str));
        let secrets = secrets.filter(|secret| !secret.is_empty()).map(Secret::new).collect();

        Self {
            id: id.into(),
            enabled,
            configured: configured.is_some(),
            base_url: base_url.map(Secret::new),
            key: keys.first().map(|(_, key)| Secret::new(*key)),
            key_source,
            secrets,
            listing: Listing::of(id, env),
            settings,
        }
    }

    fn builtin(&self) -> Option<&'static Builtin> {
        BUILTINS.iter().find(|builtin| builtin.id == self.id)
    }

    /// The built-in provider whose dialect this one speaks, or `None` for plain Chat Completions.
    fn dialect(&self) -> Result<Option<&'static Builtin>, Failure> {
        match self.settings.npm.as_deref() {
            None => Ok(self.builtin()),
            Some(COMPATIBLE_NPM) => Ok(self.builtin().filter(|builtin| builtin.quirks.api == Api::Chat)),
            Some(npm) => BUILTINS.iter().find(|builtin| builtin.npm == Some(npm)).map(Some).ok_or_else(|| {
                setup_failure(format!(
                    "provider.{}.npm is {npm:?}, whose API Sprag does not speak. Use {COMPATIBLE_NPM:?} \
                     (Chat Completions), \"@ai-sdk/openai\" (Responses), \"@ai-sdk/anthropic\" (Messages) \
                     or \"@ai-sdk/google\" (Gemini), with options.baseURL.",
                    self.id
                ))
            }),
        }
    }

    pub(crate) fn describe(&self) -> ProviderInfo {
        let name = self.settings.name.as_deref().or(self.builtin().map(|builtin| builtin.name));
        let npm =
            self.settings.npm.as_deref().or(self.builtin().and_then(|it| it.npm)).unwrap_or(COMPATIBLE_NPM).into();
        ProviderInfo { id: self.id.clone(), npm, name: name.unwrap_or(&self.id).into(), models: self.models() }
    }

    /// Where the key comes from, if there is one.
    pub(crate) fn key_source(&self) -> Option<&str> {
        self.key.as_ref().map(|_| &*self.key_source)
    }

    /// Its key may have been meant for another program.
    pub(crate) fn has_only_last_key(&self) -> bool {
        self.builtin().is_some_and(|builtin| builtin.last_key_variable == Some(&self.key_source))
    }

    /// Whether the user has given it a setting, a key or an address.
    pub(crate) fn is_mentioned(&self) -> bool {
        self.configured || self.key.is_some() || self.base_url.is_some()
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.enabled && self.dialect().and_then(|dialect| self.endpoint(dialect, "", &ModelSettings::default())).is_ok()
    }

    fn base_url(&self, dialect: Option<&Builtin>) -> Option<&str> {
        self.base_url.as_ref().map(Secret::expose).or(self.builtin().or(dialect).map(|usual| usual.base_url))
    }

    fn endpoint(&self, dialect: Option<&Builtin>, wire_name: &str, model: &ModelSettings) -> Result<Endpoint, Failure> {
        let Self { id, settings, key_source, .. } = self;
        let api = dialect.map_or(Api::Chat, |dialect| dialect.quirks.api);
        let usual = self.builtin().or(dialect);
        let url = self.base_url(dialect).and_then(|base| endpoint::route(base, api, wire_name)).ok_or_else(|| {
            let variable = self.builtin().and_then(|builtin| builtin.url_variable);
            let variable = variable.map(|variable| format!(" or {}", variable.name())).unwrap_or_default();
            setup_failure(format!(
                "The provider {id} has no valid address. \
                 Set provider.{id}.options.baseURL{variable} to a URL such as http://127.0.0.1:8080/v1."
            ))
        })?;

        let extra = || settings.headers.iter().chain(&model.headers).map(|(name, value)| (&**name, value.expose()));
        let hosted = self.base_url.is_none() && usual.is_some_and(|usual| !usual.local);
        let has_credential = self.key.is_some() || extra().any(|(name, _)| Secret::is_suggested_by(name));
        if (hosted || !settings.env.is_empty()) && !has_credential {
            return Err(setup_failure(format!(
                "The provider {id} needs a key. Set {key_source}, or run `sprag auth login {id}`."
            )));
        }
        let key = self.key.as_ref().map(Secret::expose);
        let headers = endpoint::headers(api, key, key_source == BEARER_VARIABLE, extra()).map_err(|name| {
            setup_failure(format!(
                "The header {name:?} for the provider {id} holds a character that HTTP cannot carry. \
                 Check {key_source} and provider.{id}.options.headers."
            ))
        })?;

        Ok(Endpoint {
            provider: id.clone(),
            url,
            is_local_server: self.builtin().is_some_and(|builtin| builtin.local),
            headers,
            key_source: key_source.clone(),
            secrets: self.secrets.clone(),
            chunk_timeout: settings.chunk_timeout.or(settings.timeout).unwrap_or(DEFAULT_CHUNK_TIMEOUT),
            progress_timeout: settings
                .timeout
                .unwrap_or(DEFAULT_PROGRESS_TIMEOUT.max(settings.chunk_timeout.unwrap_or_default())),
        })
    }
}
