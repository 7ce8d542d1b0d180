//! Folders, and the projects that they belong to.

use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use sprag_core::Millis;
use sprag_engine::{Error, UsedFolder};
use sprag_server::{Caller, JsonResult};

use crate::directory::Directory;
use crate::folder::Folder;
use crate::shape::without_nulls;
use crate::state::OpenCode;

/// Each costs a run of git, so only the most recently used folders are looked at.
const MAX_LISTED_FOLDERS: usize = 200;

pub(super) async fn path(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let (env, folder) = (app.engine.env(), app.folders.at(&directory).await);
    let text = |path: Option<std::path::PathBuf>| path.unwrap_or_default().to_string_lossy().into_owned();
    Ok(Json(json!({
        "home": text(env.home().map(Into::into)), "state": text(env.data_dir().ok()), "config": text(env.config_dir()),
        "worktree": folder.root(), "directory": directory,
    })))
}

pub(super) async fn current(State(app): State<OpenCode>, Directory(directory): Directory) -> Json<Value> {
    let now = sprag_engine::now();
    Json(project(&*app.folders.at(&directory).await, now, now, &[]))
}

fn project(folder: &Folder, created: Millis, updated: Millis, sandboxes: &[&str]) -> Value {
    without_nulls(json!({
        "id": folder.project, "worktree": folder.root(), "vcs": folder.worktree.as_ref().map(|_| "git"),
        "time": {"created": created, "updated": updated}, "sandboxes": sandboxes,
    }))
}

/// The projects in which the caller has sessions, and that of the request's folder.
pub(super) async fn list(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> JsonResult<Vec<Value>> {
    Ok(Json(projects(&app, caller, directory).await?))
}

pub async fn projects(app: &OpenCode, caller: Caller, directory: String) -> Result<Vec<Value>, Error> {
    let (mut used, now) = (app.engine.used_folders(caller.principal).await?, sprag_engine::now());
    used.truncate(MAX_LISTED_FOLDERS);
    if used.iter().all(|folder| folder.directory != directory) {
        used.push(UsedFolder { directory, first_used_at: now, last_used_at: now });
    }
    let mut projects: Vec<Vec<(Arc<Folder>, UsedFolder)>> = Vec::new();
    for used in used.into_iter().filter(|used| Path::new(&used.directory).is_dir()) {
        let folder = app.folders.at(&used.directory).await;
        match projects.iter_mut().find(|folders| folders[0].0.shares_project_with(&folder)) {
            Some(folders) => folders.push((folder, used)),
            None => projects.push(vec![(folder, used)]),
        }
    }
    Ok(projects.iter().filter_map(|folders| joined(folders)).collect())
}

/// OpenCode makes one project of a repository's clones and worktrees, and calls all but the first its sandboxes.
fn joined(folders: &[(Arc<Folder>, UsedFolder)]) -> Option<Value> {
    let is_linked = |folder: &Folder| Path::new(folder.root()).join(".git").is_file();
    let (main, _) = folders.iter().min_by_key(|(folder, used)| (is_linked(folder), used.first_used_at))?;
    let places = folders.iter().filter_map(|(folder, _)| folder.worktree.as_deref());
    let mut sandboxes: Vec<_> = places.filter(|place| *place != main.root()).collect();
    sandboxes.sort_unstable();
    sandboxes.dedup();
    let created = folders.iter().map(|(_, used)| used.first_used_at).min()?;
    Some(project(main, created, folders.iter().map(|(_, used)| used.last_used_at).max()?, &sandboxes))
}

pub(super) async fn directories(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    Ok(Json(json!([{"directory": app.folders.at(&directory).await.worktree.as_ref().unwrap_or(&directory)}])))
}
