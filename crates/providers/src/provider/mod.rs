//! One provider: what is built in, overlaid with its settings and variables.

mod endpoint;
mod models;

use std::sync::Arc;

use sprag_config::{CloudSettings, Environment, ProviderSettings, Secret, Settings};
use sprag_core::{Cause, Failure};
use sprag_credentials::chatgpt;

use crate::builtin::{BUILTINS, Builtin, COMPATIBLE_NPM};
use crate::cloud::{Cloud, CloudKind, Interest, Setup};
use crate::endpoint::url_credentials;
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
    builtin: Option<&'static Builtin>,
    cloud: Option<Arc<dyn Cloud>>,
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
    pub(crate) fn new(id: &str, settings: &Settings, env: &Arc<Environment>, enabled: bool) -> Self {
        let saved = settings.saved_keys.get(id).map(|key| (SAVED_KEY, key.expose()));
        let opencode = settings.opencode_keys.get(id).map(|key| ("the key in OpenCode's auth.json", key.expose()));
        let configured = settings.providers.get(id);
        let is_plan_off = settings.disabled_providers.iter().any(|id| id == "chatgpt");
        let mut settings = configured.cloned().unwrap_or_default();
        let builtin = builtin_for(id, &settings, saved.is_some());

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

        let in_url = base_url.as_deref().map(url_credentials).unwrap_or_default();
        let headers = settings.headers.iter().chain(settings.models.values().flat_map(|model| &model.headers));
        let credentials = headers.filter(|(name, _)| Secret::is_suggested_by(name)).map(|(_, it)| it.expose().trim());
        // `Bearer TOKEN` is also known by its token alone.
        let credentials = credentials.flat_map(|value| [value, value.split_once(' ').map_or("", |(_, token)| token)]);
        let secrets = keys.iter().map(|(_, key)| *key).chain(credentials).chain(in_url.iter().map(String::as_str));
        let CloudSettings { access_key_id, secret_access_key, session_token, .. } = &settings.cloud;
        let aws = [access_key_id, secret_access_key, session_token].into_iter().flatten().map(Secret::expose);
        let secrets: Vec<_> = secrets.chain(aws).filter(|secret| !secret.is_empty()).map(Secret::new).collect();

        // OpenCode has a ChatGPT log-in under this name. It must not stand in for a key that is merely missing, since
        // work that was meant for a company's account would go to a personal one.
        let is_set_up = settings.names_key || !settings.env.is_empty() || !secrets.is_empty() || base_url.is_some();
        let is_plan = || id == "openai" && !is_set_up && !is_plan_off && chatgpt::is_logged_in(env);
        let kind = cloud_kind(builtin, settings.npm.as_deref()).or_else(|| is_plan().then_some(CloudKind::ChatGpt));
        let base_url = base_url.map(Secret::new);
        let setup = |kind| Setup {
            kind,
            id: id.into(),
            options: settings.cloud.clone(),
            base_url: base_url.clone(),
            env: env.clone(),
        };

        Self {
            id: id.into(),
            enabled,
            configured: configured.is_some(),
            builtin,
            cloud: kind.map(|kind| setup(kind).into_cloud()),
            base_url,
            key: keys.first().map(|(_, key)| Secret::new(*key)),
            key_source,
            secrets,
            listing: Listing::of(id, env),
            settings,
        }
    }

    /// The built-in provider whose dialect this one speaks, or `None` for plain Chat Completions and for a cloud.
    fn dialect(&self) -> Result<Option<&'static Builtin>, Failure> {
        match self.settings.npm.as_deref() {
            _ if self.cloud.is_some() => Ok(None),
            None => Ok(self.builtin),
            Some(COMPATIBLE_NPM) => Ok(self.builtin.filter(|builtin| builtin.quirks.api == Api::Chat)),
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
        let name = self.settings.name.as_deref().or(self.builtin.filter(|it| it.id == self.id).map(|it| it.name));
        let npm = self.settings.npm.as_deref().or(self.builtin.and_then(|it| it.npm)).unwrap_or(COMPATIBLE_NPM).into();
        ProviderInfo { id: self.id.clone(), npm, name: name.unwrap_or(&self.id).into(), models: self.models() }
    }

    /// Where the key comes from, if there is one. For a cloud that is in use, it may be where its tokens come from.
    pub(crate) fn key_source(&self, is_chosen: bool) -> Option<String> {
        let in_use = self.cloud.as_ref().filter(|_| is_chosen || self.is_mentioned());
        self.key.as_ref().map(|_| self.key_source.clone()).or_else(|| Some(in_use?.source()?.to_string()))
    }

    /// Its key may have been meant for another program.
    pub(crate) fn has_only_last_key(&self) -> bool {
        self.builtin.is_some_and(|builtin| builtin.last_key_variable == Some(&self.key_source))
    }

    /// Whether the user has given it a setting, a key, an address or a log-in.
    pub(crate) fn is_mentioned(&self) -> bool {
        self.configured || self.key.is_some() || self.base_url.is_some() || self.interest() > Interest::None
    }

    pub(crate) fn is_preferred(&self) -> bool {
        self.interest() == Interest::Preferred
    }

    fn interest(&self) -> Interest {
        self.cloud.as_ref().map_or(Interest::None, |cloud| cloud.interest())
    }

    /// A cloud can always be tried, so it must also have been mentioned.
    pub(crate) fn may_be_default(&self) -> bool {
        let is_wanted = || self.is_preferred() || (self.cloud.is_none() || self.is_mentioned()) && self.is_usable();
        self.enabled && (self.configured || is_wanted())
    }

    pub(crate) fn is_usable(&self) -> bool {
        let model = self.cloud.as_ref().and_then(|_| self.named_models().next());
        self.enabled && self.endpoint(model.unwrap_or_default()).is_ok()
    }
}

/// A provider of the user's own may have a cloud's name, and is then none of that cloud's business.
fn builtin_for(id: &str, settings: &ProviderSettings, has_saved_key: bool) -> Option<&'static Builtin> {
    let npm = settings.npm.as_deref().map(|npm| CloudKind::of_npm(npm).map(CloudKind::company));
    let has_key = settings.api_key.is_some() || !settings.env.is_empty() || has_saved_key;
    let named = BUILTINS.iter().find(|builtin| builtin.id == id).filter(|builtin| match builtin.cloud {
        Some(CloudKind::ChatGpt) if has_key => false,
        Some(kind) => npm.is_none_or(|company| company == Some(kind.company())),
        None => npm.flatten().is_none(),
    });
    // Under another name a cloud takes its usual key, unless that would go to an address from the settings.
    let company = npm.flatten().filter(|_| settings.base_url.is_none() && settings.cloud.endpoint.is_none());
    named.or_else(|| BUILTINS.iter().find(|builtin| company.is_some() && builtin.cloud == company))
}

fn cloud_kind(builtin: Option<&Builtin>, npm: Option<&str>) -> Option<CloudKind> {
    let by_npm = npm.filter(|npm| builtin.is_none_or(|builtin| builtin.npm != Some(npm))).and_then(CloudKind::of_npm);
    by_npm.or(builtin.and_then(|builtin| builtin.cloud))
}
