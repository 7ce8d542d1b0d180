//! Reads what `opencode export` writes: one session, whose subagents have exports of their own.

mod messages;
pub(super) mod v2;

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sprag_core::{
    Author, Block, CallStatus, Cause, Channel, Compaction, Delivery, Ending, Exit, Failure, FileChanges, Intent,
    Limits, Media, Mention, MentionedFile, Message, MessageId, MessageKind, MessageOptions, Millis, Mode, ModelId,
    Outcome, Proposal, Reply, SessionId, Stop, ToolDetail, ToolKind, UndoState, Usage,
};
use sprag_engine::{PastCall, PastStep, PastTurn, kind_of};

use self::messages::{for_each_message, read_session};
use super::error::{MAX_TURNS, ReadError};
use super::session::PastSession;
use super::values::{MAX_KEPT_VALUES, values_of};

#[derive(Deserialize)]
struct Session {
    id: SessionId,
    #[serde(rename = "parentID")]
    parent: Option<SessionId>,
    title: Option<String>,
    time: Time,
    revert: Option<Revert>,
}

#[derive(Deserialize)]
struct Revert {
    #[serde(rename = "messageID")]
    message: MessageId,
}

#[derive(Deserialize)]
struct Time {
    created: Millis,
    #[serde(alias = "updated")]
    completed: Option<Millis>,
}

#[derive(Deserialize)]
struct MessageWithParts {
    info: Info,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Info {
    User(User),
    Assistant(Box<Assistant>),
}

#[derive(Deserialize)]
struct User {
    id: MessageId,
    time: Time,
    agent: Option<String>,
    #[serde(default)]
    model: Model,
}

#[derive(Deserialize)]
struct Assistant {
    id: MessageId,
    time: Time,
    #[serde(flatten)]
    model: Model,
    cost: Option<f64>,
    #[serde(default)]
    tokens: Value,
    finish: Option<String>,
    error: Option<Value>,
    #[serde(default)]
    summary: bool,
    #[serde(default, deserialize_with = "even_null")]
    structured: Option<Value>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(rename = "modelID")]
    name: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text {
        text: String,
        #[serde(default)]
        synthetic: bool,
        /// Shown to the user, and never to the model.
        #[serde(default)]
        ignored: bool,
    },
    Reasoning {
        text: String,
    },
    File(File),
    Agent {
        name: String,
    },
    Subtask {
        prompt: String,
    },
    Compaction {
        /// The first message that the model still sees after the summary.
        tail_start_id: Option<MessageId>,
    },
    Tool(Box<Tool>),
    /// Marks of steps, snapshots and retries.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct File {
    mime: String,
    filename: Option<String>,
    url: String,
}

#[derive(Deserialize)]
struct Tool {
    tool: String,
    #[serde(rename = "callID")]
    wire_id: String,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    status: String,
    input: Value,
    output: String,
    error: String,
    /// Each tool's own.
    metadata: Value,
    attachments: Vec<File>,
    time: Value,
}

pub(super) fn read(json: &[u8]) -> Result<PastSession, ReadError> {
    let session = read_session(json)?;
    let mut history = History::of(&session);
    for_each_message(json, |MessageWithParts { info, parts }| {
        match info {
            Info::User(user) => history.add_user(user, parts),
            Info::Assistant(assistant) => {
                history.add_assistant(*assistant, parts).ok_or(ReadError::ReplyWithoutMessage)?
            }
        }
        history.check_size()
    })?;
    history.into_session(session)
}

#[derive(Default)]
struct History {
    turns: Vec<PastTurn>,
    undone_from: Option<MessageId>,
    /// How many messages and replies the model sees.
    items: usize,
    /// That count before each message.
    items_before: HashMap<MessageId, usize>,
    /// Where the latest compaction's kept items begin.
    tail: Option<usize>,
    /// In structured answers.
    kept_values: usize,
}

impl History {
    fn of(session: &Session) -> Self {
        Self { undone_from: session.revert.as_ref().map(|revert| revert.message.clone()), ..Self::default() }
    }

    fn check_size(&self) -> Result<(), ReadError> {
        if self.kept_values > MAX_KEPT_VALUES {
            return Err(ReadError::TooManyValues);
        }
        if self.turns.len() > MAX_TURNS { Err(ReadError::TooManyTurns) } else { Ok(()) }
    }

