//! What a user sends.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ContentId, Contract, Limits, Media, MessageId, Mode, ModelId, Proposal, RuleSet, Waiter};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredMessage", into = "StoredMessage")]
pub struct Message {
    pub id: MessageId,
    pub kind: MessageKind,
    pub text: String,
    pub mode: Mode,
    pub model: ModelId,
    pub delivery: Delivery,
    /// The lowest of those of the message, its agent, its session and the settings.
    pub limits: Limits,
    pub options: MessageOptions,
    /// A call that the user makes, which runs before the model is asked. It needs no permission.
    pub user_call: Option<Proposal>,
    /// The slash command that the text was expanded from.
    pub command: Option<Invocation>,
    /// The rules that it was accepted under, unless they are those of the message before. See [`Turn::rules`](crate::Turn).
    pub rules: Option<Arc<RuleSet>>,
    /// Tells whether a process would send its requests where the one that accepted it would, and with a key.
    pub route: Option<ContentId>,
}

/// What the sender wants done with a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MessageKind {
    /// The model answers it once the turns ahead of it have ended.
    #[default]
    Prompt,
    /// A prompt that takes over from the running turn at its next step, instead of waiting for its end.
    Steering,
    /// A prompt whose tools are a host's, which runs the calls and reports back.
    Hosted,
    /// The model is not asked. It sees the message together with the next one.
    NoReply,
    /// A request to compact the history. The model never sees the message.
    Compaction,
}

impl MessageKind {
    pub fn asks_model(self) -> bool {
        matches!(self, Self::Prompt | Self::Steering | Self::Hosted)
    }
}

/// What the sender was promised, which decides who resumes the turn after a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The sender was told "accepted" and left, so the next server resumes it.
    Acknowledged,
    /// The sender waits for the answer. It sees a crash and may retry elsewhere, so only it may resume.
    #[default]
    Awaited,
}

/// The optional parts of a message: what comes with its text, and how it is to be answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MessageOptions {
    pub agent: Option<String>,
    /// One of the model's named sets of options.
    pub variant: Option<String>,
    /// Added to the system prompt.
    pub system: Option<String>,
    /// Text for the model that the user did not type, such as the contents of a mentioned file.
    pub notes: Vec<String>,
    pub media: Vec<Media>,
    pub mentions: Vec<Mention>,
    /// The attached files, as the model is shown them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<crate::Seen>,
    pub format: Option<Format>,
    pub contract: Option<Contract>,
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub waiter: Waiter,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub jobs: crate::JobPolicy,
    /// It takes over from the running turn as soon as that turn's started calls have ended. The others are not run.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub preempts: bool,
    /// Set if Sprag wrote it, to start a turn in an idle session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub woken_by: Option<crate::WakeCause>,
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

/// A message as the log spells it, with a flag for each kind.
#[derive(Serialize, Deserialize)]
struct StoredMessage {
    id: MessageId,
    text: String,
    mode: Mode,
    model: ModelId,
    delivery: Delivery,
    limits: Limits,
    #[serde(flatten)]
    options: MessageOptions,
    #[serde(default)]
    hosted: bool,
    opening: Option<Proposal>,
    #[serde(default)]
    no_reply: bool,
    #[serde(default)]
    compacts: bool,
    #[serde(default)]
    steers: bool,
    command: Option<Invocation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rules: Option<Arc<RuleSet>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    route: Option<ContentId>,
}

impl From<Message> for StoredMessage {
    fn from(
        Message { id, kind, text, mode, model, delivery, limits, options, user_call, command, rules, route }: Message,
    ) -> Self {
        Self {
            id,
            text,
            mode,
            model,
            delivery,
            limits,
            options,
            hosted: kind == MessageKind::Hosted,
            opening: user_call,
            no_reply: kind == MessageKind::NoReply,
            compacts: kind == MessageKind::Compaction,
            steers: kind == MessageKind::Steering,
            command,
            rules,
            route,
        }
    }
}

impl From<StoredMessage> for Message {
    fn from(stored: StoredMessage) -> Self {
        let kind = match stored {
            StoredMessage { compacts: true, .. } => MessageKind::Compaction,
            StoredMessage { no_reply: true, .. } => MessageKind::NoReply,
            StoredMessage { hosted: true, .. } => MessageKind::Hosted,
            StoredMessage { steers: true, .. } => MessageKind::Steering,
            _ => MessageKind::Prompt,
        };
        let StoredMessage { id, text, mode, model, delivery, limits, options, opening, command, rules, route, .. } =
            stored;
        Self { id, kind, text, mode, model, delivery, limits, options, user_call: opening, command, rules, route }
    }
}
