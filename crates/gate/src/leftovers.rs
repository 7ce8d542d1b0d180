//! Finds the checkouts that no run will come back to. A worker removes its own, unless it is killed at the very end.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sprag_engine::Environment;

use crate::Gate;

/// A younger one may belong to a run that has just begun, or to a gate in another data folder.
const CHECKOUT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Empty if some gate cannot be read.
pub fn abandoned_checkouts(env: &Environment) -> Vec<PathBuf> {
    let (Ok(_), Ok(state)) = (env.data_dir(), env.state_dir()) else { return Vec::new() };
    let mut wanted = HashSet::new();
    for gate in Gate::all(env) {
        let Ok(runs) = gate.runs() else { return Vec::new() };
        let unfinished = runs.into_iter().filter(|run| !run.state.is_over());
        wanted.extend(unfinished.flat_map(|run| crate::checkouts::paths(&state, &run.worker_state.name)));
    }
    let age = |path: &Path| path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    files_in(&state.join("checkouts"))
        .filter(|path| !wanted.contains(path) && age(path).is_some_and(|age| age > CHECKOUT_LIFETIME))
        .collect()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
