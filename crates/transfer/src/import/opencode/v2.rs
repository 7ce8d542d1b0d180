//! Reads what OpenCode 2's `session export` writes, by turning its messages into those of the first line.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_core::{Ending, MessageId, MessageKind, Millis, Mode};

use super::messages::{for_each_message, read_session};
use super::{Assistant, File, History, Model, Part, State, Time, Tool, User, field};
use crate::import::error::ReadError;
use crate::import::session::PastSession;

#[derive(Deserialize)]
struct Message {
    id: MessageId,
    time: Time,
    #[serde(default)]
    metadata: Value,
    #[serde(flatten)]
    body: Body,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Body {
    User(Prompt),
    /// Text for the model that the user did not type.
    #[serde(alias = "skill")]
    Synthetic {
        text: String,
    },
    Shell {
        command: String,
        #[serde(default)]
        output: Value,
    },
    Assistant {
        agent: Option<String>,
        content: Vec<Content>,
        #[serde(flatten)]
        request: Request,
    },
    Compaction {
        status: String,
        #[serde(default)]
        summary: String,
        #[serde(flatten)]
        request: Request,
    },
    Idle {
        outcome: String,
        error: Option<Value>,
    },
    /// Changes of the agent, the model, the folder and the system prompt.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Prompt {
    text: String,
    files: Option<Vec<Attachment>>,
    agents: Option<Vec<Named>>,
    skills: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Attachment {
    /// In base64.
    data: String,
    mime: String,
    name: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    text: Option<String>,
}

/// What is known of one request to a model.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Value,
    cost: Option<f64>,
    tokens: Value,
    finish: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Content {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Tool {
        id: String,
        name: String,
        state: Value,
        #[serde(default)]
        time: Value,
    },
    #[serde(other)]
    Other,
}

pub(in crate::import) fn read(json: &[u8]) -> Result<PastSession, ReadError> {
    let info = read_session(json)?;
    let mut reader = Reader { history: History::of(&info), notes: Vec::new(), notes_began: None, is_open: false };
    for_each_message(json, |message| {
        reader.add(message).ok_or(ReadError::ReplyWithoutMessage)?;
        reader.history.check_size()
    })?;
    if reader.is_open {
        reader.end_turn(Ending::Cancelled);
    }
    if let Some((id, at)) = reader.notes_began.take() {
        reader.begin_turn(id, at, Vec::new());
    }
    reader.history.into_session(info)
}

struct Reader {
    history: History,
    /// Synthetic text that no turn has taken yet, and the id and time of the first.
    notes: Vec<Part>,
    notes_began: Option<(MessageId, Millis)>,
    /// The latest turn still waits for an answer.
    is_open: bool,
}

impl Reader {
    /// `None` if there is no turn for a reply.
    fn add(&mut self, Message { id, time, metadata, body }: Message) -> Option<()> {
        // A compaction or a revert may name any message.
        self.history.count(&id, false);
        match body {
            Body::User(prompt) => {
                self.begin_turn(id, time.created, prompt.parts());
                self.is_open = true;
            }
            Body::Synthetic { text } => self.note(id, time.created, text),
            // Otherwise a synthetic message tells the model of it.
            Body::Shell { command, output } if metadata["background"] != true => {
                let output = output["output"].as_str().unwrap_or_default();
                self.note(id, time.created, format!("The user ran `{command}`:\n{output}"));
            }
            Body::Assistant { agent, content, request } => {
                if self.notes.is_empty() && self.history.turns.last()?.message.kind == MessageKind::Compaction {
                    self.note(id.clone(), time.created, "Go on with the task.".into());
                }
                if let Some((first, at)) = self.notes_began.take() {
                    self.begin_turn(first, at, Vec::new());
                }
                self.add_reply(request.into_assistant(id, time), agent, content)?;
            }
            Body::Compaction { status, summary, request } if status == "completed" => {
                let (at, tail_start_id) = (time.created, field(&metadata, "keepID"));
                let user = User { id: id.clone(), time, agent: None, model: request.model() };
                self.history.add_user(user, vec![Part::Compaction { tail_start_id }]);
                let reply = request.into_assistant(id, Time { created: at, completed: Some(at) });
                let summary = Part::Text { text: summary, synthetic: false, ignored: false };
                self.history.add_assistant(Assistant { summary: true, ..reply }, vec![summary])?;
                self.is_open = false;
            }
            Body::Idle { outcome, error } => {
                match (&*outcome, error) {
                    ("failed", Some(error)) if self.is_open => {
                        self.end_turn(super::ending_of(&first_line_error(&error)))
                    }
                    ("interrupted", _) if self.is_open => self.end_turn(Ending::Cancelled),
                    _ => {}
                }
                self.is_open = false;
            }
            Body::Shell { .. } | Body::Compaction { .. } | Body::Other => {}
        }
        Some(())
    }

    fn note(&mut self, id: MessageId, at: Millis, text: String) {
        self.notes_began.get_or_insert((id, at));
        self.notes.push(note(text));
    }

    fn begin_turn(&mut self, id: MessageId, at: Millis, mut parts: Vec<Part>) {
        self.notes_began = None;
        parts.splice(..0, self.notes.drain(..));
        let user = User { id, time: Time { created: at, completed: None }, agent: None, model: Model::default() };
        self.history.add_user(user, parts);
    }

    fn add_reply(&mut self, reply: Assistant, agent: Option<String>, content: Vec<Content>) -> Option<()> {
        // Only replies name the model and the agent.
        let message = &mut self.history.turns.last_mut()?.message;
        message.mode = if agent.as_deref() == Some("plan") { Mode::Plan } else { Mode::Build };
        (message.model, message.options.agent) = (reply.model.id(), agent);
        self.is_open = reply.error.is_none() && reply.finish.as_deref().is_none_or(|finish| finish == "tool-calls");
        self.history.add_assistant(reply, content.into_iter().map(Content::into_part).collect())
    }

    fn end_turn(&mut self, ending: Ending) {
        if let Some(turn) = self.history.turns.last_mut() {
            turn.ending = ending;
        }
    }
}

fn note(text: String) -> Part {
    Part::Text { text, synthetic: true, ignored: false }
}

impl Prompt {
    fn parts(self) -> Vec<Part> {
        let mut parts = vec![Part::Text { text: self.text, synthetic: false, ignored: false }];
        for Attachment { data, mime, name } in self.files.into_iter().flatten() {
            let is_text = !mime.starts_with("image/") && mime != "application/pdf";
            let text = BASE64_STANDARD.decode(&data).ok().filter(|_| is_text).and_then(|it| String::from_utf8(it).ok());
            let mime = if text.is_some() { "text/plain".into() } else { mime };
            let file = File { url: format!("data:{mime};base64,{data}"), mime, filename: name };
            parts.extend(text.map(|text| note(format!("Attached file: {}\n\n{text}", file.name()))));
            parts.push(Part::File(file));
        }
        parts.extend(self.agents.into_iter().flatten().map(|agent| Part::Agent { name: agent.name }));
        parts.extend(self.skills.into_iter().flatten().filter_map(|skill| skill.text).map(note));
        parts
    }
}

impl Request {
    fn model(&self) -> Model {
        let part = |name| field(&self.model, name).unwrap_or_default();
        Model { provider: part("providerID"), name: part("id") }
    }

    fn into_assistant(self, id: MessageId, time: Time) -> Assistant {
        let (model, Self { cost, tokens, finish, error, .. }) = (self.model(), self);
        let error = error.as_ref().map(first_line_error);
        Assistant { id, time, model, cost, tokens, finish, error, summary: false, structured: None }
    }
}

fn first_line_error(error: &Value) -> Value {
    let name = match error["type"].as_str() {
        Some("aborted") => "MessageAbortedError",
        Some("provider.auth") => "ProviderAuthError",
        Some("provider.content-filter") => "ContentFilterError",
        _ => "APIError",
    };
    json!({"name": name, "data": {"message": error["message"], "statusCode": error["status"]}})
}

impl Content {
    fn into_part(self) -> Part {
        match self {
            Self::Text { text } => Part::Text { text, synthetic: false, ignored: false },
            Self::Reasoning { text } => Part::Reasoning { text },
            Self::Tool { id, name, state, time } => {
                let (tool, input) = own_call(name, &state["input"]);
                Part::Tool(Box::new(Tool { tool, wire_id: id, state: state_of(&state, input, &time) }))
            }
            Self::Other => Part::Other,
        }
    }
}

/// A model imitates its earlier calls, so they get the names that Sprag's tools and their arguments have.
fn own_call(tool: String, input: &Value) -> (String, Value) {
    let (own, renamed) = match &*tool {
        "shell" => ("bash", None),
        "patch" => ("apply_patch", None),
        "subagent" => ("task", Some(("agent", "subagent_type"))),
        "skill" => ("skill", Some(("id", "name"))),
        "read" | "edit" | "write" => (&*tool, Some(("path", "filePath"))),
        other => (other, None),
    };
    let names: HashMap<_, _> = renamed.into_iter().collect();
    let rename =
        |(name, value): (&String, &Value)| (names.get(&**name).copied().unwrap_or(name).to_owned(), value.clone());
    // A call that was cut off has a piece of text instead.
    (own.into(), Value::Object(input.as_object().into_iter().flatten().map(rename).collect()))
}

fn state_of(state: &Value, input: Value, time: &Value) -> State {
    let listed = |list: &Value, key| -> Vec<String> {
        list.as_array().into_iter().flatten().filter_map(|item| field(item, key)).collect()
    };
    let file = |item: &Value| {
        Some(File { mime: field(item, "mime")?, filename: field(item, "name"), url: field(item, "uri")? })
    };
    let mut metadata = state["metadata"].as_object().cloned().unwrap_or_default();
    let patches = listed(&state["metadata"]["files"], "patch");
    metadata.extend((!patches.is_empty()).then(|| ("diff".into(), patches.concat().into())));
    metadata.insert("sessionId".into(), state["metadata"]["sessionID"].clone());
    metadata.insert("interrupted".into(), (state["error"]["type"] == "aborted").into());
    State {
        status: field::<String>(state, "status").unwrap_or_default().replace("streaming", "pending"),
        input,
        output: listed(&state["content"], "text").join("\n"),
        error: field(&state["error"], "message").unwrap_or_default(),
        metadata: metadata.into(),
        attachments: state["content"].as_array().into_iter().flatten().filter_map(file).collect(),
        time: json!({"start": time["ran"], "end": time["completed"]}),
    }
}
