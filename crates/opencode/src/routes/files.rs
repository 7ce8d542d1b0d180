//! The routes behind `@file`.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;
use sprag_engine::{Error, Paths};
use sprag_server::{JsonResult, Params};

use crate::directory::Directory;
use crate::state::OpenCode;

const MAX_FOUND: usize = 200;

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

impl Find {
    /// Relative paths, the best first. A folder's ends in a slash. Blocks.
    fn search(self, directory: &str) -> Vec<String> {
        let kind = self.kind.as_deref().or((self.dirs == Some(false)).then_some("file"));
        let is_wanted = |path: &&String| kind.is_none_or(|kind| path.ends_with('/') == (kind == "directory"));
        let limit = self.limit.unwrap_or(10).min(MAX_FOUND);
        Paths::walk(directory).matching(&self.query).filter(is_wanted).take(limit).cloned().collect()
    }
}

pub(super) async fn find(Directory(directory): Directory, Params(find): Params<Find>) -> JsonResult<Vec<String>> {
    Ok(Json(tokio::task::spawn_blocking(move || find.search(&directory)).await.map_err(Error::from)?))
}

pub(super) async fn find_located(
    State(app): State<OpenCode>,
    directory: Directory,
    params: Params<Find>,
) -> JsonResult {
    let folder = app.folders.at(&directory.0).await;
    let Json(paths) = find(directory, params).await?;
    let entry = |path: &String| json!({"path": path, "type": if path.ends_with('/') { "directory" } else { "file" }});
    let location =
        json!({"directory": folder.directory, "project": {"id": folder.project, "directory": folder.root()}});
    Ok(Json(json!({"location": location, "data": paths.iter().map(entry).collect::<Vec<_>>()})))
}
