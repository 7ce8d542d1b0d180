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
/// In one form, whatever the user has set for their own diffs.
const DIFF: [&str; 9] = [
    "diff",
    "--no-ext-diff",
    "--no-textconv",
    "--no-renames",
    "--no-color",
    "--relative",
    "--ignore-submodules=dirty",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

pub(super) async fn branch(Directory(directory): Directory) -> JsonResult {
    let branch = current_branch(&directory).await;
    let default = default_branch(&directory).await.map(|name| name.trim_start_matches("origin/").to_owned());
    Ok(Json(without_nulls(json!({"branch": branch, "default_branch": default}))))
}

pub async fn current_branch(directory: &str) -> Option<String> {
    git_line(directory, &["branch", "--show-current"]).await
}

/// Where `HEAD` left a branch.
pub async fn merge_base(directory: &str, branch: &str) -> Option<String> {
    git_line(directory, &["merge-base", "--end-of-options", branch, "HEAD"]).await
}

/// Local and remote ones, the latest first.
pub async fn branches(directory: &str) -> Vec<String> {
    let list = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:short)", "refs/heads", "refs/remotes"];
    git(directory, &list).await.unwrap_or_default().lines().map(Into::into).collect()
}

pub async fn default_branch(directory: &str) -> Option<String> {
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

pub(super) async fn diff(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(compare): Params<DiffQuery>,
) -> JsonResult<Vec<Value>> {
    let branch = if compare.mode.as_deref() == Some("branch") { default_branch(&directory).await } else { None };
    let base = match branch {
        Some(branch) => merge_base(&directory, &branch).await,
        None => None,
    };
    let compare = Comparison { base, is_committed: false, context: compare.context };
    Ok(Json(changed_files(&app, &caller, directory, compare).await?))
}

#[derive(Default)]
pub struct Comparison {
    /// The commit to compare with, in place of `HEAD`.
    pub base: Option<String>,
    /// Leaves out what has not been committed.
    pub is_committed: bool,
    /// Lines around each change.
    pub context: Option<u32>,
}

/// A file that may not be searched is listed without its patch.
pub async fn changed_files(
    app: &OpenCode,
    caller: &Caller,
    directory: String,
    compare: Comparison,
) -> Result<Vec<Value>, Error> {
    let access = match app.server.files(caller, &directory).await {
        Err(Error::NotFound(_)) => return Ok(Vec::new()),
        access => access?,
    };
    let range = [compare.base.as_deref().unwrap_or("HEAD"), if compare.is_committed { "..HEAD" } else { "" }].concat();
    let (base, context) = (&*range, format!("--unified={}", compare.context.unwrap_or(3)));
    let run = async |args: &[&str]| git(&directory, &[&DIFF, args].concat()).await.unwrap_or_default();
    let mut files = tracked_files(&run(&["--raw", "-z", "--patch", &context, base, "--"]).await);
    let untracked = git(&directory, &["ls-files", "--others", "--exclude-standard", "-z"]).await.unwrap_or_default();
    let mut shown_bytes = 0;
    for (n, name) in
        untracked.split_terminator('\0').take(if compare.is_committed { 0 } else { MAX_UNTRACKED_FILES }).enumerate()
    {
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
    Ok(files.iter().filter(|(name, ..)| access.may_name(name)).map(shape).collect())
}

/// The name, status and patch of each file in the output of `git diff --raw -z --patch`.
///
/// Names and patches are paired by their order, and the name decides whether a patch is shown. So both must come from one
/// run of git: a file that changed between two runs would give each later name its neighbour's patch.
fn tracked_files(output: &str) -> Vec<(String, &'static str, String)> {
    let (records, patches) = output.split_once("\0\0").unwrap_or((output, ""));
    let (records, mut patches) = (Vec::from_iter(records.split('\0')), split_by_file(patches));
    let file = |[record, name]: &[&str; 2]| {
        let (status, parts) = match record.chars().last() {
            Some('A') => ("added", 1),
            Some('D') => ("deleted", 1),
            // A change of type is shown as a deletion and an addition.
            Some('T') => ("modified", 2),
            _ => ("modified", 1),
        };
        (name.to_string(), status, patches.by_ref().take(parts).collect())
    };
    records.as_chunks().0.iter().map(file).collect()
}
