//! Sending messages, and the inbox where they wait. Every message is acknowledged, so a restarted server answers it.

use axum::extract::{Path, State};
use serde::Deserialize;
use sprag_core::{Delivery, Invocation, MessageId, MessageKind, MessageOptions, Session, Span};
use sprag_engine::{Attachment, Error, NewMessage, SessionHandle};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{mention_agent, message_id};
use sprag_server::{ApiError, Body, Contract, JsonResult, Limits, Target};

use super::{DONE, Done, Item, ItemId, data};
use crate::shape::{inbox_entry, is_delivered};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Timing {
    /// At the running turn's next step.
    Steer,
    /// Once that turn has ended.
    Queue,
}

#[derive(Deserialize)]
pub(super) struct Prompt {
    id: Option<MessageId>,
    text: String,
    files: Option<Vec<File>>,
    agents: Option<Vec<Named>>,
    skills: Option<Vec<Named>>,
    delivery: Option<Timing>,
    /// With `false`, the model sees it only with the next message.
    resume: Option<bool>,
    /// These two are Sprag's own.
    limits: Option<Limits>,
    contract: Option<Contract>,
}

#[derive(Deserialize)]
struct File {
    uri: String,
    name: Option<String>,
    mention: Option<Mention>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "id")]
    name: String,
    mention: Option<Mention>,
}

#[derive(Deserialize)]
struct Mention {
    text: String,
    start: u64,
    end: u64,
}

impl From<Mention> for Span {
    fn from(Mention { text, start, end }: Mention) -> Self {
        Self { text, start, end }
    }
}

impl From<File> for Attachment {
    fn from(File { uri, name, mention }: File) -> Self {
        let mime = uri.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next()).unwrap_or("text/plain");
        Self { mime: mime.into(), url: uri, name, span: mention.map(Into::into) }
    }
}

/// These clients choose the agent and the model for the session, and a message names neither.
async fn with_choices(session: &SessionHandle, id: Option<MessageId>, new: NewMessage) -> Result<NewMessage, Error> {
    let choose = |session: &Session| NewMessage {
        id,
        delivery: Delivery::Acknowledged,
        model: session.model.clone(),
        options: MessageOptions { agent: session.agent.clone(), variant: session.variant.clone(), ..new.options },
        ..new
    };
    session.inspect(choose).await
}

impl Prompt {
    async fn message(self, session: &SessionHandle) -> Result<NewMessage, Error> {
        let mut new = with_choices(session, self.id, NewMessage::acknowledged(self.text)).await?;
        new.kind = match (self.resume, self.delivery) {
            (Some(false), _) => MessageKind::NoReply,
            (_, Some(Timing::Queue)) => MessageKind::Prompt,
            _ => MessageKind::Steering,
        };
        new.options.preempts =
            new.kind == MessageKind::Steering && session.inspect(|it| it.must_overtake(None)).await?;
        new.options.contract = self.contract.map(Into::into);
        new.limits = self.limits.map(Into::into).unwrap_or_default();
        new.attachments = self.files.into_iter().flatten().map(Into::into).collect();
        for Named { name, mention } in self.agents.into_iter().flatten() {
            mention_agent(&mut new.options, name, mention.map(Into::into));
        }
        let skill = |it: Named| format!("<note>The user wants the skill {} to be used: call skill.</note>", it.name);
        new.options.notes.extend(self.skills.into_iter().flatten().map(skill));
        Ok(new)
    }
}

async fn send(session: &SessionHandle, new: NewMessage) -> JsonResult {
    let id = session.send(new).await?;
    let entry = session.inspect(|session| inbox_entry(session, session.turn(&id)?)).await?;
    Ok(data(entry.ok_or(Error::IdReused(id))?))
}

pub(super) async fn prompt(target: Target, Body(prompt): Body<Prompt>) -> JsonResult {
    let session = target.session().await?;
    send(&session, prompt.message(&session).await?).await
}

pub(super) async fn synthetic(target: Target, Body(prompt): Body<Prompt>) -> JsonResult {
    let session = target.session().await?;
    let mut new = prompt.message(&session).await?;
    new.options.notes.push(std::mem::take(&mut new.text));
    send(&session, new).await
}

#[derive(Deserialize)]
pub(super) struct Command {
    name: String,
    /// Its text is the arguments.
    #[serde(flatten)]
    prompt: Prompt,
}

pub(super) async fn command(target: Target, Body(Command { name, prompt }): Body<Command>) -> Done {
    let session = target.session().await?;
    let invocation = Invocation { name, arguments: prompt.text.clone() };
    session.send_command(invocation, prompt.message(&session).await?).await?;
    DONE
}

#[derive(Deserialize)]
pub(super) struct Shell {
    id: Option<MessageId>,
    command: String,
}

pub(super) async fn shell(State(app): State<OpenCode>, target: Target, Body(body): Body<Shell>) -> Done {
    let session = target.session().await?;
    // It would wait for the turn unseen, since the inbox has no place for it.
    if session.inspect(|it| it.has_work() && body.id.as_ref().is_none_or(|id| it.turn(id).is_none())).await? {
        return Err(Error::Busy.into());
    }
    let can_be_repeated = body.id.is_some();
    let id = session.send(with_choices(&session, body.id, NewMessage::default().running(&body.command)).await?).await?;
    // The TUI sends no id. If this request broke, it would offer the command again, though that has run.
    if can_be_repeated {
        session.wait(&id).await?;
    }
    app.flush().await?;
    DONE
}

#[derive(Deserialize)]
pub(super) struct Compact {
    id: Option<MessageId>,
}

pub(super) async fn compact(target: Target, Body(body): Body<Compact>) -> JsonResult {
    let session = target.session().await?;
    send(&session, with_choices(&session, body.id, NewMessage::compaction(Delivery::Acknowledged)).await?).await
}

pub(super) async fn inbox(target: Target) -> JsonResult {
    let waiting = |session: &Session| {
        let turns = session.open_turns().filter(|turn| !is_delivered(turn));
        data(Vec::from_iter(turns.filter_map(|turn| inbox_entry(session, turn))))
    };
    Ok(target.session().await?.inspect(waiting).await?)
}

async fn waiting(session: &SessionHandle, item: &str) -> Result<Option<MessageId>, Error> {
    let find = |session: &Session| {
        let turn = session.open_turns().find(|turn| !is_delivered(turn) && message_id(turn.id()) == item)?;
        Some(turn.id().clone())
    };
    session.inspect(find).await
}

/// As in OpenCode, it is no error if the message has left the inbox.
pub(super) async fn withdraw(target: Target, Path(ItemId { item }): Item) -> Done {
    let session = target.session().await?;
    if let Some(message) = waiting(&session, &item).await? {
        session.cancel_turn(&message).await?;
    }
    DONE
}

#[derive(Deserialize)]
pub(super) struct Requeue {
    delivery: Timing,
}

pub(super) async fn requeue(target: Target, Path(ItemId { item }): Item, Body(body): Body<Requeue>) -> Done {
    let session = target.session().await?;
    let message = match waiting(&session, &item).await? {
        Some(message) => message,
        None => item.parse().map_err(ApiError::invalid)?,
    };
    session.requeue(&message, body.delivery == Timing::Steer).await?;
    DONE
}
