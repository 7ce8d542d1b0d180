//! The files in `.claude/rules`. One with `paths` applies only when a file that they match is read or edited.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use crate::library::front_matter;
use crate::walk::{self, WalkMode};
use crate::{ConfigError, jsonc};

const MAX_DEPTH: usize = 8;
/// Further files of one folder are left out.
const MAX_RULES: usize = 500;

pub(super) struct RuleFile {
    pub path: PathBuf,
    /// Empty if it always applies, which is also what is assumed if its front matter cannot be read.
    pub patterns: Vec<String>,
}

pub(super) fn find(claude_folder: &Path) -> Result<Vec<RuleFile>, ConfigError> {
    let paths = walk::files(&claude_folder.join("rules"), WalkMode::Depth(MAX_DEPTH))?;
    let is_rule = |path: &PathBuf| {
        path.file_name().map(|name| name.as_encoded_bytes()).is_some_and(|it| it.ends_with(b".md") && it[0] != b'.')
    };
    let rule = |path: PathBuf| RuleFile { patterns: patterns_in(&path).unwrap_or_default(), path };
    Ok(paths.into_iter().filter(is_rule).take(MAX_RULES).map(rule).collect())
}

fn patterns_in(path: &Path) -> Option<Vec<String>> {
    let document = front_matter::read(path, None).ok()?;
    let front = Value::from(jsonc::parse("", &document.front.text).ok()??);
    let lists = front["paths"].as_array().map_or(std::slice::from_ref(&front["paths"]), Vec::as_slice);
    let mut depth = 0_usize;
    let mut is_separator = |c: char| {
        depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        c == ',' && depth == 0
    };
    let mut patterns = Vec::new();
    for list in lists.iter().filter_map(Value::as_str) {
        // A list in brackets without quotes is not valid YAML, and so arrives as text.
        let list = list.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(list);
        let items = list.split(&mut is_separator).map(|item| item.trim().trim_matches(['"', '\'']));
        patterns.extend(items.filter(|item| !item.is_empty()).map(String::from));
    }
    Some(patterns)
}

impl RuleFile {
    /// `file` is relative to the folder that the patterns start from.
    pub(super) fn matches(&self, file: &Path) -> bool {
        let mut builder = GitignoreBuilder::new("");
        for pattern in &self.patterns {
            // An invalid pattern matches nothing, and the others still count.
            let _ =
                builder.add_line(None, pattern.strip_prefix('.').filter(|it| it.starts_with('/')).unwrap_or(pattern));
        }
        builder.build().is_ok_and(|globs| globs.matched_path_or_any_parents(file, false).is_ignore())
    }
}
