//! Plans the changes that take earlier ones back, keeping whatever else has happened to the files.

use std::collections::BTreeMap;
use std::io;

use sprag_core::{Change, Version};

use crate::Workspace;
use crate::disk::{self, Body, MAX_FILE_BYTES};
use crate::merge::merge_lines;

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(
        "later changes to {} overlap the ones to take back, so nothing was changed; save a copy of your version, \
         take your own change back (move aside a file that is in the way), and try again",
        paths.join(", ")
    )]
    Conflict { paths: Vec<String> },
    /// `reasons` has a clause for each of the paths.
    #[error("{reasons}, so nothing was changed")]
    Unkept { paths: Vec<String>, reasons: String },
    #[error("cannot keep the present contents for redo, so nothing was changed: {0}")]
    Keep(#[from] io::Error),
}

enum Refusal {
    Conflict,
    Unkept(Loss),
}

/// Why some contents cannot be had.
#[derive(Clone, Copy)]
enum Loss {
    TooLarge,
    Unreadable,
    CopyGone,
    /// A change does not record why.
    NeverKept,
}

impl Loss {
    fn describe(self, path: &str) -> String {
        match self {
            Self::TooLarge => format!("{path} is too large to keep (over {} MiB)", MAX_FILE_BYTES >> 20),
            Self::Unreadable => format!("{path} cannot be read"),
            Self::CopyGone => format!("the copy of {path} is no longer kept"),
            Self::NeverKept => {
                format!("{path} was never copied (it was too large, unreadable, or held by a repository that is gone)")
            }
        }
    }
}

/// Changes to one path with nobody else's in between.
struct Run<'a> {
    before: &'a Version,
    after: &'a Version,
}

/// The paths that [`Workspace::plan_reverse`] leaves in place: files that `batches` created but that could not be kept.
/// One may hold someone's later work, and redo could not bring it back.
pub fn left_by_undo(batches: &[&[Change]]) -> Vec<String> {
    let remains = |runs: &[Run]| runs.last().is_some_and(|run| *run.after != Version::Absent);
    let left = runs_by_path(batches).into_iter().filter(|(_, runs)| is_left(runs) && remains(runs));
    left.map(|(path, _)| path.to_owned()).collect()
}

fn is_left(runs: &[Run]) -> bool {
    let was_created = runs.first().is_some_and(|run| *run.before == Version::Absent);
    was_created && runs.iter().any(|run| [run.before, run.after].contains(&&Version::Unkept))
}

impl Workspace {
    /// The changes that take `batches`, oldest first, back out of the files as they are now. To redo, reverse those.
    /// They leave out the paths of [`left_by_undo`].
    pub fn plan_reverse(&self, batches: &[&[Change]]) -> Result<Vec<Change>, UndoError> {
        let (mut changes, mut conflicts, mut unkept) = (Vec::new(), Vec::new(), Vec::new());
        for (path, runs) in runs_by_path(batches).into_iter().filter(|(_, runs)| !is_left(runs)) {
            match self.reverse(path, &runs) {
                Ok((now, wanted)) if now == wanted => {}
                Ok((now, wanted)) => changes.push(self.contents.keep_change(path, &now, &wanted)?),
                Err(Refusal::Conflict) => conflicts.push(path.to_owned()),
                Err(Refusal::Unkept(loss)) => unkept.push((path.to_owned(), loss.describe(path))),
            }
        }
        if !unkept.is_empty() {
            let (paths, reasons): (_, Vec<_>) = unkept.into_iter().unzip();
            return Err(UndoError::Unkept { paths, reasons: reasons.join("; ") });
        }
        conflicts.extend(self.stale_paths(&changes));
        if !conflicts.is_empty() {
            return Err(UndoError::Conflict { paths: conflicts });
        }
        self.contents.sync(&changes)?;
        Ok(changes)
    }

    /// The path as it is, and as it would be without `runs`.
    fn reverse(&self, path: &str, runs: &[Run]) -> Result<(Body, Body), Refusal> {
        let load = |version: &Version| {
            let loss = if *version == Version::Unkept { Loss::NeverKept } else { Loss::CopyGone };
            self.contents.load(version).ok_or(Refusal::Unkept(loss))
        };
        let path = self.root.join(path);
        let now = disk::read(&path).ok_or_else(|| {
            let is_large = path.symlink_metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES);
            Refusal::Unkept(if is_large { Loss::TooLarge } else { Loss::Unreadable })
        })?;
        let mut wanted = now.clone();
        for run in runs.iter().rev() {
            let version = wanted.version();
            if version == *run.after {
                wanted = load(run.before)?;
            } else if version != *run.before {
                wanted = merge(load(run.after)?, wanted, load(run.before)?).ok_or(Refusal::Conflict)?;
            }
        }
        Ok((now, wanted))
    }
}

/// Joining changes into runs spares the merge every state in between, each a chance of a needless conflict.
fn runs_by_path<'a>(batches: &[&'a [Change]]) -> BTreeMap<&'a str, Vec<Run<'a>>> {
    let mut paths = BTreeMap::<_, Vec<Run>>::new();
    for Change { path, before, after } in batches.iter().copied().flatten() {
        let runs = paths.entry(path.as_str()).or_default();
        // Two unkept states may differ in any way.
        let before =
            runs.pop_if(|last| last.after == before && *before != Version::Unkept).map_or(before, |last| last.before);
        if before != after || *before == Version::Unkept {
            runs.push(Run { before, after });
        }
    }
    paths.retain(|_, runs| !runs.is_empty());
    paths
}

fn merge(base: Body, ours: Body, theirs: Body) -> Option<Body> {
    let (
        Body::File { bytes: base, mode: base_mode },
        Body::File { bytes: ours, mode: our_mode },
        Body::File { bytes: theirs, mode: their_mode },
    ) = (base, ours, theirs)
    else {
        return None;
    };
    // Each permission bit merges on its own.
    let mode = base_mode ^ ((base_mode ^ our_mode) | (base_mode ^ their_mode));
    let bytes = if ours == base {
        theirs
    } else if theirs == base || theirs == ours {
        ours
    } else {
        merge_lines(&base, &ours, &theirs)?
    };
    Some(Body::File { bytes, mode })
}
