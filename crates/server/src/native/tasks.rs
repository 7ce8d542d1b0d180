//! The handlers for tasks, but for the board's stream. `{id}` is a project, and stands for its whole repository.

use std::slice;

use axum::Json;
use axum::http::StatusCode;
use sprag_core::Session;
use sprag_engine::Error;
use sprag_tasks::TaskState;

use super::input::SendMessage;
use super::task_input::{AddTasks, AnswerTask, LandTask, RemoveTask};
use super::task_view::{Diff, PendingQuestion, TaskDetails, TaskList, TaskView};
use crate::error::{ApiError, JsonResult};
use crate::extract::{Body, Params};
use crate::state::{Target, TaskTarget};

type Accepted<T> = Result<(StatusCode, Json<T>), ApiError>;

fn accepted<T>(view: impl Into<T>) -> Accepted<T> {
    Ok((StatusCode::ACCEPTED, Json(view.into())))
}

/// Add tasks: all of them, or none.
///
/// They are on disk when this answers, with their rows in the same order. One whose `id` has been added before is
/// returned as it now is. Like a session, a task may read inside its checkout, and asks for everything else.
#[utoipa::path(
    post, path = "/projects/{id}/tasks", params(("id" = String, Path)), request_body = AddTasks,
    responses((status = ACCEPTED, body = TaskList)),
)]
pub(super) async fn add_tasks(project: Target, Body(body): Body<AddTasks>) -> Accepted<TaskList> {
    let batch = body.try_into()?;
    let (tasks, folder) = project.tasks().await?;
    accepted(tasks.add(&folder, batch).await?)
}

/// List the caller's tasks in a project's repository, in the order in which they were added.
#[utoipa::path(get, path = "/projects/{id}/tasks", params(("id" = String, Path)), responses((status = OK, body = TaskList)))]
pub(super) async fn list_tasks(project: Target) -> JsonResult<TaskList> {
    Ok(Json(project.tasks().await?.0.list().await?.into()))
}

/// Get a task with its answer, and what it waits for.
#[utoipa::path(
    get, path = "/projects/{id}/tasks/{task}", params(("id" = String, Path), ("task" = String, Path)),
    responses((status = OK, body = TaskDetails)),
)]
pub(super) async fn get_task(target: TaskTarget) -> JsonResult<TaskDetails> {
    let (tasks, id) = target.find().await?;
    let details = tasks.show(&id).await?;
    let question = tasks.session(&id).await?.inspect(PendingQuestion::of).await?;
    let path = tasks.path(&id).await.ok().map(|path| path.to_string_lossy().into());
    Ok(Json(TaskDetails::new(details, path, question)))
}

/// Get a task's changes: its commits once it is done, and until then its checkout as it now is.
#[utoipa::path(
    get, path = "/projects/{id}/tasks/{task}/diff", params(("id" = String, Path), ("task" = String, Path)),
    responses((status = OK, body = Diff)),
)]
pub(super) async fn get_task_diff(target: TaskTarget) -> JsonResult<Diff> {
    let (tasks, id) = target.find().await?;
    let diff = tasks.diff(&id).await?;
    Ok(Json(Diff { diff: diff.diff, is_cut: diff.is_cut }))
}

/// Steer a running task, or continue one that has ended.
///
/// It keeps its contract, schema and limits unless the message brings its own. The text answers a question that
/// waits, and a request that waits is denied.
#[utoipa::path(
    post, path = "/projects/{id}/tasks/{task}/messages", params(("id" = String, Path), ("task" = String, Path)),
    request_body = SendMessage, responses((status = ACCEPTED, body = TaskView)),
)]
pub(super) async fn send_to_task(target: TaskTarget, Body(body): Body<SendMessage>) -> Accepted<TaskView> {
    let (tasks, id) = target.find().await?;
    let session = tasks.session(&id).await?;
    // A message that is sent again must not answer what the task has asked since.
    let sent = |session: &Session| Some(session.turn(body.id.as_ref()?)?.message.text.clone());
    match session.inspect(sent).await?.zip(body.id.clone()) {
        Some((text, message)) if session.mask().tells_apart(&text, &body.text) => Err(Error::IdReused(message).into()),
        Some(_) => accepted(tasks.get(&id).await?),
        None => accepted(tasks.send(&id, body.into()).await?),
    }
}

/// Answer a task's permission request or question. Refused with `stale` or `already_answered`.
#[utoipa::path(
    post, path = "/projects/{id}/tasks/{task}/answer", params(("id" = String, Path), ("task" = String, Path)),
    request_body = AnswerTask, responses((status = OK, body = TaskView)),
)]
pub(super) async fn answer_task(target: TaskTarget, Body(body): Body<AnswerTask>) -> JsonResult<TaskView> {
    let (tasks, id) = target.find().await?;
    body.give_to(&tasks.session(&id).await?).await?;
    Ok(Json(tasks.get(&id).await?.into()))
}

/// Try a failed task again from where it stopped.
#[utoipa::path(
    post, path = "/projects/{id}/tasks/{task}/resume", params(("id" = String, Path), ("task" = String, Path)),
    responses((status = ACCEPTED, body = TaskView)),
)]
pub(super) async fn resume_task(target: TaskTarget) -> Accepted<TaskView> {
    let (tasks, id) = target.find().await?;
    accepted(tasks.resume(&id).await?)
}

/// End a task's turns and commands, or take it out of the merge queue. Its work stays in its checkout.
#[utoipa::path(
    post, path = "/projects/{id}/tasks/{task}/cancel", params(("id" = String, Path), ("task" = String, Path)),
    responses((status = OK, body = TaskView)),
)]
pub(super) async fn cancel_task(target: TaskTarget) -> JsonResult<TaskView> {
    let (tasks, id) = target.find().await?;
    tasks.cancel(slice::from_ref(&id)).await?;
    Ok(Json(tasks.get(&id).await?.into()))
}

/// Put a task that is done into the merge queue, behind the caller's unlanded tasks that it builds on.
///
/// The answer has them all, in that order. Each ends as `landed`, or as `done` with `held_back`.
#[utoipa::path(
    post, path = "/projects/{id}/tasks/{task}/land", params(("id" = String, Path), ("task" = String, Path), LandTask),
    responses((status = ACCEPTED, body = TaskList)),
)]
pub(super) async fn land_task(target: TaskTarget, Params(land): Params<LandTask>) -> Accepted<TaskList> {
    let (tasks, id) = target.find().await?;
    let row = tasks.get(&id).await?;
    if !row.is_landing && !matches!(row.state, TaskState::Done | TaskState::Landed) {
        let why = format!("{id} is {}, and only a task that is done can be landed", row.state.name());
        return Err(sprag_tasks::Error::Refused(why).into());
    }
    let mut rows = Vec::new();
    let ids = slice::from_ref(&id);
    for id in if land.gate == Some(true) { tasks.land_through_gate(ids).await? } else { tasks.land(ids).await? } {
        rows.push(tasks.get(&id).await?);
    }
    accepted(rows)
}

/// Remove a task with its checkout, its branch and its session. It is `refused` if work would be lost.
#[utoipa::path(
    delete, path = "/projects/{id}/tasks/{task}", params(("id" = String, Path), ("task" = String, Path), RemoveTask),
    responses((status = NO_CONTENT)),
)]
pub(super) async fn remove_task(
    target: TaskTarget,
    Params(remove): Params<RemoveTask>,
) -> Result<StatusCode, ApiError> {
    let (tasks, id) = target.find().await?;
    tasks.remove(&id, remove.force == Some(true)).await?;
    Ok(StatusCode::NO_CONTENT)
}
