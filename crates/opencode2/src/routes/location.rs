//! The server, and a folder with its project, its files and its repository.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_engine::Entry;
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{
    Comparison, Directory, branches, changed_files, current_branch, default_branch, merge_base, projects, without_nulls,
};
use sprag_server::{ApiError, Caller, JsonResult, Params};

use super::located;

/// The release whose API this is. Clients warn of a server that has another.
const API_VERSION: &str = "2.2.5";

pub(super) async fn server(headers: HeaderMap) -> Json<Value> {
    let url = headers.get(header::HOST).and_then(|host| host.to_str().ok()).map(|host| format!("http://{host}"));
    Json(json!({
        "version": API_VERSION,
        "pid": std::process::id(),
        "urls": Vec::from_iter(url),
        "paths": {"tmp": std::env::temp_dir().to_string_lossy()},
        "capabilities": {"persistentPty": false},
    }))
}

pub(super) async fn get(State(app): State<OpenCode>, Directory(at): Directory) -> Json<Value> {
    let folder = app.folders.at(&at).await;
    Json(
        json!({"directory": at, "project": {"id": folder.project, "directory": folder.root(), "canonical": folder.root()}}),
    )
}

pub(super) async fn list_projects(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    let shape = |mut project: Value| {
        project["canonical"] = project["worktree"].take();
        project["time"]["active"] = project["time"]["updated"].clone();
        without_nulls(project)
    };
    Ok(Json(projects(&app, caller, at).await?.into_iter().map(shape).collect()))
}

#[derive(Deserialize)]
pub(super) struct Within {
    #[serde(default)]
    path: String,
}

pub(super) async fn files(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(at): Directory,
    Params(within): Params<Within>,
) -> JsonResult {
    let shape = |Entry { path, is_folder, .. }| match is_folder {
        true => json!({"path": format!("{path}/"), "type": "directory"}),
        false => json!({"path": path, "type": "file"}),
    };
    let entries = app.server.files(&caller, &at).await?.list(&within.path).await?;
    Ok(located(&at, Vec::from_iter(entries.into_iter().map(shape))))
}

pub(super) async fn branch(State(app): State<OpenCode>, Directory(at): Directory) -> Json<Value> {
    let (current, default) = (current_branch(&at).await, default_branch(&at).await);
    let branch =
        json!({"current": current, "default": default.as_deref().map(|name| name.trim_start_matches("origin/"))});
    let provider = app.folders.at(&at).await.worktree.as_ref().map(|_| "git");
    located(&at, without_nulls(json!({"provider": provider, "branch": without_nulls(branch)})))
}

pub(super) async fn base(Directory(at): Directory) -> Json<Value> {
    let base = |name: String| json!({"name": name.trim_start_matches("origin/"), "ref": name, "source": "default"});
    located(&at, default_branch(&at).await.map(base))
}

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(default)]
    search: String,
    limit: Option<usize>,
}

pub(super) async fn list_branches(
    Directory(at): Directory,
    Params(Search { search, limit }): Params<Search>,
) -> Json<Value> {
    let (names, search) = (branches(&at).await, search.to_lowercase());
    let found = names.iter().filter(|name| name.to_lowercase().contains(&search));
    located(&at, Vec::from_iter(found.take(limit.unwrap_or(usize::MAX))))
}

pub(super) async fn status(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    let mut files = changed_files(&app, &caller, at.clone(), Comparison::default()).await?;
    files.iter_mut().filter_map(Value::as_object_mut).for_each(|file| drop(file.remove("patch")));
    Ok(located(&at, files))
}

#[derive(Deserialize)]
pub(super) struct Compare {
    mode: Mode,
    base: Option<String>,
    context: Option<u32>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Working,
    Branch,
    Committed,
}

pub(super) async fn diff(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(at): Directory,
    Params(Compare { mode, base, context }): Params<Compare>,
) -> JsonResult {
    let branch = match base {
        _ if mode == Mode::Working => None,
        None => default_branch(&at).await,
        base => base,
    };
    let unrelated =
        |name: &str| ApiError::invalid(format!("{name:.200} has no commit in common with HEAD; choose another base"));
    let base = match branch {
        Some(branch) => Some(merge_base(&at, &branch).await.ok_or_else(|| unrelated(&branch))?),
        None => None,
    };
    let comparison = Comparison { base, is_committed: mode == Mode::Committed, context };
    Ok(located(&at, changed_files(&app, &caller, at.clone(), comparison).await?))
}
