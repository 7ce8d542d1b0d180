//! Listing and answering permission requests and questions.

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::Value;
use sprag_engine::Error;
use sprag_server::{ApiError, Body, Caller, JsonResult, Target};

use crate::directory::Directory;
use crate::shape::Choice;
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

pub(super) async fn reply(target: Target, Body(body): Body<Reply>) -> JsonResult<bool> {
    let decision = body.reply.decision(body.message);
    let session = target.session_with("permission request").await?;
    answered(session.answer(&target.id.parse().map_err(ApiError::invalid)?, decision).await)
}

/// The older spelling of `reply`.
pub(super) async fn reply_in_session(
    Path((_, request)): Path<(String, String)>,
    mut target: Target,
    body: Body<Reply>,
) -> JsonResult<bool> {
    target.id = request;
    reply(target, body).await
}

#[derive(Deserialize)]
pub(super) struct Answers {
    answers: Vec<Vec<String>>,
}

pub(super) async fn answer(target: Target, Body(body): Body<Answers>) -> JsonResult<bool> {
    close_question(target, Some(body.answers)).await
}

pub(super) async fn dismiss(target: Target) -> JsonResult<bool> {
    close_question(target, None).await
}

async fn close_question(target: Target, answers: Option<Vec<Vec<String>>>) -> JsonResult<bool> {
    let session = target.session_with("question").await?;
    answered(session.answer_question(&target.id.parse().map_err(ApiError::invalid)?, answers).await)
}

/// To OpenCode's clients, what has been answered no longer exists.
fn answered(result: Result<(), Error>) -> JsonResult<bool> {
    match result {
        Err(Error::AlreadyAnswered | Error::Expired) => Err(Error::NotFound("pending request").into()),
        result => Ok(Json(result.map(|()| true)?)),
    }
}
