//! The commands that sessions are running: their list, their output, and stopping one.

use axum::extract::State;
use serde::Deserialize;
use sprag_core::CallId;
use sprag_engine::SessionHandle;
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{CallAt, Directory, View};
use sprag_server::{ApiError, Caller, Id, JsonResult, Params, Target};

use super::{DONE, Done, located};
use crate::error::{SHELL, missing};
use crate::shape::{Shell, output_page};

pub(super) async fn list(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    let running = |view: &View| {
        let jobs = view.session.running_jobs().filter(|job| !job.is_ampersand);
        let calls = view.session.open_calls().map(|call| &call.id).chain(jobs.map(|job| &job.call));
        Vec::from_iter(calls.filter_map(|call| Some(Shell::of(&view.find_call(call)?)?.info())))
    };
    Ok(located(&at, app.collect(caller.principal, at.clone(), running).await?))
}

async fn inspect<T>(
    app: &OpenCode,
    caller: &Caller,
    id: &str,
    read: impl FnOnce(&CallAt, &Shell) -> T,
) -> Result<(SessionHandle, CallId, T), ApiError> {
    let (session, call) = Shell::parse_id(id).ok_or_else(|| missing(SHELL))?;
    let session = caller.session(&app.engine, session.as_str()).await.map_err(|_| missing(SHELL))?;
    let look = |view: &View| {
        let at = view.find_call(&call)?;
        Shell::of(&at).map(|shell| read(&at, &shell))
    };
    let found = app.inspect(&session, look).await?.ok_or_else(|| missing(SHELL))?;
    Ok((session, call, found))
}

pub(super) async fn get(State(app): State<OpenCode>, caller: Caller, Id(id): Id) -> JsonResult {
    let (session, _, info) = inspect(&app, &caller, &id, |_, shell| shell.info()).await?;
    Ok(located(session.directory(), info))
}

#[derive(Deserialize)]
pub(super) struct Page {
    cursor: Option<usize>,
    limit: Option<usize>,
}

pub(super) async fn output(
    State(app): State<OpenCode>,
    caller: Caller,
    Id(id): Id,
    Params(page): Params<Page>,
) -> JsonResult {
    let last_output = |at: &CallAt, shell: &Shell| match shell.job {
        Some(job) => job.end.as_ref().map(|end| end.output().to_owned()),
        None => at.call().outcome().map(|outcome| outcome.text.clone()),
    };
    let (session, call, last_output) = inspect(&app, &caller, &id, last_output).await?;
    let (skipped, mut output) = session.placed_output(&call).await?;
    match last_output {
        // The spool is gone, and the log has what counts.
        Some(last) if output.is_empty() => output = last,
        Some(_) => {}
        // A line that is not whole may yet be redrawn, or turn out to hold a secret.
        None => output.truncate(output.rfind('\n').map_or(0, |end| end + 1)),
    }
    let (cursor, limit) = (page.cursor.unwrap_or(0), page.limit.unwrap_or(usize::MAX));
    Ok(located(session.directory(), output_page(&output, skipped, cursor, limit)))
}

/// The TUI offers this whenever a call runs, and ignores the answer.
pub(super) async fn background(State(app): State<OpenCode>, target: Target) -> Done {
    let session = target.session().await?;
    if !session.send_to_background().await? && session.inspect(|it| it.open_calls().next().is_some()).await? {
        app.toast(&session, "Only a running command with no timeout of its own can go to the background.", "info");
    }
    DONE
}

/// A command that its turn is waiting for is stopped by cancelling that turn.
pub(super) async fn stop(State(app): State<OpenCode>, caller: Caller, Id(id): Id) -> Done {
    let running =
        |at: &CallAt, shell: &Shell| shell.end().is_none().then(|| (shell.job.map(|job| job.id), at.turn.id().clone()));
    match inspect(&app, &caller, &id, running).await {
        Ok((session, _, Some((Some(job), _)))) => session.stop_job(job).await?,
        Ok((session, _, Some((None, turn)))) => session.cancel_turn(&turn).await?,
        Err(error) if error.code != SHELL => return Err(error),
        // As in OpenCode, what is not running needs no stopping.
        _ => {}
    }
    DONE
}