    fn into_session(self, Session { id, parent, title, time, .. }: Session) -> Result<PastSession, ReadError> {
        self.check_size()?;
        let (created_at, updated_at) = (time.created, time.completed.unwrap_or(time.created));
        Ok(PastSession { id, parent, title, created_at, updated_at, turns: self.turns, artifacts: HashMap::new() })
    }

    fn add_user(&mut self, User { id, time, agent, model }: User, parts: Vec<Part>) {
        let mode = if agent.as_deref() == Some("plan") { Mode::Plan } else { Mode::Build };
        let (mut kind, mut typed, mut options) =
            (MessageKind::Prompt, Vec::new(), MessageOptions { agent, ..MessageOptions::default() });
        for part in parts {
            match part {
                Part::Text { ignored: true, .. } => {}
                Part::Text { text, synthetic: true, .. } => options.notes.push(text),
                Part::Text { text, .. } | Part::Subtask { prompt: text } => typed.push(text),
                Part::File(file) => match file.media() {
                    Some(media) => options.media.push(media),
                    None => options.mentions.push(file.mention()),
                },
                Part::Agent { name } => options.mentions.push(Mention { name, file: None, span: None }),
                Part::Compaction { tail_start_id } => {
                    self.tail = tail_start_id.and_then(|id| self.items_before.get(&id)).copied();
                    kind = MessageKind::Compaction;
                    typed.push("/compact".into());
                }
                _ => {}
            }
        }
        self.count(&id, kind != MessageKind::Compaction);
        let is_undone = self.undone_from.as_ref().is_some_and(|first| self.items_before.contains_key(first));
        let (text, delivery, limits) = (typed.join("\n\n"), Delivery::Awaited, Limits::default());
        self.turns.push(PastTurn {
            message: Message {
                id,
                kind,
                text,
                mode,
                model: model.id(),
                delivery,
                limits,
                options,
                user_call: None,
                command: None,
                rules: None,
                route: None,
            },
            undo_state: if is_undone { UndoState::Undone } else { UndoState::InEffect },
            accepted_at: time.created,
            started_at: Some(time.created),
            steps: Vec::new(),
            charges: Vec::new(),
            structured: None,
            ending: Ending::Answered,
            finished_at: time.created,
        });
    }

    /// `None` if there is no turn for it.
    fn add_assistant(&mut self, assistant: Assistant, parts: Vec<Part>) -> Option<()> {
        let (ending, mut step) = (assistant.ending(), assistant.step(parts));
        if assistant.summary {
            let (summary, kept) = (step.reply.written(Channel::Text), self.tail.map_or(0, |tail| self.items - tail));
            step.author = Author::Summary;
            step.compaction =
                (ending == Ending::Answered && !summary.is_empty()).then(|| Compaction::new(&summary, kept));
        }
        // A request that failed leaves a message with nothing but its error.
        let has_replied = !step.reply.blocks.is_empty() || step.reply.usage.total() > 0;
        self.count(&assistant.id, has_replied && !assistant.summary);
        self.kept_values += values_of(&assistant.structured);
        let turn = self.turns.last_mut()?;
        (turn.ending, turn.finished_at, turn.structured) = (ending, step.replied_at, assistant.structured);
        turn.steps.extend(has_replied.then_some(step));
        Some(())
    }

    fn count(&mut self, id: &MessageId, is_seen_by_model: bool) {
        self.items_before.insert(id.clone(), self.items);
        self.items += usize::from(is_seen_by_model);
    }
}

impl Assistant {
    fn step(&self, parts: Vec<Part>) -> PastStep {
        let (mut blocks, mut calls, at) = (Vec::new(), Vec::new(), self.time.completed.unwrap_or(self.time.created));
        for part in parts {
            match part {
                Part::Text { text, ignored: false, .. } if !text.is_empty() => blocks.push(Block::Text { text }),
                Part::Reasoning { text } if !text.is_empty() => blocks.push(Block::Reasoning { text, replay: None }),
                Part::Tool(part) => {
                    let Tool { tool, wire_id, state } = *part;
                    let arguments = state.input.to_string();
                    calls.push(state.call(&tool, at));
                    blocks.push(Block::Call(Proposal { wire_id, tool, arguments, replay: None }));
                }
                _ => {}
            }
        }
        let stop = match self.finish.as_deref() {
            Some("length") => Stop::Length,
            Some("content-filter") => Stop::Refusal,
            None if self.ending() == Ending::Cancelled => Stop::Cancelled,
            _ => Stop::Done,
        };
        let tokens = |path| self.tokens.pointer(path).and_then(Value::as_u64).unwrap_or(0);
        let usage = Usage {
            input: tokens("/input"),
            output: tokens("/output"),
            reasoning: tokens("/reasoning"),
            cache_read: tokens("/cache/read"),
            cache_write: tokens("/cache/write"),
        };
        let step = PastStep::new(self.model.id(), Reply { blocks, stop, usage, ..Reply::default() }, calls, at);
        PastStep { started_at: self.time.created, cost_usd: self.cost, ..step }
    }

