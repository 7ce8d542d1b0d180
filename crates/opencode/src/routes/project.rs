//! The folder, its repository, and what has changed in it.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_server::{JsonResult, Params};

use crate::directory::Directory;
use crate::git::{git, git_line};
use crate::shape::{file_diff, split_by_file, without_nulls};
use crate::state::OpenCode;

/// Each untracked file costs a run of git, so later ones are listed without their contents.
const MAX_UNTRACKED_PATCHES: usize = 200;
const MAX_UNTRACKED_PATCH_BYTES: usize = 8 << 20;
const MAX_UNTRACKED_FILES: usize = 5000;

pub(super) async fn path(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let (env, folder) = (app.engine.env(), app.folders.at(&directory).await);
    let text = |path: Option<std::path::PathBuf>| path.unwrap_or_default().to_string_lossy().into_owned();
    Ok(Json(json!({
        "home": text(env.home().map(Into::into)), "state": text(env.data_dir().ok()), "config": text(env.config_dir()),
        "worktree": folder.root(), "directory": directory,
    })))
}

pub(super) async fn current(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let (folder, now) = (app.folders.at(&directory).await, sprag_engine::now());
    Ok(Json(without_nulls(json!({
        "id": folder.project, "worktree": folder.root(), "vcs": folder.worktree.as_ref().map(|_| "git"),
        "time": {"created": now, "updated": now}, "sandboxes": [],
    }))))
}

pub(super) async fn directories(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    Ok(Json(json!([{"directory": app.folders.at(&directory).await.worktree.as_ref().unwrap_or(&directory)}])))
}

pub(super) async fn vcs(Directory(directory): Directory) -> JsonResult {
    let branch = git_line(&directory, &["branch", "--show-current"]).await;
    let default = default_branch(&directory).await.map(|name| name.trim_start_matches("origin/").to_owned());
    Ok(Json(without_nulls(json!({"branch": branch, "default_branch": default}))))
}

async fn default_branch(directory: &str) -> Option<String> {
    match git_line(directory, &["symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"]).await {
        None => git_line(directory, &["branch", "--list", "--format=%(refname:short)", "main", "master"]).await,
        remote => remote,
    }
}

#[derive(Default, Deserialize)]
pub(super) struct DiffQuery {
    /// `branch` compares with where the branch left the default one; anything else with `HEAD`.
    mode: Option<String>,
    context: Option<u32>,
}

pub(super) async fn status(app: State<OpenCode>, directory: Directory) -> JsonResult<Vec<Value>> {
    let mut files = diff(app, directory, Params(DiffQuery::default())).await?;
    files.iter_mut().filter_map(Value::as_object_mut).for_each(|file| drop(file.remove("patch")));
    Ok(files)
}

pub(super) async fn diff(
    State(app): State<OpenCode>,
    Directory(directory): Directory,
    Params(compare): Params<DiffQuery>,
) -> JsonResult<Vec<Value>> {
    let fork = match (compare.mode.as_deref(), default_branch(&directory).await) {
        (Some("branch"), Some(default)) => {
            git_line(&directory, &["merge-base", "--end-of-options", &default, "HEAD"]).await
        }
        _ => None,
    };
    let (base, context) = (fork.as_deref().unwrap_or("HEAD"), format!("--unified={}", compare.context.unwrap_or(3)));
    let plain = [
        "diff",
        "--no-ext-diff",
        "--no-textconv",
        "--no-renames",
        "--no-color",
        "--relative",
        "--ignore-submodules=dirty",
    ];
    let run = async |args: &[&str]| git(&directory, &[&plain, args].concat()).await.unwrap_or_default();
    let (names, patches) = (run(&["--name-status", "-z", base, "--"]).await, run(&[&context, base, "--"]).await);
    let (names, mut patches) = (names.split_terminator('\0').collect::<Vec<_>>(), split_by_file(&patches));
    let mut files = Vec::new();
    for [letter, name] in names.as_chunks().0 {
        let status = match *letter {
            "A" => "added",
            "D" => "deleted",
            _ => "modified",
        };
        // A change of type is shown as a deletion and an addition.
        files.push((
            name.to_string(),
            status,
            patches.by_ref().take(if *letter == "T" { 2 } else { 1 }).collect::<String>(),
        ));
    }
    let untracked = git(&directory, &["ls-files", "--others", "--exclude-standard", "-z"]).await.unwrap_or_default();
    let mut shown_bytes = 0;
    for (n, name) in untracked.split_terminator('\0').take(MAX_UNTRACKED_FILES).enumerate() {
        let has_room = n < MAX_UNTRACKED_PATCHES && shown_bytes < MAX_UNTRACKED_PATCH_BYTES;
        let patch = if has_room { run(&["--no-index", "--", "/dev/null", name]).await } else { String::new() };
        shown_bytes += patch.len();
        files.push((name.into(), "added", patch));
    }
    let mask = app.engine.mask(&directory);
    files.iter_mut().for_each(|(_, _, patch)| mask.hide(patch));
    Ok(Json(files.iter().map(|(name, status, patch)| file_diff(name, status, patch)).collect()))
}
