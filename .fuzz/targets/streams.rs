//! The four stream decoders behind the SSE framing. The first byte chooses the API, and the second the size of chunks.
//!
//! What is streamed is what is kept, chunks make no difference, and every reply can be sent back to its provider.

#![no_main]

#[path = "../../crates/providers/src"]
#[expect(dead_code, reason = "nothing is sent")]
mod providers {
    pub(crate) mod builtin;
    pub(crate) mod catalog;
    pub(crate) mod chat;
    pub(crate) mod cloud;
    pub(crate) mod effort;
    pub(crate) mod endpoint;
    pub(crate) mod error;
    pub(crate) mod error_class;
    pub(crate) mod gemini;
    pub(crate) mod history;
    pub(crate) mod known_models;
    pub(crate) mod listing;
    pub(crate) mod local_server;
    pub(crate) mod messages;
    pub(crate) mod model;
    pub(crate) mod options;
    pub(crate) mod pacer;
    pub(crate) mod price;
    pub(crate) mod provider;
    pub(crate) mod quirks;
    pub(crate) mod refusal;
    pub(crate) mod rejection;
    pub(crate) mod repairs;
    pub(crate) mod reply;
    pub(crate) mod request;
    pub(crate) mod request_error;
    pub(crate) mod responses;
    pub(crate) mod search;
    pub(crate) mod stated_cost;
    pub(crate) mod stream;
    pub(crate) mod think_tags;
}

use std::sync::LazyLock;

use bytes::Bytes;
use catalog::Catalog;
use model::{Backend, HttpModel, Model};
use providers::*;
use quirks::Api;
use reply::{Delta, ReplyBuilder};
use request::{Encoded, Request};
use sprag_config::{Environment, ProviderSettings, Secret, Settings};
use sprag_core::{CallId, CallResult, Channel, Item, Prompt, Reply};
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

const KEY: &str = "sk-secret";

/// Its clock is paused, so that no time is spent in waits.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().start_paused(true).build().unwrap());
static MODELS: LazyLock<[Model; 4]> = LazyLock::new(|| ["openrouter", "openai", "anthropic", "google"].map(model_of));

fn model_of(provider: &str) -> Model {
    let keyed = ProviderSettings { api_key: Some(Secret::new(KEY)), ..ProviderSettings::default() };
    let settings = Settings { providers: [(provider.into(), keyed)].into(), ..Settings::default() };
    let catalog = Catalog::new(&settings, &Environment::default());
    catalog.resolve(&format!("{provider}/m").parse().unwrap()).unwrap()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [api, chunk_bytes, body @ ..] = input else { return };
    let model = &MODELS[usize::from(*api) % MODELS.len()];
    let Backend::Http(http) = &model.backend else { unreachable!("no model here is scripted") };
    let reply = decode(http, body, usize::MAX);
    assert_eq!(reply, decode(http, body, usize::from(*chunk_bytes) + 1), "chunks made a difference");
    if let Some(reply) = reply {
        send_back(model, &reply);
    }
});

fn decode(http: &HttpModel, body: &[u8], chunk_bytes: usize) -> Option<Reply> {
    let chunks: Vec<std::io::Result<_>> = body.chunks(chunk_bytes).map(Bytes::copy_from_slice).map(Ok).collect();
    let response = http::Response::new(reqwest::Body::wrap_stream(futures_util::stream::iter(chunks))).into();
    let mut streamed = [String::new(), String::new()];
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Text(channel, text) = delta {
            streamed[channel as usize] += text;
        }
    };
    let (endpoint, sent, reply) = (&http.endpoint, Instant::now(), &mut ReplyBuilder::new(&mut on_delta));
    let read = RUNTIME.block_on(async {
        // Lets the last response's drain end.
        tokio::task::yield_now().await;
        match http.quirks.api {
            Api::Chat => stream::read::<chat::ChatDecoder>(response, endpoint, sent, reply).await,
            Api::Responses => stream::read::<responses::ResponsesDecoder>(response, endpoint, sent, reply).await,
            Api::Messages => stream::read::<messages::MessagesDecoder>(response, endpoint, sent, reply).await,
            Api::Gemini => stream::read::<gemini::GeminiDecoder>(response, endpoint, sent, reply).await,
        }
    });
    let reply = read.map_err(|error| {
        let message = error.explain(http, b"{}", &[], reply).failure.message;
        assert!(!message.contains(KEY) && !message.contains(char::is_control), "{message:?} is unfit to show");
    });
    let reply = reply.ok()?;
    let kept = [Channel::Reasoning, Channel::Text].map(|channel| reply.written(channel));
    // Only the end of a reply shows what a tag without its partner meant.
    let has_tag = body.iter().any(|byte| matches!(byte, b'<' | b'\\' | 0xe2)) || body.windows(2).any(|it| it == b"[T");
    assert!(streamed == kept || has_tag, "{streamed:?} became {kept:?}");
    Some(reply)
}

/// A reply that the log or the next request cannot hold would end its session for good.
fn send_back(model: &Model, reply: &Reply) {
    let event = sprag_core::Event::StepFinished { step: "s".parse().unwrap(), reply: reply.clone(), cost_usd: None };
    serde_json::from_str::<sprag_core::Event>(&serde_json::to_string(&event).unwrap()).unwrap();

    let calls: Vec<_> = (0..reply.proposals().count()).map(|n| CallId::of(&"s".parse().unwrap(), n)).collect();
    let results = calls.iter().map(|call| CallResult { call, text: "ok", is_error: false }).collect();
    let items = vec![
        Item::User { text: "go".into(), media: &[] },
        Item::Reply { origin: &model.id, same_prefix: true, blocks: &reply.blocks, results },
    ];
    let request = Request::encode(model, &Prompt { items, ..Prompt::default() });
    let Encoded::Http { body, .. } = request.0 else { unreachable!("no model here is scripted") };
    serde_json::from_slice::<serde::de::IgnoredAny>(&body).unwrap();
}