    /// How the turn ended, if this is its last reply.
    fn ending(&self) -> Ending {
        match &self.error {
            Some(error) => ending_of(error),
            None if self.time.completed.is_some() => Ending::Answered,
            None => Ending::Cancelled,
        }
    }
}

fn ending_of(error: &Value) -> Ending {
    let name = error["name"].as_str().unwrap_or("UnknownError");
    let cause = match name {
        "MessageAbortedError" => return Ending::Cancelled,
        "ProviderAuthError" => Cause::Auth,
        "ContextOverflowError" => Cause::ContextOverflow,
        "MessageOutputLengthError" => Cause::OutputLimit,
        "ContentFilterError" => Cause::Refusal,
        "StructuredOutputError" => Cause::Schema,
        _ => Cause::Provider,
    };
    let failure = Failure::new(cause, error["data"]["message"].as_str().unwrap_or(name));
    Ending::Failed(Failure { status: field(&error["data"], "statusCode"), ..failure })
}

impl State {
    fn call(self, tool: &str, replied_at: Millis) -> PastCall {
        let Self { status, input, output, error, metadata, attachments, time } = self;
        let outcome = match &*status {
            "completed" => Outcome::new(CallStatus::Completed, output),
            "error" if metadata["interrupted"] == true => Outcome::new(CallStatus::Cancelled, error),
            "error" => Outcome::new(CallStatus::Failed, error),
            "pending" => Outcome::not_run(),
            _ => Outcome::unknown(),
        };
        let untracked = !matches!(kind_of(tool), Some(ToolKind::Read | ToolKind::Internal));
        let found = field(&metadata, "count").or(field(&metadata, "matches"));
        let detail = (field(&metadata, "todos").map(ToolDetail::Todos))
            .or(field(&metadata, "answers").map(ToolDetail::Answers))
            .or(field(&metadata, "exit").map(|code| Exit { code, check: None }.into()))
            .or(found.map(|found| ToolDetail::Search { found }));
        let outcome = Outcome {
            media: attachments.iter().filter_map(File::media).collect(),
            files: FileChanges { untracked, diff: field(&metadata, "diff"), ..FileChanges::default() },
            detail: detail.unwrap_or_default(),
            ..outcome
        };
        let argument = |name| field(&input, name).unwrap_or_default();
        let intent = field(&metadata, "sessionId").filter(|_| tool == "task").map_or(Intent::External, |session| {
            let (agent, title, prompt) = (argument("subagent_type"), argument("description"), argument("prompt"));
            Intent::Task { session, agent, title, prompt }
        });
        let start = field(&time, "start").map(|at| (at, intent));
        PastCall { start, outcome, finished_at: field(&time, "end").unwrap_or(replied_at) }
    }
}

impl File {
    /// `None` for text and folders, whose content is in a synthetic part beside them.
    fn media(&self) -> Option<Media> {
        let (_, base64) = self.url.strip_prefix("data:")?.split_once(";base64,")?;
        (!self.mime.starts_with("text/")).then(|| Media {
            mime: self.mime.clone(),
            name: self.name().into(),
            base64: base64.into(),
        })
    }

    fn mention(self) -> Mention {
        let name = self.name().to_owned();
        let url = if self.url.starts_with("data:") { format!("file:///{name}") } else { self.url };
        Mention { name, file: Some(MentionedFile { url, mime: self.mime }), span: None }
    }

    fn name(&self) -> &str {
        self.filename.as_deref().unwrap_or("attachment")
    }
}

impl Model {
    /// Older versions name no model in a user's message.
    fn id(&self) -> ModelId {
        let unknown = |_| ModelId { provider: "unknown".into(), name: "unknown".into() };
        format!("{}/{}", self.provider, self.name).parse().unwrap_or_else(unknown)
    }
}

/// `None` also if it has another shape, as a plugin's tool may give it.
fn field<T: DeserializeOwned>(object: &Value, name: &str) -> Option<T> {
    T::deserialize(object.get(name)?).ok()
}
