//! The native API's handlers, but for the event stream.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use sprag_core::{Baseline, Delivery, NativeRule, Session, UndoState};
use sprag_engine::{Error, NewMessage, NewSession, Query, SessionHandle, Unattributed};
use tokio_util::io::ReaderStream;

use super::input::{CreateSession, GetSession, ListSessions, OpenProject, Respond, SendMessage, Undo};
use super::task_input::AnswerTask;
use super::task_view::Diff;
use super::view::{Accepted, ChangedFile, Health, Project, Rewound, SessionPage, SessionView, Snapshot};
use crate::error::{ApiError, JsonResult};
use crate::extract::{Body, Params};
use crate::state::{App, Caller, Target};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 200;

async fn view(session: &SessionHandle) -> Result<SessionView, Error> {
    session.inspect(Session::summary).await.map(Into::into)
}

async fn enqueue(session: &SessionHandle, new: NewMessage) -> Result<(StatusCode, Json<Accepted>), ApiError> {
    let id = session.send(new).await?.to_string();
    Ok((StatusCode::ACCEPTED, Json(Accepted { id, session: view(session).await? })))
}

/// Say that the server is up.
#[utoipa::path(get, path = "/global/health", responses((status = OK, body = Health)))]
pub(super) async fn health() -> impl IntoResponse {
    // The name tells a client that a message id is an idempotency key here.
    ([(header::SERVER, "sprag")], Json(Health { healthy: true, version: env!("CARGO_PKG_VERSION").into() }))
}

/// Register a folder. The same folder always has the same id.
#[utoipa::path(post, path = "/projects/open", request_body = OpenProject, responses((status = OK, body = Project)))]
pub(super) async fn open_project(State(app): State<App>, Body(body): Body<OpenProject>) -> JsonResult<Project> {
    let project = app.engine.open_project(body.path.as_ref()).await?;
    Ok(Json(Project { id: project.id.to_string(), path: project.path }))
}

/// Make a session. It may read inside its folder, and asks for everything else.
#[utoipa::path(post, path = "/sessions", request_body = CreateSession, responses((status = OK, body = SessionView)))]
pub(super) async fn create_session(
    State(app): State<App>,
    caller: Caller,
    Body(body): Body<CreateSession>,
) -> JsonResult<SessionView> {
    let new = NewSession {
        mode: body.mode.map(Into::into).unwrap_or_default(),
        model: body.model,
        baseline: Baseline::ReadOnly,
        rules: NativeRule::into_ordered(body.rules.into_iter().flatten().map(Into::into).collect()),
        limits: body.limits.map(Into::into).unwrap_or_default(),
        principal: caller.principal,
        ..NewSession::default()
    };
    Ok(Json(view(&app.engine.create_session(&body.project_id, new).await?).await?))
}

/// List sessions.
#[utoipa::path(get, path = "/sessions", params(ListSessions), responses((status = OK, body = SessionPage)))]
pub(super) async fn list_sessions(
    State(app): State<App>,
    caller: Caller,
    Params(list): Params<ListSessions>,
) -> JsonResult<SessionPage> {
    let limit = list.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(ApiError::invalid(format!("limit must be from 1 to {MAX_PAGE}")));
    }
    let query =
        Query { principal: caller.principal, project: list.project_id, before: list.cursor, limit, ..Query::default() };
    let page = app.engine.sessions(query).await?;
    Ok(Json(SessionPage { sessions: page.sessions.into_iter().map(Into::into).collect(), next: page.next }))
}

/// Get a session with its messages and pending permission requests.
#[utoipa::path(get, path = "/sessions/{id}", params(("id" = String, Path), GetSession), responses((status = OK, body = Snapshot)))]
pub(super) async fn get_session(target: Target, Params(get): Params<GetSession>) -> JsonResult<Snapshot> {
    let snapshot = if get.messages == Some(false) { Snapshot::without_messages } else { Snapshot::of };
    Ok(Json(target.session().await?.inspect(snapshot).await?))
}

/// Get what a session's turns have changed, all told, but for those that were undone.
#[utoipa::path(get, path = "/sessions/{id}/diff", params(("id" = String, Path)), responses((status = OK, body = Diff)))]
pub(super) async fn get_session_diff(target: Target) -> JsonResult<Diff> {
    let files = target.session().await?.diffs(|turn| turn.undo_state == UndoState::InEffect).await?;
    let is_cut = files.iter().any(|file| file.patch.is_empty());
    Ok(Json(Diff { diff: files.into_iter().map(|file| file.patch).collect(), is_cut }))
}

/// Answer a session's permission request or question. Refused with `stale`, `expired` or `already_answered`.
#[utoipa::path(
    post, path = "/sessions/{id}/answer", params(("id" = String, Path)), request_body = AnswerTask,
    responses((status = OK, body = SessionView)),
)]
pub(super) async fn answer(target: Target, Body(body): Body<AnswerTask>) -> JsonResult<SessionView> {
    let session = target.session().await?;
    body.give_to(&session).await?;
    Ok(Json(view(&session).await?))
}

