//! Prompts, slash commands and `!` commands.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use sprag_core::{
    Action, Delivery, Format, Invocation, Mention, MessageId, MessageKind, MessageOptions, Mode, ModelId, Rule,
    Session, Span, Waiter,
};
use sprag_engine::{Attachment, Error, NewMessage, SessionHandle};
use sprag_server::{ApiError, Body, Contract, JsonResult, Limits, Target};
use tokio::time::Instant;

use super::sessions::ChosenModel;
use crate::state::OpenCode;

/// No answer comes sooner, so that a subscription that was sent along with the prompt has arrived.
const MIN_RESPONSE_TIME: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
#[serde(untagged)]
enum ModelChoice {
    Named(ModelId),
    Object(ChosenModel),
}

/// What all kinds of message may say.
#[derive(Deserialize)]
pub(super) struct Common {
    #[serde(rename = "messageID")]
    id: Option<MessageId>,
    agent: Option<String>,
    model: Option<ModelChoice>,
    variant: Option<String>,
    /// Older clients, such as the Python SDK, name the agent and the model with these three.
    mode: Option<String>,
    #[serde(rename = "providerID")]
    provider: Option<String>,
    #[serde(rename = "modelID")]
    model_name: Option<String>,
    /// These two are Sprag's own.
    limits: Option<Limits>,
    contract: Option<Contract>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompt {
    parts: Vec<Part>,
    no_reply: Option<bool>,
    system: Option<String>,
    format: Option<OutputFormat>,
    tools: Option<Map<String, Value>>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum OutputFormat {
    Text,
    JsonSchema { schema: Value, retry_count: Option<u32> },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text { text: String, synthetic: Option<bool>, ignored: Option<bool> },
    File { url: String, mime: String, filename: Option<String>, source: Option<FileSource> },
    Agent { name: String, source: Option<Source> },
    Subtask { prompt: String, description: String, agent: String },
}

#[derive(Deserialize)]
struct FileSource {
    text: Option<Source>,
}

#[derive(Deserialize)]
struct Source {
    value: String,
    start: u64,
    end: u64,
}

impl From<Source> for Span {
    fn from(Source { value, start, end }: Source) -> Self {
        Self { text: value, start, end }
    }
}

impl Common {
    fn message(self, parts: Vec<Part>) -> NewMessage {
        let model = self.model.map(|model| match model {
            ModelChoice::Named(id) => id,
            ModelChoice::Object(chosen) => chosen.into(),
        });
        let model = model.or(self.provider.zip(self.model_name).map(|(provider, name)| ModelId { provider, name }));
        let limits = self.limits.map(Into::into).unwrap_or_default();
        let options = MessageOptions {
            agent: self.agent.or(self.mode),
            variant: self.variant,
            contract: self.contract.map(Into::into),
            waiter: Waiter::Program,
            ..MessageOptions::default()
        };
        // Here the agent alone says whether it is plan mode.
        let blank =
            NewMessage { id: self.id, mode: Some(Mode::Build), model, options, limits, ..NewMessage::awaited("") };
        parts.into_iter().fold(blank, add_part)
    }
}

fn add_part(mut new: NewMessage, part: Part) -> NewMessage {
    match part {
        Part::Text { ignored: Some(true), .. } => {}
        Part::Text { text, synthetic: Some(true), .. } => new.options.notes.push(text),
        Part::Text { text, .. } => new.text.extend([if new.text.is_empty() { "" } else { "\n\n" }, &text]),
        Part::File { url, mime, filename, source } => {
            new.attachments.push(Attachment {
                url,
                mime,
                name: filename,
                span: source.and_then(|it| it.text).map(Into::into),
            });
        }
        Part::Agent { name, source } => mention_agent(&mut new.options, name, source.map(Into::into)),
        Part::Subtask { prompt, description, agent } => return new.delegating(&agent, &description, &prompt),
    }
    new
}

pub fn mention_agent(options: &mut MessageOptions, name: String, span: Option<Span>) {
    options.notes.push(format!("<note>The user wants this done by the subagent {name}: call task.</note>"));
    options.mentions.push(Mention { name, file: None, span });
}

impl Prompt {
    async fn send(self, app: &OpenCode, session: &SessionHandle, delivery: Delivery) -> Result<MessageId, Error> {
        let mut new = NewMessage { delivery, ..self.common.message(self.parts) };
        new.kind = if self.no_reply == Some(true) { MessageKind::NoReply } else { MessageKind::Steering };
        new.options.system = self.system;
        if let Some(OutputFormat::JsonSchema { schema, retry_count }) = self.format {
            new.options.format = Some(Format { schema, repairs: retry_count.unwrap_or(Format::DEFAULT_REPAIRS) });
        }
        let switch = |(tool, is_on): (String, Value)| {
            Rule::new(sprag_core::permission_of(&tool), "*", if is_on == true { Action::Allow } else { Action::Deny })
        };
        new.rules = self.tools.into_iter().flatten().map(switch).collect();
        expect_turn(app, session).await?;
        session.send(new).await
    }
}

async fn expect_turn(app: &OpenCode, session: &SessionHandle) -> Result<(), Error> {
    app.subscribers.expect_turn(&session.inspect(Session::summary).await?);
    Ok(())
}

/// The turn's last message. A turn that failed is answered like any other, with the error in that message.
async fn answer(app: &OpenCode, session: &SessionHandle, message: MessageId) -> JsonResult {
    let not_before = Instant::now() + MIN_RESPONSE_TIME;
    let message = session.wait(&message).await?.message;
    let last = app
        .inspect(session, |view| Some(view.with_parts(view.messages_of(view.session.turn(&message)?).pop()?)))
        .await?;
    tokio::time::sleep_until(not_before).await;
    app.flush().await?;
    app.subscribers.mark_delivered(session.id());
    Ok(Json(last.ok_or(Error::NotFound("message"))?))
}

pub(super) async fn prompt(State(app): State<OpenCode>, target: Target, Body(prompt): Body<Prompt>) -> JsonResult {
    let session = target.session().await?;
    answer(&app, &session, prompt.send(&app, &session, Delivery::Awaited).await?).await
}

pub(super) async fn prompt_async(
    State(app): State<OpenCode>,
    target: Target,
    Body(prompt): Body<Prompt>,
) -> Result<StatusCode, ApiError> {
    prompt.send(&app, &target.session().await?, Delivery::Acknowledged).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(super) struct Command {
    command: String,
    arguments: Option<String>,
    parts: Option<Vec<Part>>,
    #[serde(flatten)]
    common: Common,
}

pub(super) async fn command(State(app): State<OpenCode>, target: Target, Body(body): Body<Command>) -> JsonResult {
    let session = target.session().await?;
    let invocation = Invocation { name: body.command, arguments: body.arguments.unwrap_or_default() };
    expect_turn(&app, &session).await?;
    answer(&app, &session, session.send_command(invocation, body.common.message(body.parts.unwrap_or_default())).await?)
        .await
}

/// Runs the command `/init`, and says whether its turn succeeded.
pub(super) async fn init(app: State<OpenCode>, target: Target, Body(common): Body<Common>) -> JsonResult<bool> {
    let Json(last) =
        command(app, target, Body(Command { command: "init".into(), arguments: None, parts: None, common })).await?;
    Ok(Json(last["info"]["error"].is_null()))
}

pub(super) async fn shell(State(app): State<OpenCode>, target: Target, Body(body): Body<Command>) -> JsonResult {
    let session = target.session().await?;
    let is_busy =
        |session: &Session| session.has_work() && body.common.id.as_ref().is_none_or(|id| session.turn(id).is_none());
    if session.inspect(is_busy).await? {
        return Err(Error::Busy.into());
    }
    expect_turn(&app, &session).await?;
    answer(&app, &session, session.send(body.common.message(Vec::new()).running(&body.command)).await?).await
}

/// A failure is told on the event stream, as for any turn.
pub(super) async fn summarize(
    State(app): State<OpenCode>,
    target: Target,
    Body(model): Body<ChosenModel>,
) -> JsonResult<bool> {
    let session = target.session().await?;
    let mut new = NewMessage { model: Some(model.into()), ..NewMessage::compaction(Delivery::Awaited) };
    new.options.waiter = Waiter::Program;
    new.options.agent = session.inspect(|session| session.agent.clone()).await?;
    expect_turn(&app, &session).await?;
    let Json(last) = answer(&app, &session, session.send(new).await?).await?;
    Ok(Json(last["info"]["error"].is_null()))
}
