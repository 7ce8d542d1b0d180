//! Asks a local server for its context window, which is the server's setting and not a property of the model.
//!
//! This matters most with Ollama, which drops the oldest messages of a longer prompt and reports no error.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use sprag_config::is_loopback;
use tokio::time::timeout;
use url::Url;

use crate::client::Client;
use crate::local_server::{Kind, LocalServer};
use crate::model::{Backend, HttpModel, Model};

const ANSWER_WAIT: Duration = Duration::from_secs(3);
/// As long as Ollama itself allows.
const LOAD_WAIT: Duration = Duration::from_secs(5 * 60);
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// In less than this, the instructions and tools leave room for only a file or two.
const SMALL_WINDOW_TOKENS: u64 = 32_000;

/// The context window that a server gives a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ServedWindow {
    pub tokens: u64,
    kind: Kind,
}

impl ServedWindow {
    /// Whether the server shortens a longer prompt instead of refusing it.
    pub fn cuts_long_prompts(&self) -> bool {
        self.kind == Kind::Ollama
    }

    /// What to tell the user, if it is too small for coding and the settings do not show that they know.
    pub fn warning(&self, model: &Model) -> Option<String> {
        let Self { tokens, kind } = *self;
        let remedy = match kind {
            Kind::Ollama => "Restart Ollama with OLLAMA_CONTEXT_LENGTH=64000",
            Kind::LlamaCpp => "Restart llama.cpp with --ctx-size 64000",
            Kind::LmStudio => "Load the model in LM Studio with a context length of 64000",
            Kind::Vllm => "Restart vLLM with --max-model-len 64000",
        };
        (tokens < SMALL_WINDOW_TOKENS && model.context_tokens.is_none_or(|set| set > tokens)).then(|| {
            format!(
                "the server gives {} a context window of only {tokens} tokens, so the history is compacted often \
                 and a large file does not fit. {remedy}, or as much as the model and your memory allow.",
                model.id
            )
        })
    }
}

impl Model {
    /// Whether Ollama serves it from this machine.
    pub fn is_on_local_ollama(&self) -> bool {
        let is_ollama = |server: &LocalServer| server.kind == Some(Kind::Ollama) && is_loopback(&server.root);
        matches!(&self.backend, Backend::Http(http) if http.local_server.as_ref().is_some_and(is_ollama))
    }
}

impl Client {
    /// `None` if the model is hosted, or its server does not say.
    ///
    /// Ollama knows the window only of a loaded model. With `may_load` it is made to load it, as a request would.
    pub async fn served_window(&self, model: &Model, may_load: bool) -> Option<ServedWindow> {
        let Backend::Http(http) = &model.backend else { return None };
        let server = http.local_server.as_ref()?;
        let query = Query { client: self.pool(&http.endpoint).await.ok()?, http, root: &server.root };
        let kind = match server.kind {
            Some(kind) => kind,
            None => {
                let known = self.server_kinds.of(&server.root);
                (*timeout(ANSWER_WAIT, known.get_or_try_init(|| query.kind())).await.ok()?.ok()?)?
            }
        };
        let mut tokens = query.window(kind).await.ok()?;
        // Ollama passes requests for its cloud models on, and never loads them.
        if tokens.is_none() && kind == Kind::Ollama && may_load && !http.wire_name.ends_with("cloud") {
            let load = query.client.post(query.url("/api/generate")).json(&json!({ "model": http.wire_name }));
            query.send(load, LOAD_WAIT).await.ok()?;
            tokens = query.window(kind).await.ok()?;
        }
        Some(ServedWindow { tokens: tokens.filter(|tokens| *tokens > 0)?, kind })
    }
}

struct Query<'a> {
    client: &'a reqwest::Client,
    http: &'a HttpModel,
    root: &'a Url,
}

/// The server may say more later. Why it does not now is left for the model's own request to report.
struct Unavailable;

impl From<reqwest::Error> for Unavailable {
    fn from(_: reqwest::Error) -> Self {
        Self
    }
}

impl Query<'_> {
    async fn kind(&self) -> Result<Option<Kind>, Unavailable> {
        let first = &self.get("/v1/models").await?["data"][0];
        Ok(match first["owned_by"].as_str() {
            Some("llamacpp") => Some(Kind::LlamaCpp),
            Some("organization_owner") => Some(Kind::LmStudio),
            _ if first["max_model_len"].is_u64() => Some(Kind::Vllm),
            _ => self.get("/api/ps").await?["models"].is_array().then_some(Kind::Ollama),
        })
    }

    async fn window(&self, kind: Kind) -> Result<Option<u64>, Unavailable> {
        let name = &self.http.wire_name;
        let (path, list, key, field) = match kind {
            Kind::Ollama => ("/api/ps", "models", "name", "context_length"),
            Kind::LmStudio => ("/api/v0/models", "data", "id", "loaded_context_length"),
            Kind::Vllm => ("/v1/models", "data", "id", "max_model_len"),
            Kind::LlamaCpp => {
                let mut url = self.url("/props");
                url.query_pairs_mut().append_pair("model", name);
                let props = self.send(self.client.get(url), ANSWER_WAIT).await?;
                return Ok(props["default_generation_settings"]["n_ctx"].as_u64());
            }
        };
        let plain = |name: &str| name.trim_end_matches(":latest").to_ascii_lowercase();
        let is_named = |entry: &&Value| entry[key].as_str().is_some_and(|it| plain(it) == plain(name));
        let answer = self.get(path).await?;
        Ok(answer[list].as_array().into_iter().flatten().find(is_named).and_then(|entry| entry[field].as_u64()))
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path().trim_end_matches('/')));
        url
    }

    async fn get(&self, path: &str) -> Result<Value, Unavailable> {
        self.send(self.client.get(self.url(path)), ANSWER_WAIT).await
    }

    /// Null for an answer that is not JSON.
    async fn send(&self, request: RequestBuilder, wait: Duration) -> Result<Value, Unavailable> {
        let mut response = request.headers(self.http.endpoint.headers.clone()).timeout(wait).send().await?;
        if matches!(response.status().as_u16(), 502..=504) {
            return Err(Unavailable);
        }
        let mut body = Vec::new();
        while body.len() <= MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(sprag_core::parse_json(&body).unwrap_or_default())
    }
}
