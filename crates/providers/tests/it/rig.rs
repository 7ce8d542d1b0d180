//! A model that points at a test server, and short ways to write streams and histories.

use std::sync::Arc;

use serde_json::{Value, json};
use sprag_config::{Environment, ProviderSettings, Secret, Settings, Tuning};
use sprag_core::{Block, CallId, CallResult, Channel, Item, ModelId, Prompt, Proposal, Reply, ToolSpec};
use sprag_providers::{Catalog, Client, Delta, Model, ProviderError, Request};

use crate::server::{Answer, Received, Server};

pub(crate) const KEY: &str = "sk-test-0123456789";
pub(crate) const CHAT: &str = "local/m";
pub(crate) const MESSAGES: &str = "anthropic/m";

pub(crate) struct Rig {
    pub server: Arc<Server>,
    pub client: Client,
    pub model: Model,
}

impl Rig {
    pub(crate) async fn new(model: &str) -> Self {
        Self::with(model, |_| {}).await
    }

    pub(crate) async fn with(model: &str, adjust: impl FnOnce(&mut ProviderSettings)) -> Self {
        Self::tuned(model, &Tuning::default(), adjust).await
    }

    pub(crate) async fn tuned(model: &str, tuning: &Tuning, adjust: impl FnOnce(&mut ProviderSettings)) -> Self {
        let (id, server): (ModelId, _) = (model.parse().unwrap(), Server::start().await);
        let base_url = Some(format!("{}/v1", server.url));
        let mut provider = ProviderSettings { base_url, api_key: Some(Secret::new(KEY)), ..Default::default() };
        adjust(&mut provider);
        let settings = Settings { providers: [(id.provider.clone(), provider)].into(), ..Default::default() };
        let model = Catalog::new(&settings, &Environment::default()).resolve_tuned(&id, tuning).unwrap();
        Self { server, client: Client::default(), model }
    }

    pub(crate) async fn ask(&self, prompt: &Prompt<'_>) -> Result<Reply, ProviderError> {
        ask(&self.client, &self.model, prompt).await
    }

    /// What the client makes of an answer.
    pub(crate) async fn read(&self, answer: Answer) -> Result<Reply, ProviderError> {
        self.server.answer(answer);
        self.ask(&prompt([user("hi")])).await
    }

    /// What the server gets for a prompt.
    pub(crate) async fn sent(&self, prompt: &Prompt<'_>) -> Received {
        self.server.answer(Answer::json(400, &json!({})));
        self.ask(prompt).await.unwrap_err();
        self.server.received().pop().unwrap()
    }
}

/// Also checks that what was streamed is what was kept.
pub(crate) async fn ask(client: &Client, model: &Model, prompt: &Prompt<'_>) -> Result<Reply, ProviderError> {
    let (mut reasoning, mut text) = (String::new(), String::new());
    let mut on_delta = |delta: Delta<'_>| match delta {
        Delta::Text(Channel::Reasoning, more) => reasoning.push_str(more),
        Delta::Text(Channel::Text, more) => text.push_str(more),
        Delta::Call { .. } | Delta::Usage { .. } => {}
    };
    let reply = client.stream(&Request::encode(model, prompt), &mut on_delta).await?;
    assert_eq!((reasoning, text), (reply.written(Channel::Reasoning), reply.written(Channel::Text)));
    Ok(reply)
}

pub(crate) fn events(frames: impl IntoIterator<Item = Value>) -> String {
    frames.into_iter().map(|frame| format!("data: {frame}\n\n")).collect()
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta }] })
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

/// A whole Chat Completions stream.
pub(crate) fn chat(deltas: impl IntoIterator<Item = Value>) -> Answer {
    Answer::stream(events(deltas.into_iter().map(delta).chain([finish("stop")])) + "data: [DONE]\n\n")
}

pub(crate) fn hello() -> Answer {
    chat([json!({ "content": "hello" })])
}

pub(crate) fn calls(reply: &Reply) -> Vec<[&str; 3]> {
    reply.proposals().map(|call| [&*call.wire_id, &*call.tool, &*call.arguments]).collect()
}

pub(crate) fn prompt<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Prompt<'a> {
    let read = ToolSpec { name: "read".into(), description: "Reads.".into(), parameters: json!({ "type": "object" }) };
    let items = items.into_iter().collect();
    Prompt { system: "Be brief.", tools: vec![read].leak(), items, cache_key: "ses_1", ..Prompt::default() }
}

pub(crate) fn user(text: &str) -> Item<'_> {
    Item::User { text: text.into(), media: &[] }
}

pub(crate) fn text(text: &str) -> Block {
    Block::Text { text: text.into() }
}

pub(crate) fn call(wire_id: &str, tool: &str, arguments: &str) -> Block {
    Block::Call(Proposal { wire_id: wire_id.into(), tool: tool.into(), arguments: arguments.into(), replay: None })
}

/// A step of a history, which owns what an `Item::Reply` borrows.
pub(crate) struct Past {
    pub same_prefix: bool,
    origin: ModelId,
    blocks: Vec<Block>,
    calls: Vec<CallId>,
}

impl Past {
    pub(crate) fn new(step: usize, origin: &str, blocks: impl Into<Vec<Block>>) -> Self {
        let (blocks, step) = (blocks.into(), format!("msg_{step}").parse().unwrap());
        let calls = blocks.iter().filter(|block| matches!(block, Block::Call(_)));
        let calls = calls.enumerate().map(|(ordinal, _)| CallId::of(&step, ordinal)).collect();
        Self { same_prefix: true, origin: origin.parse().unwrap(), blocks, calls }
    }

    pub(crate) fn item(&self) -> Item<'_> {
        let results = self.calls.iter().map(|call| CallResult { call, text: "ok", is_error: false }).collect();
        Item::Reply { origin: &self.origin, same_prefix: self.same_prefix, blocks: &self.blocks, results }
    }

    /// The message that stands for this step in a request to the rig's model.
    pub(crate) async fn as_sent(&self, rig: &Rig) -> Value {
        let body = rig.sent(&prompt([user("hi"), self.item()])).await.body;
        body["messages"].as_array().unwrap().iter().find(|message| message["role"] == "assistant").unwrap().clone()
    }
}

/// The events of a file in `streams`, which `interop/vendors` checks against its vendor's types.
pub(crate) fn stream(name: &str) -> Vec<Value> {
    let path = format!("{}/tests/it/streams/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}