/// Cancel a session and remove its log and artifacts. Its folder is left as it is. A task's session goes with its task.
#[utoipa::path(delete, path = "/sessions/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
pub(super) async fn delete_session(target: Target) -> Result<StatusCode, ApiError> {
    target.session().await?.delete().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Queue a message. Once accepted it is answered, even if the server is killed and started again.
#[utoipa::path(
    post, path = "/sessions/{id}/messages", params(("id" = String, Path)), request_body = SendMessage,
    responses((status = ACCEPTED, body = Accepted)),
)]
pub(super) async fn send_message(
    target: Target,
    Body(body): Body<SendMessage>,
) -> Result<(StatusCode, Json<Accepted>), ApiError> {
    enqueue(&target.session().await?, body.into()).await
}

/// Queue a turn that replaces the history, for the model, by a summary.
#[utoipa::path(post, path = "/sessions/{id}/compact", params(("id" = String, Path)), responses((status = ACCEPTED, body = Accepted)))]
pub(super) async fn compact(target: Target) -> Result<(StatusCode, Json<Accepted>), ApiError> {
    enqueue(&target.session().await?, NewMessage::compaction(Delivery::Acknowledged)).await
}

/// End the running turn, the queued ones, and every process that the session started.
#[utoipa::path(post, path = "/sessions/{id}/cancel", params(("id" = String, Path)), responses((status = OK, body = SessionView)))]
pub(super) async fn cancel(target: Target) -> JsonResult<SessionView> {
    let session = target.session().await?;
    session.cancel().await?;
    Ok(Json(view(&session).await?))
}

/// Continue a turn that was cut off, or whose provider failed.
#[utoipa::path(post, path = "/sessions/{id}/resume", params(("id" = String, Path)), responses((status = ACCEPTED, body = SessionView)))]
pub(super) async fn resume(target: Target) -> Result<(StatusCode, Json<SessionView>), ApiError> {
    let session = target.session().await?;
    session.resume(Delivery::Acknowledged).await?;
    Ok((StatusCode::ACCEPTED, Json(view(&session).await?)))
}

/// Take back the latest turn. On a `conflict` nothing is changed.
#[utoipa::path(post, path = "/sessions/{id}/undo", params(("id" = String, Path)), request_body = Undo, responses((status = OK, body = Rewound)))]
pub(super) async fn undo(target: Target, Body(undo): Body<Undo>) -> JsonResult<Rewound> {
    let session = target.session().await?;
    let unattributed = Unattributed::take_back_if(undo.unattributed);
    let undone = match &undo.message_id {
        Some(message) => session.undo_if_latest(message, unattributed).await?,
        None => session.undo_with(unattributed).await?,
    };
    rewound(&session, undone).await
}

/// Take back the latest undo.
#[utoipa::path(post, path = "/sessions/{id}/redo", params(("id" = String, Path)), responses((status = OK, body = Rewound)))]
pub(super) async fn redo(target: Target) -> JsonResult<Rewound> {
    let session = target.session().await?;
    rewound(&session, session.redo().await?).await
}

async fn rewound(session: &SessionHandle, done: sprag_engine::Rewound) -> JsonResult<Rewound> {
    Ok(Json(Rewound {
        message_id: done.message.to_string(),
        omissions: done.omissions(),
        files: ChangedFile::all(&done.changes),
        unlisted: done.unlisted,
        partial: done.is_partial,
        untracked: done.untracked,
        left: done.left,
        unattributed: done.unattributed,
        changed_since: done.changed_since,
        skipped: done.skipped,
        session: view(session).await?,
    }))
}

/// Answer a permission request. Refused with `stale`, `expired` or `already_answered`.
#[utoipa::path(
    post, path = "/permissions/{id}/respond", params(("id" = String, Path)), request_body = Respond,
    responses((status = OK, body = SessionView)),
)]
pub(super) async fn respond(target: Target, Body(body): Body<Respond>) -> JsonResult<SessionView> {
    let session = target.session_with("permission request").await?;
    let decision = body.decision.with(body.reason);
    session.answer(&target.id.parse().map_err(ApiError::invalid)?, decision).await?;
    Ok(Json(view(&session).await?))
}

/// Get a command's output or a patch that was too long for the log.
#[utoipa::path(
    get, path = "/artifacts/{id}", params(("id" = String, Path)),
    responses((status = OK, body = String, content_type = "text/plain")),
)]
pub(super) async fn get_artifact(target: Target) -> Result<impl IntoResponse, ApiError> {
    let session = target.session_with("artifact").await?;
    let id = target.id.parse().map_err(ApiError::invalid)?;
    let headers = [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    if let Some(content) = session.workers_artifact(&id).await? {
        return Ok((headers, axum::body::Body::from(content)));
    }
    let file = tokio::fs::File::open(session.artifact_path(&id)).await.map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::NotFound("artifact").into(),
        _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "storage", format!("cannot read the artifact: {error}")),
    })?;
    Ok((headers, axum::body::Body::from_stream(ReaderStream::new(file))))
}
