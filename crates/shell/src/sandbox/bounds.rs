//! A sandbox as it applies to one command: its writable places made, and its links resolved.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sprag_workspace::is_within;

use super::{Sandbox, any_bytes, places};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub(crate) sandbox: Sandbox,
    /// Real paths that exist.
    #[serde(with = "any_bytes")]
    pub(crate) writable: Vec<PathBuf>,
}

impl Bounds {
    pub(crate) fn new(sandbox: Sandbox, script: &str, directory: &Path, env: &[(String, String)]) -> Self {
        let mut wanted: Vec<_> = sandbox.writable.iter().map(PathBuf::as_path).collect();
        // A rule can only name what exists, and a home should get no folders of tools that are not in use.
        // Only one copy of such a path is removed, because a second one was added by the caller.
        for idle in places::idle(script, directory, env) {
            if let Some(index) = wanted.iter().position(|path| path.as_os_str() == idle) {
                wanted.swap_remove(index);
            }
        }
        // What cannot be made here could not be made by the command either, which will say so itself.
        let real = |path: &Path| path.canonicalize().or_else(|_| places::make(path).and_then(|()| path.canonicalize()));
        Self { writable: outermost(wanted).into_iter().flat_map(real).collect(), sandbox }
    }

    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|place| is_within(path, place))
    }

    /// Whether a hidden place lies inside a writable one, as a data folder under `/tmp` does. Landlock cannot leave out
    /// part of a folder in which new files must be usable, so the supervisor has to refuse those paths itself.
    pub(crate) fn has_exposed_places(&self) -> bool {
        self.sandbox.hidden.iter().any(|place| self.is_writable(place))
    }
}

/// The absolute paths that are not beneath another of them.
fn outermost(mut paths: Vec<&Path>) -> Vec<&Path> {
    paths.retain(|path| path.is_absolute());
    // Sorted, a folder comes right before what is in it.
    paths.sort_unstable();
    let (climbing, mut plain): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| path.components().any(|part| part == Component::ParentDir));
    plain.dedup_by(|path, folder| path.starts_with(folder));
    plain.extend(climbing);
    plain
}
