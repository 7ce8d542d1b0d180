//! Listing, finding, reading and searching files.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_engine::{Content, Entry, Error, LineMatch, Symbol};
use sprag_server::{Caller, JsonResult, Params};

use crate::directory::Directory;
use crate::state::OpenCode;

const DEFAULT_FOUND_PATHS: usize = 10;
const DEFAULT_FOUND_LINES: usize = 100;

#[derive(Deserialize)]
pub(super) struct At {
    path: String,
}

pub(super) async fn list(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(at): Params<At>,
) -> JsonResult<Vec<Value>> {
    let node = |Entry { path, is_folder, is_ignored }| {
        let (kind, slash) = if is_folder { ("directory", "/") } else { ("file", "") };
        json!({
            "name": path.rsplit('/').next(), "path": format!("{path}{slash}"),
            "absolute": Path::new(&directory).join(&path), "type": kind, "ignored": is_ignored,
        })
    };
    Ok(Json(app.server.files(&caller, &directory).await?.list(&at.path).await?.into_iter().map(node).collect()))
}

pub(super) async fn content(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(at): Params<At>,
) -> JsonResult {
    Ok(Json(match app.server.files(&caller, &directory).await?.read(&at.path).await? {
        Some(Content::Text(text)) => json!({"type": "text", "content": text}),
        Some(Content::Binary { bytes, mime }) => {
            json!({"type": "binary", "content": BASE64_STANDARD.encode(bytes), "encoding": "base64", "mimeType": mime})
        }
        // Clients open a deleted file to draw its diff, and OpenCode answers so.
        None => json!({"type": "text", "content": ""}),
    }))
}

#[derive(Deserialize)]
pub(super) struct Search {
    pattern: String,
    /// Sprag's own parameter.
    limit: Option<usize>,
}

pub(super) async fn search(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(search): Params<Search>,
) -> JsonResult<Vec<Value>> {
    let shape = |LineMatch { path, number, offset, text, ranges }| {
        let submatches = ranges
            .into_iter()
            .map(|it| json!({"match": {"text": text.get(it.clone())}, "start": it.start, "end": it.end}));
        json!({
            "path": {"text": path}, "lines": {"text": text}, "line_number": number, "absolute_offset": offset,
            "submatches": submatches.collect::<Vec<_>>(),
        })
    };
    let files = app.server.files(&caller, &directory).await?;
    let lines = files.search(&search.pattern, search.limit.unwrap_or(DEFAULT_FOUND_LINES)).await?;
    Ok(Json(lines.into_iter().map(shape).collect()))
}

#[derive(Deserialize)]
pub(super) struct Find {
    #[serde(default)]
    query: String,
    /// `file` or `directory`.
    #[serde(rename = "type")]
    kind: Option<String>,
    dirs: Option<bool>,
    limit: Option<usize>,
}

pub(super) async fn symbols(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(find): Params<Find>,
) -> JsonResult<Vec<Value>> {
    let shape = |Symbol { name, kind, uri, range, .. }| {
        let location = json!({"uri": uri, "range": range});
        json!({"name": name, "kind": kind, "location": location})
    };
    Ok(Json(app.server.files(&caller, &directory).await?.symbols(&find.query).await?.into_iter().map(shape).collect()))
}

pub(super) async fn find(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Params(Find { query, kind, dirs, limit }): Params<Find>,
) -> JsonResult<Vec<String>> {
    let files = match app.server.files(&caller, &directory).await {
        // A folder picker asks about a path while it is being typed.
        Err(Error::NotFound(_)) => return Ok(Json(Vec::new())),
        files => files?,
    };
    let wants_folders = kind.map(|kind| kind == "directory").or(dirs.filter(|dirs| !dirs));
    let is_wanted = move |path: &str| wants_folders.is_none_or(|wanted| path.ends_with('/') == wanted);
    Ok(Json(files.find(&query, is_wanted, limit.unwrap_or(DEFAULT_FOUND_PATHS)).await?))
}

pub(super) async fn find_located(
    app: State<OpenCode>,
    caller: Caller,
    directory: Directory,
    params: Params<Find>,
) -> JsonResult {
    let folder = app.folders.at(&directory.0).await;
    let Json(paths) = find(app, caller, directory, params).await?;
    let entry = |path: &String| json!({"path": path, "type": if path.ends_with('/') { "directory" } else { "file" }});
    let location =
        json!({"directory": folder.directory, "project": {"id": folder.project, "directory": folder.root()}});
    Ok(Json(json!({"location": location, "data": paths.iter().map(entry).collect::<Vec<_>>()})))
}
