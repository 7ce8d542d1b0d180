//! Finds out what changed while a command ran, by comparing a manifest of the workspace from before and after it.
//!
//! This cannot tell who wrote, so it is only for a command that can have no [journal](crate::Journal).

mod index;
mod late;
mod manifest;
mod scan;
mod store;
mod tracker;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use sprag_core::{Change, Version};

use crate::Workspace;
use crate::lock::{self, Lock};
use index::Blobs;
pub(crate) use manifest::copies_in;
use manifest::{Earlier, Manifest, Source, Tracked};
use store::{MarkStore, OpenMark};
use tracker::{MAX_TRACKED_PATHS, Tracker};

/// How long a workspace that proved too large is refused without counting it again.
const RECOUNT_AFTER: Duration = Duration::from_secs(600);

/// None of these stops a command from running. They mean that its changes cannot be shown or undone.
#[derive(Debug, thiserror::Error)]
pub enum TrackError {
    #[error(
        "the workspace has over {MAX_TRACKED_PATHS} files, so changes made by commands cannot be undone; \
         open a smaller folder, or list generated files in .gitignore"
    )]
    TooManyFiles,
    #[error("the record of the files from before the command is gone, so its changes cannot be undone")]
    MarkLost,
    #[error("cannot record the state of the files, so the command's changes cannot be undone: {0}")]
    Io(#[from] io::Error),
}

#[derive(Debug)]
pub(crate) struct Tracking {
    store: MarkStore,
    lock_path: PathBuf,
    /// This process's queue for the file lock, which does not queue its waiters.
    queue: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    tracker: Option<Tracker>,
    too_large_at: Option<Instant>,
}

/// While this is held, nothing else applies changes to the workspace or sees them half made.
pub(crate) struct Guard<'a> {
    _lock: Lock,
    _queue: MutexGuard<'a, ()>,
}

impl Tracking {
    pub(crate) fn new(root: &Path, manifests: &Path) -> Self {
        Self {
            store: MarkStore::new(root, manifests),
            lock_path: lock::path_for(root, manifests),
            queue: Mutex::default(),
            state: Mutex::default(),
        }
    }

    pub(crate) fn guard(&self, lock: fn(&Path) -> io::Result<Lock>) -> io::Result<Guard<'_>> {
        let queue = self.queue.lock();
        Ok(Guard { _lock: lock(&self.lock_path)?, _queue: queue })
    }

    /// Tells every open mark, of any process, that these changes are not its command's.
    pub(crate) fn record_applied(&self, _: &Guard, applied: &[&Change]) {
        self.store.record_applied(applied);
    }
}

impl Workspace {
    /// Notes the state of the files before a command. Pass every mark to [`changes_since`](Self::changes_since).
    pub fn mark(&self) -> Result<String, TrackError> {
        let _guard = self.tracking.guard(Lock::shared)?;
        self.with_tracker(|tracker| {
            tracker.refresh_before_command(self)?;
            let mark = self.tracking.store.open_mark(&mut tracker.manifest)?;
            tracker.manifest.open_mark(mark.clone());
            Ok(mark)
        })
    }

    /// What changed between `mark` and `ended`, other than through [`apply`](Self::apply). The mark may be a dead
    /// process's. Asking again after a crash gives the same answer.
    ///
    /// `ended` is when the command ended, to the millisecond or better. A file that has changed since is left out,
    /// even if the command changed it too, because the two changes cannot be told apart. Deletions cannot be dated, so
    /// all are included.
    ///
    /// A path appears more than once, in order, if it changed on both sides of an overlapping `apply`.
    pub fn changes_since(&self, mark: &str, ended: SystemTime) -> Result<Vec<Change>, TrackError> {
        let store = &self.tracking.store;
        let _guard = self.tracking.guard(Lock::shared)?;
        if let Some(changes) = store.answer(mark) {
            return Ok(changes);
        }
        let close = |tracker: &mut Tracker| -> Result<_, TrackError> {
            tracker.refresh(self)?;
            let earlier = tracker.manifest.close_mark(mark).ok_or(TrackError::MarkLost)?;
            Ok(self.compare(&tracker.manifest, &earlier, store.read_mark(mark), ended))
        };
        let is_ours = self.tracking.state.lock().tracker.as_ref().is_some_and(|ours| ours.manifest.has_mark(mark));
        let changes = if is_ours {
            self.with_tracker(|tracker| {
                let changes = close(tracker)?;
                // A collector spares only the copies that the saved manifest names.
                _ = store.save(&mut tracker.manifest);
                Ok(changes)
            })?
        } else {
            let mut manifest = store.manifest_at(mark).ok_or(TrackError::MarkLost)?;
            manifest.open_mark(mark.to_owned());
            close(&mut Tracker::new(manifest))?
        };
        store.close_mark(mark, &changes);
        Ok(changes)
    }

