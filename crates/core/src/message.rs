//! What a user sends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Contract, Limits, Media, MessageId, Mode, ModelId, Proposal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub text: String,
    pub mode: Mode,
    pub model: ModelId,
    pub delivery: Delivery,
    /// The lowest of those of the message, its agent, its session and the settings.
    pub limits: Limits,
    #[serde(flatten)]
    pub extras: Extras,
}

/// What the sender was promised, which decides who resumes the turn after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The sender was told "accepted" and left, so the next server resumes it.
    Acknowledged,
    /// The sender waits for the answer. It sees a crash and may retry elsewhere, so only it may resume.
    Awaited,
}

/// All that a plain message does without.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    pub agent: Option<String>,
    /// One of the model's named sets of options.
    pub variant: Option<String>,
    /// Added to the system prompt.
    pub system: Option<String>,
    /// Text for the model that the user did not type, such as the contents of a mentioned file.
    pub notes: Vec<String>,
    pub media: Vec<Media>,
    pub mentions: Vec<Mention>,
    pub format: Option<Format>,
    pub contract: Option<Contract>,
    pub temperature: Option<f64>,
    /// The tools are a host's, which runs them and reports back.
    pub hosted: bool,
    /// A call that the user makes, before the model is asked. It needs no permission.
    pub opening: Option<Proposal>,
    /// The model is not asked; it sees the message with the next one.
    pub no_reply: bool,
    /// It is no message for the model, but a request to compact the history.
    pub compacts: bool,
    /// Takes over from the running turn at its next step, instead of waiting for its end.
    pub steers: bool,
    /// The slash command that the text was expanded from.
    pub command: Option<Invocation>,
}

/// The answer must be JSON that fits a schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    pub schema: Value,
    /// How often a wrong answer is sent back for repair.
    pub repairs: u32,
}

impl Format {
    /// The tool through which the model gives such an answer.
    pub const TOOL: &str = "StructuredOutput";
    pub const DEFAULT_REPAIRS: u32 = 2;
}

/// A file or an agent that the text refers to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mention {
    pub name: String,
    /// `None` for an agent.
    pub file: Option<MentionedFile>,
    /// Where it stands in the text, as the sender counts.
    pub span: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MentionedFile {
    pub url: String,
    pub mime: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub text: String,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub name: String,
    pub arguments: String,
}
