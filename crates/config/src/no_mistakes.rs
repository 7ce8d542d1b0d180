//! Reads `.no-mistakes.yaml`, the settings file of another gate, and knows which of its keys can be left unused.

use std::path::Path;

use crate::field::{Field, Key, nearest};
use crate::folders::Project;
use crate::sources::{Format, Source};
use crate::{ConfigError, yaml};

/// Keys that Sprag does not use and that demand no check: those that no-mistakes documents, and two that describe the file.
const NOT_CHECKS: [&str; 18] = [
    "$schema",
    "version",
    "allow_repo_commands",
    "commit",
    "intent",
    "providers",
    "rebase",
    "review.conversation",
    "review.agent_timeout",
    "test.prepare",
    "test.base_attribution",
    "test.allow_approve_over_failure",
    "test.evidence",
    "ci.revalidate_repairs",
    "ci.review_bot_comments",
    "ci.rebase_behind",
    "ci.carry_review_on_replay",
    "ci.release_after_checks_pass",
];

/// The place of each key of `object` that is not among `keys`, and that could demand a check.
pub(crate) fn unknown_checks<T>(object: &Field, keys: &[Key<T>]) -> Result<Vec<String>, ConfigError> {
    let known = || keys.iter().map(|(key, _)| *key);
    let could_be_check = |(name, field): &(&str, Field)| {
        let is_off = matches!(&*field.raw_json(), "false" | "\"\"" | "[]" | "{}");
        // `x-` is the custom for a key that only holds YAML anchors.
        !(is_off || name.starts_with("x-") || known().any(|key| key == *name) || NOT_CHECKS.contains(&&*field.path))
    };
    let describe = |(name, field): (&str, Field)| {
        let guess = nearest(name, known()).map(|key| format!(" (did you mean \"{key}\"?)"));
        field.location() + &guess.unwrap_or_default()
    };
    Ok(object.properties()?.filter(could_be_check).take(crate::field::MAX_WARNINGS).map(describe).collect())
}

/// `None` if there is no such file, or it is empty.
pub(crate) fn source(path: &Path, project: Project) -> Result<Option<Source>, ConfigError> {
    match yaml::source(path, Format::Yaml, Some(project)) {
        Err(error) if error.is_missing_file() => Ok(None),
        source => source,
    }
}
