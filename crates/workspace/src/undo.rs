//! Plans the changes that take earlier ones back, keeping whatever else has happened to the files.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sprag_core::{Change, Version};

use crate::disk::{self, Body, MAX_KEPT_BYTES};
use crate::merge::merge_lines;
use crate::{Effects, Entry, FolderChange, Workspace, contents, has_git_part};

/// How many paths an error's message names.
const MAX_NAMED: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(
        "later changes to {} overlap the ones to take back, so nothing was changed; save a copy of your version, \
         take your own change back (move aside a file that is in the way), and try again",
        abridged(paths, ", ")
    )]
    Conflict { paths: Vec<String> },
    /// `reasons` has a clause for each of the paths.
    #[error("{reasons}, so nothing was changed")]
    Unkept { paths: Vec<String>, reasons: String },
    #[error("cannot keep the present contents for redo, so nothing was changed: {0}")]
    Keep(#[from] io::Error),
}

/// The first few, and how many more there are.
pub fn abridged(items: &[String], separator: &str) -> String {
    let more = items.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    items.iter().take(MAX_NAMED).cloned().chain(more).collect::<Vec<_>>().join(separator)
}

/// What to do with a file that changed while a command ran, when it is not known who changed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unattributed {
    #[default]
    Leave,
    TakeBack,
}

impl Unattributed {
    pub fn take_back_if(is_confirmed: bool) -> Self {
        if is_confirmed { Self::TakeBack } else { Self::Leave }
    }
}

/// The changes that take others back, and the paths that they leave as they are.
#[derive(Debug, Default)]
pub struct Reversal {
    pub changes: Vec<Change>,
    pub folders: Vec<FolderChange>,
    /// Created, but too large to keep. One may hold someone's later work, and redo could not bring it back.
    pub too_large: Vec<String>,
    pub unattributed: Vec<String>,
    /// Ignored by git, and changed again since. A log or a test's output must not keep the source from being undone.
    pub changed_since: Vec<String>,
}

enum ReverseError {
    Conflict,
    Unkept(Loss),
    Keep(io::Error),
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
    fn of(version: &Version) -> Self {
        if *version == Version::Unkept { Self::NeverKept } else { Self::CopyGone }
    }

    fn describe(self, path: &str) -> String {
        match self {
            Self::TooLarge => format!("{path} is too large to keep (over {} GiB)", MAX_KEPT_BYTES >> 30),
            Self::Unreadable => format!("{path} cannot be read"),
            Self::CopyGone => format!("the copy of {path} is no longer kept"),
            Self::NeverKept => {
                format!("{path} was never copied (it was too large, unreadable, or held by a repository that is gone)")
            }
        }
    }
}

/// Changes to one path with nobody else's in between.
struct Run {
    before: Version,
    after: Version,
}

fn is_too_large(runs: &[Run]) -> bool {
    let was_created = runs.first().is_some_and(|run| run.before == Version::Absent);
    was_created && runs.iter().any(|run| [&run.before, &run.after].contains(&&Version::Unkept))
}

impl Workspace {
    /// What takes `effects` back out of the files as they are now. To redo, reverse that.
    pub fn plan_reverse(&self, effects: &Effects, unattributed: Unattributed) -> Result<Reversal, UndoError> {
        let unattributed_paths = effects.entries.iter().filter(|entry| entry.is_unattributed);
        let unattributed_paths: BTreeSet<_> = unattributed_paths.map(|entry| &*entry.change.path).collect();
        let is_essential = |entry: &&Entry| !entry.is_ignored || has_git_part(entry.change.path.as_ref());
        let essential: BTreeSet<_> =
            effects.entries.iter().filter(is_essential).map(|entry| &*entry.change.path).collect();
        let is_skipped = |path: &str| effects.skipped.iter().any(|folder| Path::new(path).starts_with(folder));
        let (mut reversal, mut conflicts, mut unkept) = (Reversal::default(), Vec::new(), Vec::new());
        if unattributed == Unattributed::Leave {
            reversal.unattributed = self.changed_among(&unattributed_paths, effects);
        }
        for (path, mut runs) in runs_by_path(effects) {
            if unattributed_paths.contains(path) && unattributed == Unattributed::Leave {
                continue;
            }
            let now = self.version_at(path, contents::hash);
            let is_as_before = now.as_ref().is_ok_and(|now| runs.first().is_some_and(|run| run.before == *now));
            if let (true, Ok(now)) = (unattributed_paths.contains(path), &now) {
                // A supervisor died before it could say what its command had left there. That is what was found next.
                let mut found_next = now.clone();
                for run in runs.iter_mut().rev() {
                    if run.after == Version::Unkept {
                        run.after = found_next;
                    }
                    found_next = run.before.clone();
                }
            }
            if is_too_large(&runs) {
                reversal.too_large.extend((!is_as_before).then(|| path.into()));
                continue;
            }
            match now.and_then(|now| self.reverse(path, now, &runs)) {
                Ok(change) => reversal.changes.extend(change),
                Err(ReverseError::Conflict) if !essential.contains(path) || is_skipped(path) => {
                    reversal.changed_since.push(path.into())
                }
                Err(ReverseError::Conflict) => conflicts.push(path.to_owned()),
                Err(ReverseError::Unkept(loss)) => unkept.push((path.to_owned(), loss.describe(path))),
                Err(ReverseError::Keep(error)) => return Err(error.into()),
            }
        }
        let lost = reversal.changes.iter().filter(|change| !self.contents.holds(&change.after));
        unkept.extend(lost.map(|change| (change.path.clone(), Loss::of(&change.after).describe(&change.path))));
        if !unkept.is_empty() {
            let (paths, reasons): (_, Vec<_>) = unkept.into_iter().unzip();
            return Err(UndoError::Unkept { paths, reasons: abridged(&reasons, "; ") });
        }
        conflicts.extend(self.stale_paths(&reversal.changes));
        if !conflicts.is_empty() {
            return Err(UndoError::Conflict { paths: conflicts });
        }
        self.contents.sync(&reversal.changes)?;
        reversal.folders = self.reverse_folders(effects);
        Ok(reversal)
    }

