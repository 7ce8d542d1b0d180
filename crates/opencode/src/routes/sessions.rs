//! Sessions and their history.

use axum::Json;
use axum::extract::{Path as Segments, State};
use axum::http::{HeaderName, header};
use axum::response::{AppendHeaders, IntoResponse};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sprag_core::{Amendment, Baseline, MessageId, Millis, Mode, ModelId, Rule, UndoState};
use sprag_engine::{Error, NewSession, SessionHandle, Unattributed};
use sprag_server::{ApiError, Body, Caller, JsonResult, Params, Target};

use crate::directory::Directory;
use crate::shape::{View, file_diffs};
use crate::state::OpenCode;

async fn info(app: &OpenCode, session: &SessionHandle) -> JsonResult {
    Ok(Json(app.inspect(session, |view| view.info()).await?))
}

pub(super) async fn statuses(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> JsonResult<Map<String, Value>> {
    let status = |view: &View| Vec::from_iter(view.status().map(|status| (view.session.id.to_string(), status)));
    Ok(Json(app.collect(caller.principal, directory, status).await?.into_iter().collect()))
}

#[derive(Deserialize)]
pub(super) struct Create {
    #[serde(rename = "parentID")]
    parent: Option<String>,
    agent: Option<String>,
    model: Option<ChosenModel>,
    #[serde(flatten)]
    amend: Amend,
}

#[derive(Deserialize)]
pub(super) struct ChosenModel {
    #[serde(rename = "providerID")]
    provider: String,
    #[serde(rename = "modelID", alias = "id")]
    name: String,
}

impl From<ChosenModel> for ModelId {
    fn from(ChosenModel { provider, name }: ChosenModel) -> Self {
        Self { provider, name }
    }
}

#[derive(Deserialize)]
pub(super) struct Amend {
    title: Option<String>,
    permission: Option<Vec<Rule>>,
    metadata: Option<Map<String, Value>>,
    time: Option<Times>,
}

#[derive(Deserialize)]
struct Times {
    archived: Option<Millis>,
}

impl From<Amend> for Amendment {
    fn from(Amend { title, permission, metadata, time }: Amend) -> Self {
        Self {
            title,
            rules: permission.unwrap_or_default(),
            metadata,
            archived_at: time.and_then(|time| time.archived),
            ..Self::default()
        }
    }
}

pub(super) async fn create(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Body(body): Body<Create>,
) -> JsonResult {
    let parent = match body.parent {
        Some(parent) => Some(caller.session(&app.engine, &parent).await?.id().clone()),
        None => None,
    };
    let mut amendment = Amendment::from(body.amend);
    let new = NewSession {
        mode: Mode::Build,
        model: body.model.map(Into::into),
        baseline: Baseline::Trusting,
        rules: std::mem::take(&mut amendment.rules),
        principal: caller.principal,
        agent: body.agent,
        interactive: true,
        parent,
        amendment,
        ..NewSession::default()
    };
    let project = app.engine.open_project(directory.as_ref()).await?;
    app.server.warn_once(&project.path);
    info(&app, &app.engine.create_session(&project.id, new).await?).await
}

pub(super) async fn get(State(app): State<OpenCode>, target: Target) -> JsonResult {
    info(&app, &target.session().await?).await
}

pub(super) async fn amend(State(app): State<OpenCode>, target: Target, Body(body): Body<Amend>) -> JsonResult {
    let session = target.session().await?;
    session.amend(body.into()).await?;
    info(&app, &session).await
}

pub(super) async fn delete(State(app): State<OpenCode>, target: Target) -> JsonResult<bool> {
    app.delete(&target.session().await?).await?;
    Ok(Json(true))
}

pub(super) async fn abort(State(app): State<OpenCode>, target: Target) -> JsonResult<bool> {
    target.session().await?.cancel().await?;
    app.flush().await?;
    Ok(Json(true))
}

pub(super) async fn todos(target: Target) -> JsonResult {
    Ok(Json(target.session().await?.inspect(|session| json!(session.todos())).await?))
}

#[derive(Deserialize)]
pub(super) struct AtMessage {
    #[serde(rename = "messageID")]
    message: Option<String>,
    /// Sprag's own field, for `revert`.
    #[serde(default)]
    unattributed: bool,
}

impl AtMessage {
    /// An assistant message stands for its turn.
    async fn turn(self, app: &OpenCode, session: &SessionHandle) -> Result<Option<MessageId>, Error> {
        let Some(id) = self.message else { return Ok(None) };
        app.inspect(session, |view| Some(view.find_message(&id)?.turn().id().clone()))
            .await?
            .ok_or(Error::NotFound("message"))
            .map(Some)
    }
}

pub(super) async fn diff(
    State(app): State<OpenCode>,
    target: Target,
    Params(at): Params<AtMessage>,
) -> JsonResult<Vec<Value>> {
    let session = target.session().await?;
    let diffs = match at.turn(&app, &session).await? {
        Some(message) => session.diffs(|turn| *turn.id() == message).await?,
        None => session.diffs(|turn| turn.undo_state == UndoState::InEffect).await?,
    };
    Ok(Json(file_diffs(&diffs)))
}

pub(super) async fn fork(State(app): State<OpenCode>, target: Target, Body(at): Body<AtMessage>) -> JsonResult {
    let session = target.session().await?;
    info(&app, &session.fork(at.turn(&app, &session).await?.as_ref()).await?).await
}

pub(super) async fn revert(State(app): State<OpenCode>, target: Target, Body(at): Body<AtMessage>) -> JsonResult {
    let session = target.session().await?;
    let unattributed = Unattributed::take_back_if(at.unattributed);
    let message = at.turn(&app, &session).await?.ok_or_else(|| ApiError::invalid("missing field `messageID`"))?;
    rewind(&app, &session, Some(&message), unattributed).await
}

pub(super) async fn unrevert(State(app): State<OpenCode>, target: Target) -> JsonResult {
    rewind(&app, &target.session().await?, None, Unattributed::Leave).await
}

async fn rewind(
    app: &OpenCode,
    session: &SessionHandle,
    to: Option<&MessageId>,
    unattributed: Unattributed,
) -> JsonResult {
    if let Err(error) = app.rewind(session, to, unattributed).await {
        // The TUI ignores the answer, and would show nothing of what went wrong.
        app.toast(session, &error.message, "error");
        return Err(error);
    }
    info(app, session).await
}

#[derive(Deserialize)]
pub(super) struct Page {
    limit: Option<usize>,
    before: Option<String>,
}

pub(super) async fn messages(
    State(app): State<OpenCode>,
    target: Target,
    Params(page): Params<Page>,
) -> Result<impl IntoResponse, ApiError> {
    let session = target.session().await?;
    let limit = page.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let read = |view: &View| {
        if !view.session.has_work() {
            app.subscribers.mark_delivered(session.id());
        }
        let all = view.messages();
        let end = page.before.map_or(Some(all.len()), |before| all.iter().position(|entry| entry.id() == before))?;
        let start = end.saturating_sub(limit);
        let messages: Vec<_> = all[start..end].iter().map(|entry| view.with_parts(*entry)).collect();
        Some((messages, (start > 0).then(|| all[start].id())))
    };
    let (messages, cursor) = app
        .inspect(&session, read)
        .await?
        .ok_or_else(|| ApiError::invalid("`before` is not a cursor of this session"))?;
    let headers = cursor.into_iter().flat_map(|cursor| {
        let link = format!("</session/{}/message?limit={limit}&before={cursor}>; rel=\"next\"", target.id);
        [(HeaderName::from_static("x-next-cursor"), cursor), (header::LINK, link)]
    });
    Ok((AppendHeaders(headers.collect::<Vec<_>>()), Json(messages)))
}

pub(super) async fn message(
    State(app): State<OpenCode>,
    caller: Caller,
    Segments((id, message)): Segments<(String, String)>,
) -> JsonResult {
    let session = caller.session(&app.engine, &id).await?;
    let found = app.inspect(&session, |view| Some(view.with_parts(view.find_message(&message)?))).await?;
    Ok(Json(found.ok_or(Error::NotFound("message"))?))
}
