//! What a model answers, in no vendor's shape.

use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// `provider/model`. The model's name may hold further slashes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ModelId {
    pub provider: String,
    pub name: String,
}

impl ModelId {
    /// The author of a reply that every model is to take for another's.
    pub fn nobody() -> &'static Self {
        static NOBODY: ModelId = ModelId { provider: String::new(), name: String::new() };
        &NOBODY
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a model; write PROVIDER/MODEL, such as anthropic/claude-sonnet-5-6")]
pub struct InvalidModelId(String);

impl FromStr for ModelId {
    type Err = InvalidModelId;

    fn from_str(text: &str) -> Result<Self, InvalidModelId> {
        match text.trim().split_once('/') {
            Some((provider, name)) if !provider.is_empty() && !name.is_empty() => {
                Ok(Self { provider: provider.into(), name: name.into() })
            }
            _ => Err(InvalidModelId(text.into())),
        }
    }
}

impl TryFrom<String> for ModelId {
    type Error = InvalidModelId;

    fn try_from(text: String) -> Result<Self, InvalidModelId> {
        text.parse()
    }
}

impl From<ModelId> for String {
    fn from(id: ModelId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

/// One complete model response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// In the order in which the model produced them.
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub usage: Usage,
    /// What the provider says that it charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_cost_usd: Option<f64>,
    /// The exact version that the provider says answered.
    pub model_version: Option<String>,
    /// The provider's id for the request, to quote to its support.
    pub request_id: Option<String>,
}

impl Reply {
    /// All that the model wrote on one channel: the same bytes that were streamed on it.
    pub fn written(&self, channel: Channel) -> String {
        let pieces = self.blocks.iter().filter_map(|block| match (block, channel) {
            (Block::Text { text }, Channel::Text) | (Block::Reasoning { text, .. }, Channel::Reasoning) => {
                Some(&**text)
            }
            _ => None,
        });
        pieces.collect()
    }

    pub fn proposals(&self) -> impl Iterator<Item = &Proposal> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(proposal) => Some(proposal),
            _ => None,
        })
    }
}

/// In every block, `replay` is provider data, such as a signature, that goes back only to the model that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Value>,
    },
    Call(Proposal),
}

/// A tool call as the model wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// The provider's id: possibly empty, and not unique.
    pub wire_id: String,
    pub tool: String,
    /// Meant to be a JSON object, but possibly cut short or malformed.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Reasoning,
    Text,
}

impl Channel {
    pub const ALL: [Self; 2] = [Self::Reasoning, Self::Text];
}

/// Why the model stopped. The calls, not this, decide whether the turn goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Done,
    /// The output limit was reached.
    Length,
    /// The model or a content filter declined.
    Refusal,
    /// The provider paused a long reply, and wants to be asked again.
    Paused,
    /// The turn was cancelled, and this is the text that had come by then.
    Cancelled,
}

/// Token counts that do not overlap, whatever the provider's own convention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Prompt tokens that were neither read from nor written to a cache.
    pub input: u64,
    /// Output tokens other than reasoning.
    pub output: u64,
    pub reasoning: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn total(&self) -> u64 {
        [self.input, self.output, self.reasoning, self.cache_read, self.cache_write]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}
