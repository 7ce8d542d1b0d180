//! Listing and answering permission requests and questions.

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::Value;
use sprag_engine::{Decision, Error};
use sprag_server::{ApiError, Body, Caller, Id, JsonResult};

use crate::directory::Directory;
use crate::state::OpenCode;

pub(super) async fn permissions(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> JsonResult<Vec<Value>> {
    Ok(Json(app.collect(caller.principal, directory, |view| view.permissions()).await?))
}

pub(super) async fn questions(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> JsonResult<Vec<Value>> {
    Ok(Json(app.collect(caller.principal, directory, |view| view.questions()).await?))
}

#[derive(Deserialize)]
pub(super) struct Reply {
    #[serde(alias = "response")]
    reply: Choice,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Once,
    Always,
    Reject,
}

pub(super) async fn reply(
    State(app): State<OpenCode>,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<Reply>,
) -> JsonResult<bool> {
    let decision = match (body.reply, body.message.filter(|message| !message.trim().is_empty())) {
        (Choice::Once, _) => Decision::AllowOnce,
        (Choice::Always, _) => Decision::AllowInFolder,
        (Choice::Reject, None) => Decision::Stop,
        (Choice::Reject, reason) => Decision::Deny { reason },
    };
    let session = caller.session_with(&app.engine, &id, "permission request").await?;
    answered(session.answer(&id.parse().map_err(ApiError::invalid)?, decision).await)
}

/// The older spelling of `reply`.
pub(super) async fn reply_in_session(
    app: State<OpenCode>,
    caller: Caller,
    Path((_, id)): Path<(String, String)>,
    body: Body<Reply>,
) -> JsonResult<bool> {
    reply(app, caller, Id(id), body).await
}

#[derive(Deserialize)]
pub(super) struct Answers {
    answers: Vec<Vec<String>>,
}

pub(super) async fn answer(
    State(app): State<OpenCode>,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<Answers>,
) -> JsonResult<bool> {
    close_question(&app, &caller, &id, Some(body.answers)).await
}

pub(super) async fn dismiss(State(app): State<OpenCode>, caller: Caller, Id(id): Id) -> JsonResult<bool> {
    close_question(&app, &caller, &id, None).await
}

async fn close_question(
    app: &OpenCode,
    caller: &Caller,
    id: &str,
    answers: Option<Vec<Vec<String>>>,
) -> JsonResult<bool> {
    let session = caller.session_with(&app.engine, id, "question").await?;
    answered(session.answer_question(&id.parse().map_err(ApiError::invalid)?, answers).await)
}

/// To OpenCode's clients, what has been answered no longer exists.
fn answered(result: Result<(), Error>) -> JsonResult<bool> {
    match result {
        Err(Error::AlreadyAnswered | Error::Expired) => Err(Error::NotFound("pending request").into()),
        result => Ok(Json(result.map(|()| true)?)),
    }
}
