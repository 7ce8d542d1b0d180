//! Finds files by a few letters of their names, for `@file`.

use std::time::{Duration, Instant};

use ignore::WalkBuilder;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

const MAX_WALKED: usize = 200_000;
const MAX_WALK_TIME: Duration = Duration::from_secs(2);
const MAX_QUERY_CHARS: usize = 200;

/// The relative paths in a folder that git does not ignore. A folder's ends in a slash.
pub struct Paths(Vec<String>);

impl Paths {
    /// Blocks.
    pub fn walk(directory: &str) -> Self {
        let deadline = Instant::now() + MAX_WALK_TIME;
        let mut walk = WalkBuilder::new(directory);
        walk.hidden(false).require_git(false).filter_entry(|it| it.file_name() != ".git");
        let entries = walk.build().flatten().skip(1).take(MAX_WALKED).take_while(|_| Instant::now() < deadline);
        let path = |entry: ignore::DirEntry| {
            let path = entry.path().strip_prefix(directory).ok()?.to_str()?;
            Some(format!("{path}{}", if entry.file_type()?.is_dir() { "/" } else { "" }))
        };
        Self(entries.filter_map(path).collect())
    }

    /// The best first. Blocks.
    pub fn matching(&self, query: &str) -> impl Iterator<Item = &String> + use<'_> {
        let query: String = query.chars().take(MAX_QUERY_CHARS).collect();
        let pattern = Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut found = pattern.match_list(&self.0, &mut Matcher::new(Config::DEFAULT.match_paths()));
        found.sort_by(|(a, a_score), (b, b_score)| (b_score, a.len(), a).cmp(&(a_score, b.len(), b)));
        found.into_iter().map(|(path, _)| path)
    }
}
