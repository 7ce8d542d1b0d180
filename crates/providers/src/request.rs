//! A prompt, encoded once for all its attempts.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use sprag_core::{Block, Item, Prompt};

use crate::model::{Backend, HttpModel, Model};
use crate::quirks::Api;
use crate::repairs::{Repaired, without_fields};
use crate::{chat, gemini, messages, responses, think_tags};

#[derive(Clone)]
pub struct Request(pub(crate) Encoded);

#[derive(Clone)]
pub(crate) enum Encoded {
    Http { http: Arc<HttpModel>, body: Bytes, allows_empty_reply: bool, expects_unopened_tag: bool },
    Script { path: PathBuf, step: usize, bytes: usize },
}

impl Request {
    /// The same prompt gives the same bytes, and a longer one repeats them, apart from cache marks.
    ///
    /// `force_tool` is left out for a model that is known to refuse it, so a call is never assured.
    pub fn encode(model: &Model, prompt: &Prompt<'_>) -> Self {
        let http = match &model.backend {
            Backend::Http(http) => http,
            Backend::Script(path) => {
                let step = prompt.items.iter().filter(|item| matches!(item, Item::Reply { .. })).count();
                return Self(Encoded::Script { path: path.clone(), step, bytes: estimate_bytes(prompt) });
            }
        };
        let body = if prompt.repairs.is_empty() {
            body_of(model, http, prompt)
        } else {
            let repaired = Repaired::new(model, http, prompt);
            without_fields(body_of(&repaired.model, &repaired.http, &repaired.prompt(prompt)), &prompt.repairs)
        };
        Self(Encoded::Http {
            http: http.clone(),
            body,
            allows_empty_reply: prompt.allows_empty_reply,
            expects_unopened_tag: think_tags::expects_unopened(&model.id, prompt),
        })
    }

    /// The size of the body. The scripted model is sent none, so for it this is an estimate.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Encoded::Http { body, .. } => body.len(),
            Encoded::Script { bytes, .. } => *bytes,
        }
    }
}

fn body_of(model: &Model, http: &HttpModel, prompt: &Prompt<'_>) -> Bytes {
    let forces_tool = prompt.force_tool && http.quirks.takes_forced_tool && !prompt.tools.is_empty();
    match http.quirks.api {
        Api::Chat => to_bytes(&chat::Body::new(model, http, prompt, forces_tool), prompt),
        Api::Responses => to_bytes(&responses::Body::new(model, http, prompt, forces_tool), prompt),
        Api::Gemini => to_bytes(&gemini::Body::new(model, http, prompt, forces_tool), prompt),
        Api::Messages => to_bytes(&messages::Body::new(model, http, prompt, forces_tool), prompt),
    }
}

fn to_bytes(body: &impl Serialize, prompt: &Prompt<'_>) -> Bytes {
    // Rounded up, so that the allocator can hand out the last request's pages and need not map new ones.
    let mut bytes = Vec::with_capacity(estimate_bytes(prompt).next_power_of_two());
    serde_json::to_writer(&mut bytes, body).expect("a body has only string keys, and memory takes every write");
    bytes.into()
}

/// A little more than the body usually takes, so that a long history is not moved while it is written.
fn estimate_bytes(prompt: &Prompt<'_>) -> usize {
    let block = |block: &Block| match block {
        Block::Text { text } | Block::Reasoning { text, .. } => text.len() + 64,
        Block::Call(call) => call.arguments.len() + 256,
    };
    let item = |item: &Item<'_>| match item {
        Item::User { text, media } => text.len() + 64 + media.iter().map(|it| it.base64.len()).sum::<usize>(),
        Item::Reply { blocks, results, .. } => {
            blocks.iter().map(block).chain(results.iter().map(|it| it.text.len())).sum()
        }
    };
    let content = prompt.system.len() + prompt.items.iter().map(item).sum::<usize>();
    content + content / 8 + (prompt.tools.len() + 1) * 1024
}
