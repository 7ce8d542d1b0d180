//! Diffs, file by file.

use serde_json::{Value, json};

/// `status` is `added`, `deleted` or `modified`.
pub(crate) fn file_diff(file: &str, status: &str, patch: &str) -> Value {
    let hunks = || patch.lines().skip_while(|line| !line.starts_with("@@"));
    let [additions, deletions] = ['+', '-'].map(|sign| hunks().filter(|line| line.starts_with(sign)).count());
    json!({"file": file, "status": status, "patch": patch, "additions": additions, "deletions": deletions})
}

/// The parts of a git-style diff, one for each file.
pub(crate) fn split_by_file(mut diff: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (first, rest) = diff.split_at(diff.find("\ndiff --git ").map_or(diff.len(), |end| end + 1));
        diff = rest;
        (!first.is_empty()).then_some(first)
    })
}

pub(super) fn status_of(change: &sprag_core::Change) -> &'static str {
    match change.verb() {
        "created" => "added",
        "deleted" => "deleted",
        _ => "modified",
    }
}

pub fn file_diffs(diffs: &[sprag_engine::FileDiff]) -> Vec<Value> {
    diffs.iter().map(|diff| file_diff(&diff.change.path, status_of(&diff.change), &diff.patch)).collect()
}

/// The diff of a call or a request, as one entry for each of its changes.
pub fn patches(changes: &[sprag_core::Change], diff: Option<&str>) -> Vec<Value> {
    let patches = split_by_file(diff.unwrap_or_default()).chain(std::iter::repeat(""));
    changes.iter().zip(patches).map(|(change, patch)| file_diff(&change.path, status_of(change), patch)).collect()
}