    fn with_tracker<T>(&self, work: impl FnOnce(&mut Tracker) -> Result<T, TrackError>) -> Result<T, TrackError> {
        let mut state = self.tracking.state.lock();
        if state.too_large_at.is_some_and(|at| at.elapsed() < RECOUNT_AFTER) {
            return Err(TrackError::TooManyFiles);
        }
        let result = work(state.tracker.get_or_insert_default());
        if matches!(result, Err(TrackError::TooManyFiles)) {
            *state = State { tracker: None, too_large_at: Some(Instant::now()) };
        }
        result
    }

    fn compare(&self, manifest: &Manifest, earlier: &Earlier, mark: OpenMark, ended: SystemTime) -> Vec<Change> {
        let mut paths: BTreeMap<&str, Vec<&Change>> = earlier.keys().map(|path| (&**path, Vec::new())).collect();
        for change in mark.applied.iter().filter(|change| !change.path.starts_with('/')) {
            paths.entry(&change.path).or_default().push(change);
        }
        for path in late::paths(&self.root, manifest, earlier, ended) {
            paths.remove(path);
        }
        let known_inodes = manifest::inodes(earlier);
        let mut blobs = Blobs::default();
        let mut changes = Vec::new();
        for (path, applied) in paths {
            let Some((before, after)) = manifest.sides(earlier, path) else { continue };
            let is_unchanged = match (before, after) {
                (Some(before), Some(after)) => before.is_like(after),
                (None, Some(after)) => !known_inodes.contains(&after.stamp.inode) && self.moved_in(path, mark.made),
                _ => false,
            };
            if is_unchanged && applied.is_empty() {
                continue;
            }
            let mut version =
                |side: Option<&Tracked>| side.map_or(Version::Absent, |side| self.version(manifest, &mut blobs, side));
            let mut record = |before: Version, after: Version| {
                if before != after || before == Version::Unkept {
                    changes.push(Change { path: path.to_owned(), before, after });
                }
            };
            // The command's changes are the gaps between those that were applied.
            let mut from = version(before);
            for change in applied {
                if from != Version::Unkept {
                    record(from, change.before.clone());
                }
                from = change.after.clone();
            }
            record(from, version(after));
        }
        changes
    }

    /// Whether a file that looks new is older than the mark, and so was moved here from somewhere untracked.
    /// Undo could not put it back, and must not delete it.
    fn moved_in(&self, path: &str, marked: Option<SystemTime>) -> bool {
        let Ok(metadata) = self.root.join(path).symlink_metadata() else { return false };
        metadata.nlink() == 1 && metadata.created().ok().zip(marked).is_some_and(|(born, marked)| born < marked)
    }

    fn version(&self, manifest: &Manifest, blobs: &mut Blobs, tracked: &Tracked) -> Version {
        let content = match &tracked.source {
            Source::Link(target) => return Version::Symlink { target: target.to_string() },
            Source::Unkept => None,
            Source::Copy(content) => Some(content.clone()),
            Source::Blob(blob) => manifest
                .git_dir(blob)
                .and_then(|git_dir| blobs.read(git_dir, &blob.id, tracked.stamp.size))
                .and_then(|bytes| self.contents.keep(&bytes).ok()),
        };
        content.map_or(Version::Unkept, |content| Version::File { content, mode: tracked.stamp.mode & 0o7777 })
    }
}
