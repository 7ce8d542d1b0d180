//! An OpenAI-compatible server that the user names: its address, and the models that it lists.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use sprag_config::{Secret, http_client, is_loopback};
use sprag_engine::{Environment, Settings};

use super::dialogue::ask;
use crate::terminal::{self, YELLOW};

const LIST_WAIT: Duration = Duration::from_secs(10);
const MAX_LIST_BYTES: usize = 16 << 20;

/// A base URL.
#[derive(Clone)]
pub(super) struct Address(Url);

pub(super) enum ListError {
    Unreachable(String),
    /// The key is missing or wrong.
    Refused,
    /// It may serve models all the same.
    NoList(String),
}

impl FromStr for Address {
    type Err = &'static str;

    /// Takes what people copy: a bare host and port, or the whole URL of a route.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_scheme = text.contains("://");
        let url = Url::parse(&if has_scheme { text.into() } else { format!("http://{text}") });
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or("Write the address like http://127.0.0.1:8080/v1.")?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("Give the address without a user, a password or a query. A key is asked for later.");
        }
        if !has_scheme && url.port().is_none() && url.domain().is_some() && !is_loopback(&url) {
            url.set_scheme("https").map_err(|()| "Start the address with https://.")?;
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/models");
        let path = if path.is_empty() { "/v1" } else { path }.to_owned();
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Address {
    pub(super) async fn ask(default: &str) -> anyhow::Result<Self> {
        // An invalid default may hold a password, so it is not shown.
        let default = if default.parse::<Self>().is_ok() { default } else { "" };
        loop {
            match ask("Address", default).await?.parse() {
                Ok(address) => return Ok(address),
                Err(problem) => terminal::note(YELLOW, problem),
            }
        }
    }

    pub(super) fn is_unencrypted(&self) -> bool {
        self.0.scheme() == "http" && !is_loopback(&self.0)
    }

    /// The provider that has this address, or else an unused id, so that no other server's key is sent here.
    pub(super) fn provider_id(&self, settings: &Settings) -> String {
        let same = settings.providers.iter().find(|(_, it)| it.base_url.as_deref() == Some(self.0.as_str()));
        if let Some((id, _)) = same {
            return id.clone();
        }
        // No built-in provider is called `local` or has a host's name.
        let stem = self.0.domain().filter(|host| host.contains('.')).unwrap_or("local");
        let is_taken = |id: &String| {
            settings.providers.contains_key(id)
                || settings.saved_keys.contains_key(id)
                || settings.opencode_keys.contains_key(id)
        };
        let (mut id, mut number) = (stem.to_owned(), 1);
        while is_taken(&id) {
            number += 1;
            id = format!("{stem}-{number}");
        }
        id
    }

    pub(super) async fn models(&self, env: &Environment, key: Option<&Secret>) -> Result<Vec<String>, ListError> {
        let unreachable = |error: reqwest::Error| {
            ListError::Unreachable(anyhow::Error::from(error.without_url()).root_cause().to_string())
        };
        let client = http_client(env, &self.0).map_err(ListError::Unreachable)?;
        let mut request = client.timeout(LIST_WAIT).build().map_err(unreachable)?.get(format!("{self}/models"));
        if let Some(key) = key {
            request = request.bearer_auth(key.expose());
        }
        let mut response = request.send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(ListError::Refused),
            status if !status.is_success() => return Err(ListError::NoList(format!("it answered {status}"))),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_LIST_BYTES {
                return Err(ListError::NoList(format!("its answer is over {} MiB", MAX_LIST_BYTES >> 20)));
            }
        }
        let entries = sprag_core::parse_json(&body).or_else(|_| sprag_core::parse_json(&body).map(|it: List| it.data));
        let entries: Option<Vec<ListedModel>> =
            entries.map_err(|_| ListError::NoList("its answer is not a list of models in JSON".into()))?;
        let names: Vec<_> = entries.into_iter().flatten().filter_map(|it| it.id).filter(|id| is_name(id)).collect();
        if names.is_empty() {
            return Err(ListError::NoList("download or load one on the server".into()));
        }
        Ok(names)
    }
}

/// Some servers send the entries alone.
#[derive(Deserialize)]
struct List {
    data: Option<Vec<ListedModel>>,
}

#[derive(Deserialize)]
struct ListedModel {
    id: Option<String>,
}

/// A name goes into the settings, where `{file:PATH}` would be filled in and sent to this server.
fn is_name(id: &str) -> bool {
    !id.trim().is_empty() && !id.contains(|c: char| c == '{' || c.is_control())
}
