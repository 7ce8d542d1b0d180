//! Puts back the hooks, attributes and settings with which a command could make git run a program later, outside the
//! sandbox. Landlock cannot leave them out of the writable workspace, and git must write beside them.
//!
//! With a listener, a snapshot is taken only when the command is about to touch one of them. So most commands cost
//! nothing, and what the user changes meanwhile stays.

mod config;
mod layout;
mod snapshot;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sprag_git::worktree_of;
use sprag_process::shortage;
use sprag_workspace::{has_git_part, is_within};

use self::snapshot::Snapshot;
use crate::listener::Operation;
use crate::sandbox::{Bounds, system};
use crate::spool::{CallFiles, create_private};

/// A command that touches more repositories is a test suite at work. The workspace's own is always guarded.
const MAX_SNAPSHOTS: usize = 256;
/// In the spool: the hashes of the hooks and settings that repositories had when they were moved away.
const KNOWN: &str = "known-to-git";

/// The files outside its git folder that git runs or obeys in the repository that holds `workspace`, and folders of them.
pub fn git_programs(workspace: &Path) -> Vec<PathBuf> {
    let checkout = worktree_of(workspace).unwrap_or(workspace);
    layout::other_places(checkout, &layout::git_folders(checkout))
}

pub(crate) struct GitGuard {
    workspace: PathBuf,
    checkout: PathBuf,
    git_folders: Vec<PathBuf>,
    other_places: Vec<PathBuf>,
    pending: Pending,
    call_files: CallFiles,
}

/// What is to be put back. It is on disk too, since a command can kill its supervisor.
#[derive(Serialize, Deserialize)]
struct Pending {
    snapshots: Vec<Snapshot>,
    /// Where to find git.
    search_path: String,
    /// Something other than git may have written to a hook in the working tree. Git's own merges and stashes stand.
    checks_working_tree: bool,
}

impl GitGuard {
    pub(crate) fn new(workspace: &Path, search_path: String, call_files: &CallFiles) -> Self {
        let checkout = worktree_of(workspace).unwrap_or(workspace);
        let git_folders = layout::git_folders(checkout);
        Self {
            workspace: workspace.into(),
            checkout: checkout.into(),
            other_places: layout::other_places(checkout, &git_folders),
            git_folders,
            pending: Pending { snapshots: Vec::new(), search_path, checks_working_tree: false },
            call_files: call_files.clone(),
        }
    }

    /// For a command whose calls are not intercepted.
    pub(crate) fn watch_workspace(&mut self, bounds: &Bounds) {
        self.pending.checks_working_tree = true;
        for checkout in [self.checkout.clone(), self.workspace.clone()] {
            self.watch(&checkout, bounds);
        }
    }

    pub(crate) fn before(&mut self, operation: &Operation, bounds: &Bounds, is_git: impl Fn() -> bool) {
        let moves_folder = matches!(operation, Operation::Rename { from, .. } if from.is_dir());
        match operation {
            Operation::Unreadable => self.watch_workspace(bounds),
            Operation::Rename { from, to, .. } if moves_folder => self.before_move(from, to, bounds),
            _ => {}
        }
        for path in operation.paths() {
            let matters = || moves_folder || layout::may_matter(path);
            let is_ours = |places: &[PathBuf]| places.iter().any(|place| is_within(path, place));
            let holds_ours = moves_folder && self.other_places.iter().any(|place| place.starts_with(path));
            let is_planted = (is_ours(&self.other_places) || holds_ours) && !is_git();
            if is_planted || (is_ours(&self.git_folders) && matters()) {
                self.pending.checks_working_tree |= is_planted;
                self.watch(&self.checkout.clone(), bounds);
            } else if has_git_part(path)
                && let Some(checkout) = path.ancestors().find(|it| it.ends_with(".git")).and_then(Path::parent)
                && checkout.starts_with(&self.workspace)
                && matters()
            {
                self.watch(checkout, bounds);
            }
        }
    }

    /// A repository takes its hooks along, and may have been given them where nothing is guarded.
    fn before_move(&mut self, from: &Path, to: &Path, bounds: &Bounds) {
        let moved = match [from, to].map(|path| path.starts_with(&self.workspace)) {
            [false, false] => return,
            [true, true] => {
                let watched = self.pending.snapshots.iter().flat_map(|it| it.checkout().strip_prefix(from));
                watched.map(PathBuf::from).collect()
            }
            _ => layout::checkouts_in(from),
        };
        for checkout in
            moved.iter().flat_map(|moved| [from, to].map(|folder| folder.join(moved).components().collect::<PathBuf>()))
        {
            if checkout.starts_with(&self.workspace) {
                self.watch(&checkout, bounds);
            }
        }
    }

    fn watch(&mut self, checkout: &Path, bounds: &Bounds) {
        let snapshots = &mut self.pending.snapshots;
        let has_room = snapshots.len() < MAX_SNAPSHOTS || checkout == self.checkout;
        if has_room && !snapshots.iter().any(|snapshot| snapshot.checkout() == checkout) {
            snapshots.push(Snapshot::take(checkout));
            // If this fails, they are still put back as long as the supervisor lives.
            let _ = serde_json::to_vec(&(bounds, &self.pending))
                .map(|json| create_private(&self.call_files.git_snapshots())?.write_all(&json));
        }
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.snapshots.is_empty()
    }

    /// The settings that `put_back` may rewrite.
    pub(crate) fn watched_settings(&self) -> impl Iterator<Item = PathBuf> {
        self.pending.snapshots.iter().map(|snapshot| snapshot.checkout().join(".git/config"))
    }

    /// Returns a name for each thing that was put back.
    pub(crate) fn put_back(&mut self, bounds: &Bounds) -> Vec<String> {
        if !self.has_pending() {
            return Vec::new();
        }
        let done = match self.pending.put_back(bounds, &self.call_files) {
            Ok(done) => done,
            // The snapshots stay for the next try.
            Err(error) => return vec![format!("nothing for certain (failed: {error})")],
        };
        self.pending.snapshots.clear();
        self.pending.checks_working_tree = false;
        let _ = fs::remove_file(self.call_files.git_snapshots());
        done
    }

    /// Does what a supervisor that died had left to do. After a shortage it fails, and can be called again.
    pub(crate) fn put_back_abandoned(call_files: &CallFiles) -> io::Result<()> {
        let json = shortage::check(|| shortage::ok(fs::read(call_files.git_snapshots())))?.unwrap_or_default();
        if let Ok((bounds, pending)) = serde_json::from_slice::<(Bounds, Pending)>(&json) {
            pending.put_back(&bounds, call_files)?;
        }
        let _ = fs::remove_file(call_files.git_snapshots());
        Ok(())
    }
}

impl Pending {
    /// The command chose what the links and `.git` files lead to, so this runs on a thread with the command's own rights.
    fn put_back(&self, bounds: &Bounds, call_files: &CallFiles) -> io::Result<Vec<String>> {
        let known = call_files.0.with_file_name(KNOWN);
        self.snapshots.iter().for_each(|snapshot| snapshot.remember_if_gone(&known));
        let work = || match system::confine_thread(bounds) {
            Ok(()) => self
                .snapshots
                .iter()
                .flat_map(|snapshot| snapshot.put_back(&self.search_path, &known, self.checks_working_tree))
                .collect(),
            Err(error) => vec![format!("nothing (failed: {error})")],
        };
        std::thread::scope(|threads| {
            let thread = std::thread::Builder::new().spawn_scoped(threads, || shortage::check(work))?;
            thread.join().unwrap_or(Ok(Vec::new()))
        })
    }
}
