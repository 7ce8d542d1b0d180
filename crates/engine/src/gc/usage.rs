//! What each session takes up, and which copies for undo are still needed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use sprag_core::{ContentId, Millis, Problem, SessionId, Status, Summary};
use sprag_store::Maintenance;
use sprag_workspace::Copies;

use super::{Amount, measure};
use crate::Error;

/// Roughly what the database adds to an event's JSON.
const ROW_BYTES: u64 = 50;

/// A session and those of its subagents. They go together or not at all.
#[derive(Clone, Default)]
pub(super) struct SessionTree {
    /// The root first.
    pub(super) sessions: Vec<Summary>,
    pub(super) active_at: Millis,
    pub(super) log_bytes: u64,
    pub(super) artifacts: Amount,
    copies: HashSet<ContentId>,
    /// This collection has taken its artifacts and copies.
    pub(super) is_trimmed: bool,
}

impl SessionTree {
    pub(super) fn has_files(&self) -> bool {
        self.artifacts.count > 0 || !self.copies.is_empty()
    }
}

pub(super) struct DiskUsage {
    /// Of the trees that have not been released. A copy that several share counts once.
    pub(super) bytes: u64,
    copies: Copies,
    uses: HashMap<ContentId, Use>,
    /// Needed by something other than a tree.
    pinned: HashSet<ContentId>,
    /// Named by a session that has been deleted. Such a copy is removed at once, however new it is.
    released: HashSet<ContentId>,
    /// A running turn may have kept a copy that it has not named yet, with the same contents as a released one.
    is_any_running: bool,
    /// How far the log has been read.
    position: u64,
}

struct Use {
    bytes: u64,
    trees: usize,
}

impl DiskUsage {
    /// The least recently active tree comes first.
    pub(super) fn read(
        store: &Maintenance,
        data_dir: &Path,
        released: HashSet<ContentId>,
    ) -> Result<(Self, Vec<SessionTree>), Error> {
        let copies = Copies::new(data_dir);
        let mut uses: HashMap<_, _> = copies.list().map(|(id, bytes)| (id, Use { bytes, trees: 0 })).collect();
        // Before the logs, because a name moves from a manifest to a log and never back.
        let mut pinned = tracked(&copies)?;
        let sessions = store.sessions()?;
        let is_any_running = sessions.iter().any(|session| session.status == Status::Running);
        let (mut trees, places) = group(sessions);
        let mut position = 0;
        store.scan(&mut position, |session, json| {
            let named = Copies::named_in(json).filter(|id| uses.contains_key(id));
            match places.get(session).map(|place| &mut trees[*place]) {
                Some(tree) => {
                    tree.log_bytes += json.len() as u64 + ROW_BYTES;
                    tree.copies.extend(named);
                }
                None => pinned.extend(named),
            }
        })?;
        for tree in &mut trees {
            for session in &tree.sessions {
                tree.artifacts += measure(&store.artifact_dir(&session.id));
                let named = Copies::named_by_journals(&store.artifact_dir(&session.id));
                let named = named.map_err(|error| {
                    Error::Setup(Problem::caused_by(
                        format!("cannot read the journals of {}: {error}", session.id),
                        error,
                    ))
                })?;
                tree.copies.extend(named.into_iter().filter(|id| uses.contains_key(id)));
            }
            for id in &tree.copies {
                uses.entry(id.clone()).and_modify(|used| used.trees += 1);
            }
        }
        trees.sort_by_key(|tree| tree.active_at);
        let shared = uses.values().filter(|used| used.trees > 0).map(|used| used.bytes);
        let bytes = trees.iter().map(|tree| tree.log_bytes + tree.artifacts.bytes).chain(shared).sum();
        Ok((Self { bytes, copies, uses, pinned, released, is_any_running, position }, trees))
    }

    pub(super) fn release_files(&mut self, tree: &mut SessionTree) {
        self.bytes -= std::mem::take(&mut tree.artifacts).bytes;
        self.released.extend(tree.copies.iter().cloned());
        for id in tree.copies.drain() {
            let Some(used) = self.uses.get_mut(&id) else { continue };
            used.trees -= 1;
            if used.trees == 0 {
                self.bytes -= used.bytes;
            }
        }
    }

    pub(super) fn remove_unneeded_copies(mut self, store: &Maintenance, is_dry: bool) -> Result<Amount, Error> {
        // Meanwhile a manifest may have been replaced, or a session forked from one that has just been removed.
        self.pinned.extend(tracked(&self.copies)?);
        store.scan(&mut self.position, |_, json| self.pinned.extend(Copies::named_in(json)))?;
        let mut removed = Amount::default();
        for (id, used) in self.uses.iter().filter(|(id, used)| used.trees == 0 && !self.pinned.contains(id)) {
            let has_grace = self.is_any_running || !self.released.contains(id);
            if if is_dry { self.copies.is_settled(id, has_grace) } else { self.copies.remove(id, has_grace) } {
                removed += Amount { count: 1, bytes: used.bytes };
            }
        }
        Ok(removed)
    }
}

fn tracked(copies: &Copies) -> Result<HashSet<ContentId>, Error> {
    copies.tracked().map_err(|error| {
        Error::Setup(Problem::caused_by(format!("cannot read manifests/ in the data folder: {error}"), error))
    })
}

/// Also returns the place of each session's tree.
fn group(sessions: Vec<Summary>) -> (Vec<SessionTree>, HashMap<String, usize>) {
    let ids: HashSet<SessionId> = sessions.iter().map(|session| session.id.clone()).collect();
    let mut children = HashMap::<Option<SessionId>, Vec<Summary>>::new();
    for session in sessions {
        children.entry(session.parent.clone().filter(|parent| ids.contains(parent))).or_default().push(session);
    }
    let (mut trees, mut places) = (Vec::new(), HashMap::new());
    for root in children.remove(&None).unwrap_or_default() {
        let (mut tree, mut pending) = (SessionTree::default(), vec![root]);
        while let Some(session) = pending.pop() {
            pending.extend(children.remove(&Some(session.id.clone())).unwrap_or_default());
            places.insert(session.id.to_string(), trees.len());
            tree.active_at = tree.active_at.max(session.updated_at);
            tree.sessions.push(session);
        }
        trees.push(tree);
    }
    (trees, places)
}
