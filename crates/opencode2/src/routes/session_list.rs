//! Lists of sessions.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_core::{Status, Summary};
use sprag_engine::Query;
use sprag_opencode::OpenCode;
use sprag_opencode::shared::Folder;
use sprag_server::{ApiError, Caller, JsonResult, Params};

use super::data;
use crate::cursor::{Order, Page, cursor};
use crate::shape::listed_session;

#[derive(Deserialize, Serialize)]
pub(super) struct Filter {
    order: Option<Order>,
    search: Option<String>,
    /// `null` asks for the sessions that have none.
    #[serde(rename = "parentID")]
    parent: Option<String>,
    archived: Option<bool>,
    directory: Option<String>,
    project: Option<String>,
    subpath: Option<String>,
}

impl Filter {
    fn admits(&self, summary: &Summary) -> bool {
        self.archived.is_none_or(|archived| archived == summary.archived_at.is_some())
            && self.search.as_ref().is_none_or(|text| summary.title.to_lowercase().contains(&text.to_lowercase()))
    }

    fn admits_folder(&self, folder: &Folder) -> bool {
        self.project.as_ref().is_none_or(|project| *project == folder.project)
            && self.subpath.as_ref().is_none_or(|path| Path::new(path) == Path::new(folder.relative()))
    }
}

pub(super) async fn list(
    State(app): State<OpenCode>,
    caller: Caller,
    Params(page): Params<Page>,
    Params(filter): Params<Filter>,
) -> JsonResult {
    let (filter, skipped) = page.resume((filter, 0_usize))?;
    let (roots, end) = (filter.parent.as_deref() == Some("null"), skipped.saturating_add(page.limit()));
    let parent =
        filter.parent.as_ref().filter(|_| !roots).map(|id| id.parse()).transpose().map_err(ApiError::invalid)?;
    let real = |named: &String| Path::new(named).canonicalize().map_or(named.clone(), |it| it.to_string_lossy().into());
    let mut query = Query {
        principal: caller.principal,
        directory: filter.directory.as_ref().map(real),
        parent,
        roots,
        ..Query::default()
    };
    // The folders of tasks and of the gate are Sprag's own, so their sessions are listed only for whoever names them.
    let shows_checkouts = query.directory.is_some() || query.parent.is_some();
    let mut found = Vec::new();
    loop {
        let listed = app.engine.sessions(query.clone()).await?;
        for summary in listed.sessions.into_iter().filter(|summary| filter.admits(summary)) {
            if shows_checkouts || !Path::new(&summary.directory).starts_with(app.engine.data_dir()) {
                let folder = app.folders.at(&summary.directory).await;
                found.extend(filter.admits_folder(&folder).then_some((summary, folder)));
            }
        }
        query.before = listed.next;
        if query.before.is_none() || (found.len() > end && filter.order != Some(Order::Asc)) {
            break;
        }
    }
    if filter.order == Some(Order::Asc) {
        found.reverse();
    }
    let sessions = found.iter().take(end).skip(skipped).map(|(summary, folder)| listed_session(summary, folder));
    let next = (found.len() > end).then(|| cursor(&(&filter, end)));
    Ok(Json(json!({"data": Vec::from_iter(sessions), "cursor": {"previous": null, "next": next}})))
}

pub(super) async fn active(State(app): State<OpenCode>, Caller { principal }: Caller) -> JsonResult {
    let busy = app.engine.all_sessions(Query { with_work: true, principal, ..Query::default() }).await?;
    let running = busy.iter().filter(|summary| matches!(summary.status, Status::Running | Status::WaitingPermission));
    Ok(data(running.map(|summary| (summary.id.as_str(), json!({"type": "running"}))).collect::<Value>()))
}
