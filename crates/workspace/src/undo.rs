//! Plans the changes that take earlier ones back, keeping whatever else has happened to the files.

use std::collections::BTreeMap;
use std::io;

use bstr::ByteSlice;
use similar::TextMerge;
use sprag_core::{Change, Version};

use crate::Workspace;
use crate::diff::is_binary;
use crate::disk::{self, Body};

/// A merge has no deadline, and takes seconds when this many lines all differ. A longer file is a conflict.
const MAX_MERGED_LINES: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("later changes to {} overlap the ones to take back, so nothing was changed", paths.join(", "))]
    Conflict { paths: Vec<String> },
    #[error(
        "the contents of {} are too large, unreadable or no longer kept, so nothing was changed",
        paths.join(", ")
    )]
    Unkept { paths: Vec<String> },
    #[error("cannot keep the present contents for redo, so nothing was changed: {0}")]
    Keep(#[from] io::Error),
}

enum Refusal {
    Conflict,
    Unkept,
}

/// Changes to one path with nobody else's in between.
struct Run<'a> {
    before: &'a Version,
    after: &'a Version,
}

impl Workspace {
    /// The changes that take `batches`, oldest first, back out of the files as they are now. To redo, reverse those.
    ///
    /// A file that the batches created but that was too large to keep is left in place: it may hold someone's later
    /// work, and redo could not bring it back.
    pub fn plan_reverse(&self, batches: &[&[Change]]) -> Result<Vec<Change>, UndoError> {
        let (mut changes, mut conflicts, mut unkept) = (Vec::new(), Vec::new(), Vec::new());
        for (path, runs) in runs_by_path(batches) {
            let was_created = runs.first().is_some_and(|run| *run.before == Version::Absent);
            if was_created && runs.iter().any(|run| [run.before, run.after].contains(&&Version::Unkept)) {
                continue;
            }
            match self.reverse(path, &runs) {
                Ok((now, wanted)) if now == wanted => {}
                Ok((now, wanted)) => changes.push(self.contents.keep_change(path, &now, &wanted)?),
                Err(Refusal::Conflict) => conflicts.push(path.to_owned()),
                Err(Refusal::Unkept) => unkept.push(path.to_owned()),
            }
        }
        if !unkept.is_empty() {
            return Err(UndoError::Unkept { paths: unkept });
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
        let load = |version| self.contents.load(version).ok_or(Refusal::Unkept);
        let now = disk::read(&self.root.join(path)).ok_or(Refusal::Unkept)?;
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

fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs]
        .into_iter()
        .any(|bytes| is_binary(bytes) || bytes.find_iter("\n").count() > MAX_MERGED_LINES)
    {
        return None;
    }
    let merge = TextMerge::from_lines(base, ours, theirs);
    let mut bytes = Vec::new();
    (!merge.is_conflicted() && merge.to_writer(&mut bytes).is_ok()).then_some(bytes)
}
