//! Which program serves a model, where that program sets the context window.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use sprag_config::is_loopback;
use tokio::sync::OnceCell;
use url::Url;

const OLLAMA_PORT: u16 = 11434;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
}

/// A server that is worth asking for its window.
#[derive(Clone, Debug)]
pub(crate) struct LocalServer {
    /// Its base URL, before `/v1`.
    pub root: Url,
    /// `None` until the server has been asked.
    pub kind: Option<Kind>,
}

/// What each server has turned out to be, so that one that states no window is asked only once.
#[derive(Default)]
pub(crate) struct ServerKinds(Mutex<HashMap<Url, Arc<OnceCell<Option<Kind>>>>>);

impl LocalServer {
    pub(crate) fn at(provider: &str, base_url: &str, has_known_window: bool) -> Option<Self> {
        let mut root = Url::parse(base_url).ok()?;
        let path = root.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        root.set_path(&path);
        let kind = match provider {
            "ollama" => Some(Kind::Ollama),
            "llama.cpp" => Some(Kind::LlamaCpp),
            "vllm" => Some(Kind::Vllm),
            _ if root.port() == Some(OLLAMA_PORT) => Some(Kind::Ollama),
            _ if !has_known_window && (root.scheme() == "http" || is_loopback(&root)) => None,
            _ => return None,
        };
        Some(Self { root, kind })
    }
}

impl ServerKinds {
    pub(crate) fn of(&self, root: &Url) -> Arc<OnceCell<Option<Kind>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(root.clone()).or_default().clone()
    }
}
