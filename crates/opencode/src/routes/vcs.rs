//! A repository's branch, and what has changed in it.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_engine::Error;
use sprag_server::{ApiError, Caller, JsonResult, Params};

use crate::directory::Directory;
use crate::git::{git, git_line};
use crate::shape::{file_diff, split_by_file, without_nulls};
use crate::state::OpenCode;

/// Each untracked file costs a run of git, so later ones are listed without their contents.
const MAX_UNTRACKED_PATCHES: usize = 200;
const MAX_UNTRACKED_PATCH_BYTES: usize = 8 << 20;
const MAX_UNTRACKED_FILES: usize = 5000;

pub(super) async fn branch(Directory(directory): Directory) -> JsonResult {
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

pub(super) async fn status(app: State<OpenCode>, caller: Caller, directory: Directory) -> JsonResult<Vec<Value>> {
    let mut files = diff(app, caller, directory, Params(DiffQuery::default())).await?;
    files.iter_mut().filter_map(Value::as_object_mut).for_each(|file| drop(file.remove("patch")));
    Ok(files)
}

/// The same as `status`, under older names.
pub(super) async fn file_status(app: State<OpenCode>, caller: Caller, directory: Directory) -> JsonResult<Vec<Value>> {
    let shape = |it: &Value| {
        let (added, removed) = (&it["additions"], &it["deletions"]);
        json!({"path": it["file"], "added": added, "removed": removed, "status": it["status"]})
    };
    Ok(Json(status(app, caller, directory).await?.iter().map(shape).collect()))
}

pub(super) async fn raw_diff(
    app: State<OpenCode>,
    caller: Caller,
    directory: Directory,
) -> Result<impl IntoResponse, ApiError> {
    let files = diff(app, caller, directory, Params(DiffQuery::default())).await?;
    let patch: String = files.iter().filter_map(|file| file["patch"].as_str()).collect();
    Ok(([(header::CONTENT_TYPE, "text/x-diff; charset=utf-8")], patch))
}

/// A file that may not be searched is listed without its patch.
pub(super) async fn diff(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(compare): Params<DiffQuery>,
) -> JsonResult<Vec<Value>> {
    let access = match app.server.files(&caller, &directory).await {
        Err(Error::NotFound(_)) => return Ok(Json(Vec::new())),
        access => access?,
    };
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
    let (mask, may_show) = (access.mask(), access.may_show());
    let shape = |(name, status, patch): &(String, &str, String)| {
        let mut file = file_diff(name, status, &mask.masked(patch));
        if !may_show(name) {
            file["patch"] = "".into();
        }
        file
    };
    Ok(Json(files.iter().filter(|(name, ..)| access.may_name(name)).map(shape).collect()))
}
