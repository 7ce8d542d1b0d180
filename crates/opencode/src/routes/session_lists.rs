//! Lists of sessions.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_core::Summary;
use sprag_engine::{Error, Query};
use sprag_server::{ApiError, Caller, JsonResult, Params, Target};

use crate::directory::Directory;
use crate::shape::listed_session;
use crate::state::OpenCode;

const DEFAULT_LISTED: usize = 100;
const MAX_LISTED: usize = 10_000;

async fn listed(app: &OpenCode, summaries: Vec<Summary>) -> JsonResult<Vec<Value>> {
    let mut sessions = Vec::new();
    for summary in summaries {
        sessions.push(listed_session(&summary, &*app.folders.at(&summary.directory).await));
    }
    Ok(Json(sessions))
}

#[derive(Deserialize)]
pub(super) struct List {
    /// With either of these, the list covers a part of the repository instead of one folder.
    scope: Option<String>,
    path: Option<String>,
    roots: Option<bool>,
    start: Option<f64>,
    search: Option<String>,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(list): Params<List>,
) -> JsonResult<Vec<Value>> {
    let folder = app.folders.at(&directory).await;
    let worktree = folder.worktree.as_ref().filter(|_| list.scope.is_some() || list.path.is_some());
    let below = worktree.map(|root| Path::new(root).join(list.path.as_deref().unwrap_or_default()));
    let is_below = |it: &Summary| below.as_ref().is_none_or(|below| Path::new(&it.directory).starts_with(below));
    let directory = below.is_none().then_some(directory);
    listed(&app, list.find(&app, caller, directory, list.limit(), is_below).await?).await
}

impl List {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED)
    }

    async fn find(
        &self,
        app: &OpenCode,
        Caller { principal }: Caller,
        directory: Option<String>,
        limit: usize,
        is_wanted: impl Fn(&Summary) -> bool,
    ) -> Result<Vec<Summary>, Error> {
        let search = self.search.as_deref().unwrap_or_default().to_lowercase();
        let fits = |summary: &Summary| {
            is_wanted(summary)
                && summary.updated_at.0 as f64 >= self.start.unwrap_or(0.0)
                && summary.title.to_lowercase().contains(&search)
        };
        let mut query = Query { principal, directory, roots: self.roots == Some(true), ..Query::default() };
        let mut found = Vec::new();
        loop {
            let page = app.engine.sessions(query.clone()).await?;
            found.extend(page.sessions.into_iter().filter(fits));
            query.before = page.next;
            if query.before.is_none() || found.len() >= limit {
                found.truncate(limit);
                return Ok(found);
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct ListAll {
    /// Without it, every folder's sessions are listed.
    directory: Option<String>,
    archived: Option<bool>,
    /// Only sessions that were last changed before this time.
    cursor: Option<f64>,
}

/// The sessions of all projects. Those of tasks and the gate are left out, since their folders are Sprag's own.
pub(super) async fn list_all(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(list): Params<List>,
    Params(all): Params<ListAll>,
) -> Result<impl IntoResponse, ApiError> {
    let is_wanted = |summary: &Summary| {
        (all.archived == Some(true) || summary.archived_at.is_none_or(|at| at.0 == 0))
            && all.cursor.is_none_or(|cursor| (summary.updated_at.0 as f64) < cursor)
            && !Path::new(&summary.directory).starts_with(app.engine.data_dir())
    };
    let directory = all.directory.as_ref().filter(|named| !named.is_empty()).map(|_| directory);
    let mut found = list.find(&app, caller, directory, list.limit() + 1, is_wanted).await?;
    let has_more = found.len() > list.limit();
    found.truncate(list.limit());
    let cursor = found.last().filter(|_| has_more).map(|last| ("x-next-cursor", last.updated_at.0.to_string()));
    let mut sessions = Vec::new();
    for summary in found {
        let folder = app.folders.at(&summary.directory).await;
        let mut session = listed_session(&summary, &folder);
        session["project"] = json!({"id": folder.project, "worktree": folder.root()});
        sessions.push(session);
    }
    Ok((AppendHeaders(cursor), Json(sessions)))
}

pub(super) async fn children(State(app): State<OpenCode>, target: Target) -> JsonResult<Vec<Value>> {
    let parent = Some(target.session().await?.id().clone());
    listed(&app, app.engine.all_sessions(Query { parent, ..Query::default() }).await?).await
}
