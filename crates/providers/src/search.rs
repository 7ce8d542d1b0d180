//! Searches the web with a provider's own tool, and reads which pages it found.
//!
//! The tool goes in a request of its own, and never in a session's. So the rules and the hooks see each query before it
//! is sent, and the history holds only text, which any other model can read.

use std::sync::Arc;

use serde_json::{Value, json};
use sprag_core::{Block, Reply};

use crate::model::{Backend, HttpModel, Model};
use crate::price::Pricing;
use crate::quirks::Api;

const MAX_SOURCES: usize = 20;
const MAX_TITLE_CHARS: usize = 200;
const MAX_URL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug)]
enum Vendor {
    Anthropic,
    OpenAi,
    /// Before Gemini 3, a request is billed once however many queries it makes.
    Google {
        bills_each_query: bool,
    },
    OpenRouter,
}

/// Marks a model whose requests search.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Search {
    vendor: Vendor,
    pricing: Option<Pricing>,
}

impl Model {
    /// The same model with its provider's search tool, if that has one. Its prompts must have no tools of their own.
    ///
    /// A reply ends with the pages that were found, and its stated cost includes the provider's fee for searching.
    pub fn with_web_search(&self) -> Option<Self> {
        let Backend::Http(http) = &self.backend else { return None };
        let vendor = match (&*self.id.provider, http.quirks.api) {
            ("anthropic", Api::Messages) => Vendor::Anthropic,
            ("openai", Api::Responses) if !http.quirks.is_on_plan => Vendor::OpenAi,
            ("google" | "google-vertex", Api::Gemini) => {
                Vendor::Google { bills_each_query: !http.wire_name.contains("gemini-2") }
            }
            ("openrouter", Api::Chat) => Vendor::OpenRouter,
            _ => return None,
        };
        let pricing = self.price.map(|usual| Pricing { usual, long: self.long_price });
        let mut http = HttpModel { search: Some(Search { vendor, pricing }), ..HttpModel::clone(http) };
        http.options.insert("tools".into(), json!([vendor.tool()]));
        Some(Self { backend: Backend::Http(Arc::new(http)), ..self.clone() })
    }
}

impl Vendor {
    fn tool(self) -> Value {
        match self {
            Self::Anthropic => json!({ "type": "web_search_20250305", "name": "web_search", "max_uses": 5 }),
            // With live access it also opens any address that a query names, whatever the rules for `webfetch` say.
            Self::OpenAi => json!({ "type": "web_search", "external_web_access": false }),
            Self::Google { .. } => json!({ "googleSearch": {} }),
            Self::OpenRouter => json!({ "type": "openrouter:web_search" }),
        }
    }

    /// In US dollars. `None` for a provider that states the whole cost itself.
    fn fee(self, queries: usize) -> Option<f64> {
        let (billed, each) = match self {
            Self::Anthropic | Self::OpenAi => (queries, 0.01),
            Self::Google { bills_each_query: true } => (queries, 0.014),
            Self::Google { bills_each_query: false } => (queries.min(1), 0.035),
            Self::OpenRouter => return None,
        };
        Some(billed as f64 * each)
    }
}

/// What one reply has reported of its searching so far.
pub(crate) struct Findings {
    search: Search,
    queries: usize,
    /// Address and title.
    sources: Vec<(String, String)>,
}

impl Findings {
    pub(crate) fn new(search: Search) -> Self {
        Self { search, queries: 0, sources: Vec::new() }
    }

    /// Reads the data of one event. Its decoder judges whether that is well formed.
    pub(crate) fn read(&mut self, data: &str) {
        let event: Value = serde_json::from_str(data).unwrap_or_default();
        match self.search.vendor {
            Vendor::Anthropic => {
                let total = event["usage"]["server_tool_use"]["web_search_requests"].as_u64();
                self.queries = total.map_or(self.queries, |total| total as usize);
                list(&event["content_block"]["content"]).for_each(|page| self.add(&page["url"], &page["title"]));
            }
            Vendor::OpenAi if event["type"] == "response.output_item.done" => {
                self.queries += usize::from(event["item"]["action"]["type"] == "search");
                let citations = list(&event["item"]["content"]).flat_map(|part| list(&part["annotations"]));
                citations.for_each(|page| self.add(&page["url"], &page["title"]));
            }
            Vendor::OpenAi => {}
            Vendor::Google { .. } => {
                let grounding = &event["candidates"][0]["groundingMetadata"];
                let queries = list(&grounding["webSearchQueries"]).filter(|query| *query != "");
                self.queries = self.queries.max(queries.count());
                list(&grounding["groundingChunks"]).for_each(|it| self.add(&it["web"]["uri"], &it["web"]["title"]));
            }
            Vendor::OpenRouter => {
                let citations = list(&event["choices"][0]["delta"]["annotations"]).map(|it| &it["url_citation"]);
                citations.for_each(|page| self.add(&page["url"], &page["title"]));
            }
        }
    }

    fn add(&mut self, url: &Value, title: &Value) {
        let Some(url) = url.as_str().filter(|url| url.len() <= MAX_URL_BYTES) else { return };
        if self.sources.len() < MAX_SOURCES && self.sources.iter().all(|(known, _)| known != url) {
            self.sources.push((url.into(), title.as_str().unwrap_or("").chars().take(MAX_TITLE_CHARS).collect()));
        }
    }

    pub(crate) fn add_to(self, reply: &mut Reply) {
        let lines: String = self.sources.iter().map(|(url, title)| format!("\n- {url} {title}")).collect();
        // A gateway may drop the tool without a word, and the model then answers anyway.
        let heading =
            if lines.is_empty() { "No page was found, so this may come from memory alone." } else { "Sources:" };
        reply.blocks.push(Block::Text { text: format!("\n\n{heading}{lines}") });
        let Search { vendor, pricing } = self.search;
        let listed = pricing.zip(vendor.fee(self.queries)).map(|(pricing, fee)| pricing.cost_usd(&reply.usage) + fee);
        reply.stated_cost_usd = reply.stated_cost_usd.or(listed);
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
