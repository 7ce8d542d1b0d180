//! Where a model's requests go, with which credentials, and how long they may take.

use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use sprag_config::Secret;
use sprag_credentials::Source;
use url::Url;

use crate::quirks::{Api, Quirks};

/// The longest wait for any byte.
pub(crate) const DEFAULT_CHUNK_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// The longest wait for more of a reply. Under load, DeepSeek sends only keep-alives for up to ten minutes.
pub(crate) const DEFAULT_PROGRESS_TIMEOUT: Duration = Duration::from_secs(11 * 60);

#[derive(Clone)]
pub(crate) struct Endpoint {
    /// The provider's id.
    pub provider: String,
    pub url: Url,
    /// It runs its models itself, as Ollama does, and is no gateway to a fleet.
    pub is_local_server: bool,
    pub headers: HeaderMap,
    /// If the headers hold no key, this gives each attempt its credential.
    pub source: Option<Source>,
    /// Where the key came from or could come from, to tell the user.
    pub key_source: String,
    pub advice: Advice,
    /// What a server might echo and a message must not.
    pub secrets: Vec<Secret>,
    pub chunk_timeout: Duration,
    pub progress_timeout: Duration,
}

/// The user's next step, where a provider knows a better one than the usual.
#[derive(Clone, Default)]
pub(crate) struct Advice {
    pub not_found: Option<String>,
    pub quota: Option<String>,
}

/// How a key is sent.
#[derive(Clone, Copy)]
pub(crate) enum KeyHeader {
    Bearer,
    Named(&'static str),
}

impl KeyHeader {
    /// Whether a cloud takes a credential in the header of this name.
    pub(crate) fn is_one(name: &str) -> bool {
        ["authorization", "api-key", "x-api-key", "x-goog-api-key"].iter().any(|known| name.eq_ignore_ascii_case(known))
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin())
    }
}

impl Endpoint {
    /// The part of the URL that cannot hold a credential.
    pub(crate) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

/// The URL of an API's one route, or `None` if `base` is not an HTTP URL.
pub(crate) fn route(base: &str, api: Api, model: &str) -> Option<Url> {
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = match (api, url.path().trim_end_matches('/')) {
        (Api::Chat, base) => format!("{base}/chat/completions"),
        (Api::Messages, "") => "/v1/messages".into(),
        (Api::Messages, base) => format!("{base}/messages"),
        (Api::Responses, base) => format!("{base}/responses"),
        (Api::Gemini, base) => {
            let base = if base.is_empty() { "/v1beta" } else { base };
            format!("{base}/models/{}:streamGenerateContent", model.trim_start_matches("models/"))
        }
    };
    if api == Api::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    url.set_path(&path);
    Some(url)
}

/// The headers of every request; `extra` ones win. The error is the name of one that HTTP cannot carry.
pub(crate) fn headers<'a>(
    quirks: &Quirks,
    key: Option<(KeyHeader, &str)>,
    extra: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<HeaderMap, &'a str> {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("sprag/", env!("CARGO_PKG_VERSION"))));
    if quirks.api == Api::Messages && !quirks.names_model_in_url {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let mut set = |name: &'a str, value: &str| {
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| name)?;
        value.set_sensitive(Secret::is_suggested_by(name));
        headers.insert(HeaderName::try_from(name).map_err(|_| name)?, value);
        Ok::<_, &str>(())
    };
    match key {
        Some((KeyHeader::Named(name), key)) => set(name, key)?,
        Some((KeyHeader::Bearer, key)) => set("authorization", &format!("Bearer {key}"))?,
        None => {}
    }
    for (name, value) in extra {
        set(name, value)?;
    }
    Ok(headers)
}

pub(crate) fn url_credentials(url: &str) -> Vec<String> {
    let Ok(url) = Url::parse(url) else { return Vec::new() };
    let in_query =
        url.query_pairs().filter(|(name, _)| Secret::is_suggested_by(name)).map(|(_, value)| value.into_owned());
    in_query.chain(url.password().map(String::from)).collect()
}