    /// Comparisons that overlapped are in no sure order, so any of them may hold a path's earliest version.
    fn changed_among(&self, paths: &BTreeSet<&str>, effects: &Effects) -> Vec<String> {
        let now: BTreeMap<_, _> =
            paths.iter().map(|path| (*path, self.version_at(path, contents::hash).ok())).collect();
        let differs = |change: &&Change| now.get(&*change.path).is_some_and(|now| now.as_ref() != Some(&change.before));
        let changed = effects.entries.iter().map(|entry| &entry.change).filter(differs);
        changed.map(|change| change.path.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn version_at(
        &self,
        path: &str,
        identify: impl FnOnce(&std::fs::File) -> io::Result<sprag_core::ContentId>,
    ) -> Result<Version, ReverseError> {
        let opened = disk::open(&self.root.join(path)).map_err(|_| ReverseError::Unkept(Loss::Unreadable))?;
        let loss = if matches!(opened, disk::Opened::File(_)) { Loss::TooLarge } else { Loss::Unreadable };
        opened.version(identify).map_err(ReverseError::Keep)?.ok_or(ReverseError::Unkept(loss))
    }

    /// The change from the path as it is to how it would be without `runs`, if there is one. What it replaces is kept.
    fn reverse(&self, path: &str, now: Version, runs: &[Run]) -> Result<Option<Change>, ReverseError> {
        let keep_present = || self.version_at(path, |file| self.contents.keep_file(file));
        let mut wanted = now.clone();
        for run in runs.iter().rev() {
            // Git rewrites its index whenever it looks at the files.
            if wanted == run.after || Path::new(path).ends_with(".git/index") {
                wanted = run.before.clone();
            } else if wanted != run.before {
                if [&run.before, &run.after].contains(&&Version::Unkept) {
                    return Err(ReverseError::Unkept(Loss::NeverKept));
                }
                keep_present()?;
                wanted = self.merge(&run.after, &wanted, &run.before)?;
            }
        }
        if wanted == now {
            return Ok(None);
        }
        let is_steady = keep_present()? == now;
        is_steady.then(|| Some(Change { path: path.into(), before: now, after: wanted })).ok_or(ReverseError::Conflict)
    }

    fn merge(&self, base: &Version, ours: &Version, theirs: &Version) -> Result<Version, ReverseError> {
        if ![base, ours, theirs].iter().all(|version| matches!(version, Version::File { .. })) {
            return Err(ReverseError::Conflict);
        }
        if !self.contents.holds(theirs) {
            return Err(ReverseError::Unkept(Loss::CopyGone));
        }
        // What is too large to merge is a conflict.
        let load = |version| self.contents.load(version).ok_or(ReverseError::Conflict);
        let merged = merge(load(base)?, load(ours)?, load(theirs)?).ok_or(ReverseError::Conflict)?;
        self.contents.keep_body(&merged).map_err(ReverseError::Keep)
    }

    /// A folder is put back only if it is as the changes left it.
    fn reverse_folders(&self, effects: &Effects) -> Vec<FolderChange> {
        let mut net = BTreeMap::new();
        for folder in &effects.folders {
            net.entry(Path::new(&folder.path)).or_insert((folder.before, None)).1 = folder.after;
        }
        // One that was made and removed again needs no undoing.
        net.retain(|_, sides| *sides != (None, None));
        // A folder that a command only wrote into was there before it, and stays even if it ends up empty.
        let by_edits = effects.entries.iter().filter(|it| !it.records_folders && it.change.before == Version::Absent);
        let made_by_edits: BTreeSet<_> = by_edits.flat_map(|entry| Path::new(&entry.change.path).ancestors()).collect();
        let by_commands = effects.entries.iter().filter(|it| it.records_folders).map(|it| Path::new(&it.change.path));
        let older: BTreeSet<_> = by_commands.chain(net.keys().copied()).filter_map(Path::parent).collect();
        for folder in older.difference(&made_by_edits).filter(|folder| !folder.as_os_str().is_empty()) {
            net.entry(folder).or_insert((Some(0), Some(0)));
        }
        let reverse = |(path, (before, after)): (&Path, (Option<u32>, Option<u32>))| {
            let found = self.root.join(path).symlink_metadata().ok().filter(|found| found.is_dir());
            let now = found.map(|found| found.mode() & 0o7777);
            let wanted = if before != after && (now == after || before.is_none()) { before } else { now };
            Some(FolderChange { path: path.to_str()?.into(), before: now, after: wanted })
                .filter(|_| now.or(wanted).is_some())
        };
        net.into_iter().filter_map(reverse).collect()
    }
}

/// Joining changes into runs spares the merge every state in between, each a chance of a needless conflict.
fn runs_by_path(effects: &Effects) -> BTreeMap<&str, Vec<Run>> {
    let mut paths = BTreeMap::<_, Vec<Run>>::new();
    for Change { path, before, after } in effects.entries.iter().map(|entry| &entry.change) {
        let runs = paths.entry(path.as_str()).or_default();
        // Two unkept states may differ in any way.
        let joined = runs.pop_if(|last| last.after == *before && *before != Version::Unkept);
        let before = joined.map_or_else(|| before.clone(), |last| last.before);
        if before != *after || before == Version::Unkept {
            runs.push(Run { before, after: after.clone() });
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
