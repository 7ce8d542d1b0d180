//! Puts back the hooks, attributes and settings with which a command could make git run a program later, outside the
//! sandbox. Landlock cannot leave them out of the writable workspace, and git must write beside them.
//!
//! With a listener, a snapshot is taken only when the command is about to touch one of them. So most commands cost
//! nothing, and what the user changes meanwhile stays.

mod config;
mod layout;
mod snapshot;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::snapshot::Snapshot;
use crate::listener::Operation;
use crate::sandbox::{Bounds, system};
use crate::spool::{Slot, create_private};

/// A command that touches more repositories is a test suite at work. The workspace's own is always guarded.
const MAX_SNAPSHOTS: usize = 256;

/// The files outside its git folder that git runs or obeys in the repository that holds `workspace`, and folders of them.
pub fn git_programs(workspace: &Path) -> Vec<PathBuf> {
    layout::other_places(checkout_of(workspace))
}

fn checkout_of(workspace: &Path) -> &Path {
    workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace)
}

pub(crate) struct GitGuard {
    workspace: PathBuf,
    checkout: PathBuf,
    git_folders: Vec<PathBuf>,
    other_places: Vec<PathBuf>,
    pending: Pending,
    slot: Slot,
}

/// What is to be put back. It is on disk too, since a command can kill its supervisor.
#[derive(Serialize, Deserialize)]
struct Pending {
    snapshots: Vec<Snapshot>,
    /// Where to find git.
    search_path: String,
}

impl GitGuard {
    pub(crate) fn new(workspace: &Path, search_path: String, slot: &Slot) -> Self {
        let checkout = checkout_of(workspace);
        Self {
            workspace: workspace.into(),
            checkout: checkout.into(),
            git_folders: layout::git_folders(checkout),
            other_places: layout::other_places(checkout),
            pending: Pending { snapshots: Vec::new(), search_path },
            slot: slot.clone(),
        }
    }

    /// For a command that will not be heard.
    pub(crate) fn watch_workspace(&mut self, bounds: &Bounds) {
        for checkout in [self.checkout.clone(), self.workspace.clone()] {
            self.watch(&checkout, bounds);
        }
    }

    pub(crate) fn before(&mut self, operation: &Operation, bounds: &Bounds) {
        let moves_folder = matches!(operation, Operation::Rename { from, .. } if from.is_dir());
        match operation {
            Operation::Unreadable => self.watch_workspace(bounds),
            // A repository that was prepared in a temporary folder comes in with its hooks.
            Operation::Rename { from, to, .. }
                if to.starts_with(&self.workspace)
                    && !from.starts_with(&self.workspace)
                    && from.join(".git").exists() =>
            {
                self.watch(to, bounds);
            }
            _ => {}
        }
        for path in operation.paths() {
            let matters = || moves_folder || layout::may_matter(path);
            let is_ours = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
            let holds_ours = moves_folder && self.other_places.iter().any(|place| place.starts_with(path));
            if is_ours(&self.other_places) || holds_ours || (is_ours(&self.git_folders) && matters()) {
                self.watch(&self.checkout.clone(), bounds);
            } else if let Some(checkout) = path.ancestors().find(|it| it.ends_with(".git")).and_then(Path::parent)
                && checkout.starts_with(&self.workspace)
                && matters()
            {
                self.watch(checkout, bounds);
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
                .map(|json| create_private(&self.slot.git_snapshots())?.write_all(&json));
        }
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.snapshots.is_empty()
    }

    /// Returns a name for each thing that was put back.
    pub(crate) fn put_back(&mut self, bounds: &Bounds) -> Vec<String> {
        if !self.has_pending() {
            return Vec::new();
        }
        let done = self.pending.put_back(bounds);
        self.pending.snapshots.clear();
        let _ = fs::remove_file(self.slot.git_snapshots());
        done
    }

    /// Does what a supervisor that died had left to do.
    pub(crate) fn put_back_abandoned(slot: &Slot) {
        let json = fs::read(slot.git_snapshots()).unwrap_or_default();
        if let Ok((bounds, pending)) = serde_json::from_slice::<(Bounds, Pending)>(&json) {
            pending.put_back(&bounds);
        }
        let _ = fs::remove_file(slot.git_snapshots());
    }
}

impl Pending {
    /// The command chose what the links and `.git` files lead to, so this runs on a thread with the command's own rights.
    fn put_back(&self, bounds: &Bounds) -> Vec<String> {
        let work = || match system::confine_thread(bounds) {
            Ok(()) => self.snapshots.iter().flat_map(|snapshot| snapshot.put_back(&self.search_path)).collect(),
            Err(error) => vec![format!("nothing (failed: {error})")],
        };
        std::thread::scope(|threads| threads.spawn(work).join().unwrap_or_default())
    }
}
