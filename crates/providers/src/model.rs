//! A model that is ready to be asked, and what is known of it.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use sprag_core::{ContentId, ModelId, Usage};

use crate::endpoint::Endpoint;
use crate::local_server::LocalServer;
use crate::price::{Price, Pricing};
use crate::quirks::Quirks;
use crate::search::Search;

#[derive(Clone, Debug, PartialEq)]
pub struct ModelInfo {
    pub id: ModelId,
    pub name: String,
    pub context_tokens: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasons: bool,
    pub takes_images: Option<bool>,
    pub price: Option<Price>,
    pub variants: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub id: ModelId,
    /// The size of the context window, if it is known.
    pub context_tokens: Option<u64>,
    /// The longest prompt, if that has a limit of its own.
    pub input_tokens: Option<u64>,
    /// The longest reply, if it is known.
    pub output_tokens: Option<u64>,
    /// If it is known not to, a line of text is sent in place of each attachment.
    pub takes_images: Option<bool>,
    /// `None` if it is unknown. A long prompt may cost more, which [`Self::cost_usd`] allows for.
    pub price: Option<Price>,
    /// Its provider is a router, or is not known well enough to rule out that replies state their cost.
    pub may_state_cost: bool,
    pub(crate) long_price: Option<(u64, Price)>,
    pub(crate) backend: Backend,
}

impl Model {
    /// The same for the models whose requests go to one host, all with a key, all with one source of tokens, or all
    /// with neither. It tells nothing of the key.
    pub fn route_id(&self) -> ContentId {
        let Backend::Http(http) = &self.backend else { return ContentId::of(b"script") };
        let mut route = format!("{} {}", http.endpoint.origin(), http.endpoint.secrets.is_empty());
        route.extend(http.endpoint.source.as_ref().map(ToString::to_string));
        ContentId::of(route.as_bytes())
    }

    /// The same for the models whose requests go to one address, with one key and one name, and so fail together.
    pub fn quota_id(&self) -> ContentId {
        let mut route = self.id.name.clone().into_bytes();
        if let Backend::Http(http) = &self.backend {
            route.extend(http.endpoint.url.as_str().as_bytes());
            route.extend(http.endpoint.headers.values().flat_map(|value| value.as_bytes()));
            route.extend(http.endpoint.source.iter().flat_map(|source| source.to_string().into_bytes()));
        }
        ContentId::of(&route)
    }

    /// False for a model that is asked with a cloud's or a log-in's tokens.
    pub fn takes_key(&self) -> bool {
        matches!(&self.backend, Backend::Http(http) if http.endpoint.source.is_none())
    }

    /// What one request cost, if the price is known. A sum of several could pass for one long prompt.
    pub fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        Some(Pricing { usual: self.price?, long: self.long_price }.cost_usd(usage))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Backend {
    Http(Arc<HttpModel>),
    Script(PathBuf),
}

/// A model behind an HTTP API.
#[derive(Clone, Debug)]
pub(crate) struct HttpModel {
    pub wire_name: String,
    pub endpoint: Endpoint,
    pub quirks: Quirks,
    pub local_server: Option<LocalServer>,
    /// Further fields of every request.
    pub options: Map<String, Value>,
    pub search: Option<Search>,
}
