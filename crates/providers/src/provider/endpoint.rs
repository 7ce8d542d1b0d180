//! Works out where a provider's model is asked, and with which credentials.

use sprag_config::{ModelSettings, Secret};
use sprag_core::Failure;

use super::{Provider, setup_failure};
use crate::builtin::{BEARER_VARIABLE, Builtin, ENTRA_TOKEN_VARIABLE};
use crate::cloud::{Auth, Route};
use crate::endpoint::{self, Advice, DEFAULT_CHUNK_TIMEOUT, DEFAULT_PROGRESS_TIMEOUT, Endpoint, KeyHeader};
use crate::quirks::Api;

impl Provider {
    pub(super) fn base_url(&self, dialect: Option<&Builtin>) -> Option<&str> {
        self.base_url.as_ref().map(Secret::expose).or(self.builtin.or(dialect).map(|usual| usual.base_url))
    }

    pub(super) fn endpoint(&self, name: &str) -> Result<Endpoint, Failure> {
        let Self { id, settings, key_source, .. } = self;
        let (dialect, unset) = (self.dialect()?, ModelSettings::default());
        let (model, quirks) = (settings.models.get(name).unwrap_or(&unset), self.quirks(dialect, name));
        let extra = || settings.headers.iter().chain(&model.headers).map(|(name, value)| (&**name, value.expose()));
        let Route { url, auth, advice } = match (&self.cloud, self.hosted(name)) {
            (Some(cloud), Some(hosted)) => {
                cloud.route(&hosted, self.key.is_some(), settings.models.contains_key(name)).map_err(setup_failure)?
            }
            _ => self.own_route(dialect, quirks.api, name)?,
        };

        let is_hosted =
            self.cloud.is_none() && self.base_url.is_none() && self.builtin.or(dialect).is_some_and(|it| !it.local);
        let has_credential = self.key.is_some() || extra().any(|(name, _)| Secret::is_suggested_by(name));
        if (is_hosted || !settings.env.is_empty() && self.cloud.is_none()) && !has_credential {
            return Err(setup_failure(format!(
                "The provider {id} needs a key. Set {key_source}, or run `sprag auth login {id}`."
            )));
        }
        let is_token = [BEARER_VARIABLE, ENTRA_TOKEN_VARIABLE].contains(&&**key_source);
        let (key, source) = match auth {
            Auth::Key(header) => {
                (self.key.as_ref().map(|key| (if is_token { KeyHeader::Bearer } else { header }, key.expose())), None)
            }
            // The user has written the credential out as a header.
            Auth::Source(_) if extra().any(|(name, _)| KeyHeader::is_one(name)) => (None, None),
            Auth::Source(source) => (None, Some(source)),
        };
        let headers = endpoint::headers(&quirks, key, extra()).map_err(|name| {
            setup_failure(format!(
                "The header {name:?} for the provider {id} holds a character that HTTP cannot carry. \
                 Check {key_source} and provider.{id}.options.headers."
            ))
        })?;

        Ok(Endpoint {
            provider: id.clone(),
            url,
            is_local_server: self.builtin.is_some_and(|builtin| builtin.local),
            headers,
            source,
            key_source: key_source.clone(),
            advice,
            secrets: self.secrets.clone(),
            chunk_timeout: settings.chunk_timeout.or(settings.timeout).unwrap_or(DEFAULT_CHUNK_TIMEOUT),
            progress_timeout: settings
                .timeout
                .unwrap_or(DEFAULT_PROGRESS_TIMEOUT.max(settings.chunk_timeout.unwrap_or_default())),
        })
    }

    /// For a provider that is no cloud.
    fn own_route(&self, dialect: Option<&Builtin>, api: Api, name: &str) -> Result<Route, Failure> {
        let url = self.base_url(dialect).and_then(|base| endpoint::route(base, api, &self.wire_name(name)));
        let url = url.ok_or_else(|| {
            let (id, variable) = (&self.id, self.builtin.and_then(|builtin| builtin.url_variable));
            let variable = variable.map(|variable| format!(" or {}", variable.name())).unwrap_or_default();
            setup_failure(format!(
                "The provider {id} has no valid address. \
                 Set provider.{id}.options.baseURL{variable} to a URL such as http://127.0.0.1:8080/v1."
            ))
        })?;
        let header = match api {
            Api::Messages => KeyHeader::Named("x-api-key"),
            Api::Gemini => KeyHeader::Named("x-goog-api-key"),
            Api::Chat | Api::Responses => KeyHeader::Bearer,
        };
        Ok(Route { url, auth: Auth::Key(header), advice: Advice::default() })
    }
}
