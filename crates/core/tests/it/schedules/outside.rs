//! The world beyond the log: files, supervisors, and the effects that cannot be taken back.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use sprag_core::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Supervisor {
    Claimed,
    Acted,
    Exited(CallStatus),
    /// A claim with no lock and no status.
    Gone,
}

#[derive(Default)]
pub(super) struct Outside {
    pub(super) files: BTreeMap<String, Version>,
    /// How often each call has acted: run its command, sent its request, or replaced a file.
    pub(super) effects: BTreeMap<CallId, usize>,
    /// The calls whose only witness has died.
    pub(super) orphans: BTreeSet<CallId>,
    spool: BTreeMap<CallId, Supervisor>,
    /// The calls that earlier owners have recorded, and are yet to act on.
    of_stale_owners: Vec<CallId>,
}

impl Outside {
    pub(super) fn act(&mut self, call: &CallId) {
        *self.effects.entry(call.clone()).or_default() += 1;
    }

    pub(super) fn version(&self, path: &str) -> Version {
        self.files.get(path).cloned().unwrap_or(Version::Absent)
    }

    /// Replaces the next file, and returns false if none is left.
    pub(super) fn rename(&mut self, changes: &[Change]) -> bool {
        let Some(change) = changes.iter().find(|change| self.version(&change.path) != change.after) else {
            return false;
        };
        assert_eq!(self.version(&change.path), change.before, "a conflict, though nobody else has written");
        self.files.insert(change.path.clone(), change.after.clone());
        true
    }

    /// Launches the command unless it is claimed, and returns its outcome once it has one.
    pub(super) fn command(&mut self, call: &CallId, stops: bool) -> Option<Outcome> {
        let supervisor = self.spool.entry(call.clone()).or_insert(Supervisor::Claimed);
        if stops && supervisor.is_running() {
            *supervisor = Supervisor::Exited(CallStatus::Cancelled);
        }
        match *supervisor {
            Supervisor::Exited(status) => Some(Outcome::new(status, "exited")),
            Supervisor::Gone => Some(Outcome::unknown()),
            Supervisor::Claimed | Supervisor::Acted => None,
        }
    }

    /// Supervisors go on whether or not there is an engine.
    pub(super) fn advance(&mut self) {
        let Some((call, supervisor)) = self.spool.iter_mut().find(|(_, it)| it.is_running()) else { return };
        if *supervisor == Supervisor::Claimed {
            *supervisor = Supervisor::Acted;
            *self.effects.entry(call.clone()).or_default() += 1;
        } else {
            *supervisor = Supervisor::Exited(CallStatus::Completed);
        }
    }

    /// For a call that is open when the session moves.
    pub(super) fn leave_behind(&mut self, call: &Call, is_unsent: bool) {
        self.orphans.insert(call.id.clone());
        match (call.running(), self.spool.get(&call.id)) {
            // What it wrote stays on the old disk.
            (Some(Intent::Edit { .. }), _) => drop(self.effects.remove(&call.id)),
            (Some(Intent::Command { .. }), None | Some(Supervisor::Claimed)) => {
                self.of_stale_owners.push(call.id.clone())
            }
            _ => self.of_stale_owners.extend(is_unsent.then(|| call.id.clone())),
        }
    }

    /// Returns whether one had anything left to do.
    pub(super) fn advance_stale_owner(&mut self) -> bool {
        self.of_stale_owners.pop().inspect(|call| self.act(call)).is_some()
    }

    pub(super) fn has_processes(&self) -> bool {
        self.spool.values().any(|supervisor| supervisor.is_running())
    }

    /// From here on, a command that is launched again runs again.
    pub(super) fn forget(&mut self) {
        self.spool.clear();
    }

    /// Returns whether there were any.
    pub(super) fn kill_supervisors(&mut self) -> bool {
        let had_processes = self.has_processes();
        self.abandon(Supervisor::is_running);
        had_processes
    }

    /// A claim is synced, but a status is not.
    pub(super) fn lose_statuses(&mut self, rng: &mut Rng) {
        self.abandon(|_| rng.bool());
    }

    fn abandon(&mut self, mut is_hit: impl FnMut(Supervisor) -> bool) {
        for (call, supervisor) in self.spool.iter_mut().filter(|(_, it)| is_hit(**it)) {
            *supervisor = Supervisor::Gone;
            self.orphans.insert(call.clone());
        }
    }
}

impl Supervisor {
    fn is_running(self) -> bool {
        matches!(self, Self::Claimed | Self::Acted)
    }
}
