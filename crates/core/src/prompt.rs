//! What a model is sent, in no vendor's shape. It borrows from the session, so a long history is not copied.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, CallId, ModelId, Repair};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object.
    pub parameters: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Starts with a user item. Several user items may follow each other.
    pub items: Vec<Item<'a>>,
    /// The model must call some tool.
    pub force_tool: bool,
    /// The same for all requests that share a prefix.
    pub cache_key: &'a str,
    /// What the encoder is to change. The repairs of the history have been made in `items`.
    pub repairs: Vec<Repair>,
    /// An empty reply may be all that the model has to say, and is not a fault of the provider.
    pub allows_empty_reply: bool,
}

impl<'a> Prompt<'a> {
    /// One message from the user, with no history and no tools.
    pub fn single(system: &'a str, text: &'a str) -> Self {
        Self { system, items: vec![Item::User { text: text.into(), media: &[] }], ..Self::default() }
    }

    pub fn has_reply_of(&self, model: &ModelId) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Reply { origin, .. } if *origin == model))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item<'a> {
    User {
        text: Cow<'a, str>,
        media: &'a [Media],
    },
    /// A reply together with the results of its calls, so that neither can be sent without the other.
    Reply {
        origin: &'a ModelId,
        /// False once the system prompt or the tools have changed since, which voids signed reasoning.
        same_prefix: bool,
        blocks: &'a [Block],
        /// One for each `Block::Call`, in order.
        results: Vec<CallResult<'a>>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallResult<'a> {
    pub call: &'a CallId,
    pub text: &'a str,
    pub is_error: bool,
}

/// An image or a PDF.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    pub mime: String,
    pub name: String,
    pub base64: String,
}

impl Media {
    pub fn is_image(&self) -> bool {
        self.mime.starts_with("image/")
    }
}
