//! Listing and answering permission requests and forms.

use std::collections::HashMap;

use axum::extract::{Path, State};
use serde::Deserialize;
use sprag_core::{QuestionId, Session};
use sprag_engine::{Error, SessionHandle};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{Choice, Directory};
use sprag_server::{ApiError, Body, Caller, JsonResult, Params, Target};

use super::{DONE, Done, Item, ItemId, data, located};
use crate::error::{FORM, REQUEST, missing};
use crate::shape;

pub(super) async fn permissions(State(app): State<OpenCode>, target: Target) -> JsonResult {
    Ok(data(app.inspect(&target.session().await?, shape::permissions).await?))
}

pub(super) async fn forms(State(app): State<OpenCode>, target: Target) -> JsonResult {
    Ok(data(app.inspect(&target.session().await?, shape::forms).await?))
}

pub(super) async fn all_permissions(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(at): Directory,
) -> JsonResult {
    Ok(located(&at, app.collect(caller.principal, at.clone(), shape::permissions).await?))
}

pub(super) async fn all_forms(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    Ok(located(&at, app.collect(caller.principal, at.clone(), shape::forms).await?))
}

#[derive(Deserialize)]
pub(super) struct Reply {
    decision: Choice,
    message: Option<String>,
}

pub(super) async fn reply(target: Target, Path(ItemId { item }): Item, Body(body): Body<Reply>) -> Done {
    let decision = body.decision.decision(body.message);
    let request = item.parse().map_err(|_| missing(REQUEST))?;
    answered(target.session().await?.answer(&request, decision).await, REQUEST)
}

/// To OpenCode's clients, what has been answered no longer exists.
fn answered(result: Result<(), Error>, what: &'static str) -> Done {
    match result {
        Ok(()) => DONE,
        Err(Error::NotFound(_) | Error::AlreadyAnswered | Error::Expired) => Err(missing(what)),
        Err(error) => Err(error.into()),
    }
}

#[derive(Deserialize)]
pub(super) struct Answers {
    answer: HashMap<String, Chosen>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an answer is a text or a list of texts")]
enum Chosen {
    One(String),
    Many(Vec<String>),
}

struct PendingForm {
    id: QuestionId,
    fields: usize,
    /// An MCP server asks, which takes whatever it is sent as the value of a field.
    is_servers: bool,
}

async fn pending_form(session: &SessionHandle, form: &str) -> Result<PendingForm, ApiError> {
    let wanted = shape::question_id(form);
    let find = |session: &Session| {
        session.open_calls().find_map(|call| {
            let (id, questions) = call.open_questions().filter(|(id, _)| Some(*id) == wanted.as_ref())?;
            Some(PendingForm { id: id.clone(), fields: questions.len(), is_servers: call.open_elicitation().is_some() })
        })
    };
    session.inspect(find).await?.ok_or_else(|| missing(FORM))
}

pub(super) async fn answer(target: Target, Path(ItemId { item }): Item, Body(mut body): Body<Answers>) -> Done {
    let session = target.session().await?;
    let PendingForm { id, fields, .. } = pending_form(&session, &item).await?;
    let chosen = |place| match body.answer.remove(&format!("q{place}")) {
        Some(Chosen::One(label)) => vec![label],
        Some(Chosen::Many(labels)) => labels,
        None => Vec::new(),
    };
    let answers = (0..fields).map(chosen).collect();
    if let Some(key) = body.answer.keys().next() {
        return Err(ApiError::invalid(format!("the form has no field {key:.100}; use the keys that it lists")));
    }
    answered(session.answer_question(&id, Some(answers)).await, FORM)
}

#[derive(Deserialize)]
pub(super) struct Dismissal {
    message: Option<String>,
}

/// With a message, as `opencode run` sends, the model is told that and goes on. Without one, the turn ends.
/// An MCP server is only told that the user has declined.
pub(super) async fn dismiss(target: Target, Path(ItemId { item }): Item, Params(why): Params<Dismissal>) -> Done {
    let session = target.session().await?;
    let PendingForm { id, fields, is_servers } = pending_form(&session, &item).await?;
    let answers =
        why.message.filter(|text| !is_servers && !text.trim().is_empty()).map(|text| vec![vec![text]; fields]);
    answered(session.answer_question(&id, answers).await, FORM)
}
