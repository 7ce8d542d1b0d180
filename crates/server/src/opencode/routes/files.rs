//! Finds files by a few letters of their names, for `@file`.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use ignore::WalkBuilder;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};
use serde::Deserialize;
use serde_json::json;
use sprag_engine::Error;

use super::Answer;
use crate::extract::Params;
use crate::opencode::place::Directory;
use crate::state::App;

const MAX_WALKED: usize = 200_000;
const MAX_WALK_TIME: Duration = Duration::from_secs(2);
const MAX_FOUND: usize = 200;
const MAX_QUERY_CHARS: usize = 200;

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
        let deadline = Instant::now() + MAX_WALK_TIME;
        let walk = WalkBuilder::new(directory)
            .hidden(false)
            .require_git(false)
            .filter_entry(|it| it.file_name() != ".git")
            .build();
        let paths =
            walk.flatten().skip(1).take(MAX_WALKED).take_while(|_| Instant::now() < deadline).filter_map(|entry| {
                let (path, is_folder) =
                    (entry.path().strip_prefix(directory).ok()?.to_str()?, entry.file_type()?.is_dir());
                kind.is_none_or(|kind| is_folder == (kind == "directory"))
                    .then(|| format!("{path}{}", if is_folder { "/" } else { "" }))
            });
        let query: String = self.query.chars().take(MAX_QUERY_CHARS).collect();
        let pattern = Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut found = pattern.match_list(paths, &mut Matcher::new(Config::DEFAULT.match_paths()));
        found.sort_by(|(a, a_score), (b, b_score)| (b_score, a.len(), a).cmp(&(a_score, b.len(), b)));
        found.into_iter().take(self.limit.unwrap_or(10).min(MAX_FOUND)).map(|(path, _)| path).collect()
    }
}

pub(super) async fn find(Directory(directory): Directory, Params(find): Params<Find>) -> Answer<Vec<String>> {
    Ok(Json(tokio::task::spawn_blocking(move || find.search(&directory)).await.map_err(Error::from)?))
}

pub(super) async fn find_located(State(app): State<App>, directory: Directory, params: Params<Find>) -> Answer {
    let place = app.places.at(&directory.0).await;
    let Json(paths) = find(directory, params).await?;
    let entry = |path: &String| json!({"path": path, "type": if path.ends_with('/') { "directory" } else { "file" }});
    let location = json!({"directory": place.directory, "project": {"id": place.project, "directory": place.root()}});
    Ok(Json(json!({"location": location, "data": paths.iter().map(entry).collect::<Vec<_>>()})))
}
