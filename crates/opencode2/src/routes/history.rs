//! Reading a session's history, forking it, and taking it back.

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_core::{MessageId, Turn, UndoState};
use sprag_engine::{SessionHandle, Unattributed};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{View, file_diffs};
use sprag_server::{ApiError, Body, JsonResult, Params, Target};

use super::sessions::info;
use super::{DONE, Done, Item, ItemId, data};
use crate::cursor::{Order, Page, cursor};
use crate::error::{MESSAGE, missing};
use crate::shape::{self, Entry, history, is_continued};

#[derive(Deserialize, Serialize)]
pub(super) struct Filter {
    order: Option<Order>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

pub(super) async fn messages(
    State(app): State<OpenCode>,
    target: Target,
    Params(page): Params<Page>,
    Params(filter): Params<Filter>,
) -> JsonResult {
    let (filter, after) = page.resume((filter, None::<String>))?;
    let read = |view: &View| {
        let mut entries = history(view);
        entries.retain(|entry| filter.kind.as_ref().is_none_or(|kind| kind == entry.kind()));
        if filter.order != Some(Order::Asc) {
            entries.reverse();
        }
        let start = after.map_or(Some(0), |id| Some(entries.iter().position(|entry| entry.id() == id)? + 1))?;
        let (shown, rest) = entries[start..].split_at(page.limit().min(entries.len() - start));
        let next = shown.last().filter(|_| !rest.is_empty()).map(|last| cursor(&(&filter, last.id())));
        let messages: Vec<_> = shown.iter().map(|entry| entry.write(view)).collect();
        Some(Json(json!({"data": messages, "cursor": {"previous": null, "next": next}})))
    };
    let found = app.inspect(&target.session().await?, read).await?;
    found.ok_or_else(|| ApiError::invalid("the cursor's message has been reverted; start again without it"))
}

fn find<'a>(view: &View<'a>, id: &str) -> Option<Entry<'a>> {
    history(view).into_iter().rfind(|entry| entry.id() == id)
}

pub(super) async fn message(State(app): State<OpenCode>, target: Target, Path(ItemId { item }): Item) -> JsonResult {
    let found = app.inspect(&target.session().await?, |view| Some(find(view, &item)?.write(view))).await?;
    found.map(data).ok_or_else(|| missing(MESSAGE))
}

/// Any message stands for its whole turn.
async fn turn_of(app: &OpenCode, session: &SessionHandle, id: Option<String>) -> Result<Option<MessageId>, ApiError> {
    let Some(id) = id else { return Ok(None) };
    let turn = app.inspect(session, |view| Some(find(view, &id)?.turn.id().clone())).await?;
    turn.map(Some).ok_or_else(|| missing(MESSAGE))
}

#[derive(Deserialize)]
pub(super) struct Range {
    from: Option<String>,
    to: Option<String>,
}

/// What the executions from that of `from` to that of `to` changed, or else the latest.
pub(super) async fn diff(State(app): State<OpenCode>, target: Target, Params(range): Params<Range>) -> JsonResult {
    let session = target.session().await?;
    let (from, to) = (turn_of(&app, &session, range.from).await?, turn_of(&app, &session, range.to).await?);
    let choose = |view: &View| {
        let turns: Vec<_> = view.session.turns_in_effect().collect();
        let executions: Vec<_> = turns.split_inclusive(|turn| !is_continued(turn)).collect();
        let place = |id: &MessageId| executions.iter().position(|turns| turns.iter().any(|turn| turn.id() == id));
        let first = from.as_ref().map_or(executions.len().checked_sub(1), place)?;
        let chosen = executions.get(first..=to.as_ref().map_or(Some(first), place)?)?;
        Some(Vec::from_iter(chosen.concat().into_iter().map(|turn| turn.id().clone())))
    };
    let turns = app.inspect(&session, choose).await?.unwrap_or_default();
    let is_chosen = |turn: &Turn| turn.undo_state == UndoState::InEffect && turns.contains(turn.id());
    Ok(data(file_diffs(&session.diffs(is_chosen).await?)))
}

#[derive(Deserialize)]
pub(super) struct Fork {
    before: Option<String>,
}

pub(super) async fn fork(State(app): State<OpenCode>, target: Target, Body(at): Body<Fork>) -> JsonResult {
    let session = target.session().await?;
    let fork = session.fork(turn_of(&app, &session, at.before).await?.as_ref()).await?;
    // Streams pass over all that a fork has when they first see it, which must not include its first new turn.
    app.flush().await?;
    info(&app, &fork).await
}

#[derive(Deserialize)]
pub(super) struct Revert {
    #[serde(rename = "messageID")]
    message: String,
    files: Option<bool>,
    /// Sprag's own field.
    #[serde(default)]
    unattributed: bool,
}

pub(super) async fn revert(State(app): State<OpenCode>, target: Target, Body(body): Body<Revert>) -> JsonResult {
    if body.files == Some(false) {
        return Err(ApiError::invalid("Sprag takes back a turn together with its files; to keep them, fork instead"));
    }
    let session = target.session().await?;
    let turn = turn_of(&app, &session, Some(body.message)).await?;
    app.rewind(&session, turn.as_ref(), Unattributed::take_back_if(body.unattributed)).await?;
    app.flush().await?;
    shape::revert(&session).await?.map(data).ok_or_else(|| missing(MESSAGE))
}

pub(super) async fn unrevert(State(app): State<OpenCode>, target: Target) -> Done {
    app.rewind(&target.session().await?, None, Unattributed::Leave).await?;
    DONE
}

/// Clients call this right before a prompt, and it is that prompt which puts the undone turns beyond a redo.
pub(super) async fn commit_revert(target: Target) -> Done {
    target.session().await?;
    DONE
}
