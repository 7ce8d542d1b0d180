//! Finds out what a call changed: from its journal, or else by comparing the tree.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use sprag_core::{CallId, Change, Grants, JournalId, Millis, Outcome, Version};
use sprag_workspace::{Effects, Entry, MAX_LISTED_CHANGES};

use crate::Tools;

/// A comparison takes in what changed this soon after the command. A deletion is dated only by its folder, so otherwise
/// somebody else's write there, before the tree has been walked, would hide it.
const COMPARISON_GRACE: Duration = Duration::from_secs(5);
/// Programs that have a daemon write for them, which no journal hears.
const DELEGATING: [&str; 4] = ["docker", "docker-compose", "podman", "nerdctl"];
/// Programs that gain privileges when they start. The kernel allows no journal to an unprivileged user's process that can.
const PRIVILEGED: [&str; 14] = [
    "sudo",
    "su",
    "doas",
    "pkexec",
    "run0",
    "sg",
    "newgrp",
    "crontab",
    "at",
    "mount",
    "umount",
    "fusermount",
    "ping",
    "snap",
];

/// How a command's changes are found.
pub(crate) struct Tracking {
    pub(crate) journals: bool,
    pub(crate) compares: bool,
}

impl Tracking {
    pub(crate) fn of(script: &str, grants: &Grants) -> Self {
        let commands = sprag_shell::need_of(script).subjects;
        let names = |programs: &[&str]| {
            let mut spellings = commands.iter().map(|command| command.aliases.last().unwrap_or(&command.spelling));
            spellings.any(|it| it.text.split(' ').next().is_some_and(|program| programs.contains(&program)))
        };
        let journals = sprag_shell::can_journal() && (grants.writable.is_some() || !names(&PRIVILEGED));
        Self { journals, compares: !journals || names(&DELEGATING) }
    }
}

impl Tools {
    pub fn journal_of(&self, call: &CallId) -> JournalId {
        JournalId { session: self.session.clone(), call: call.clone() }
    }

    /// Adds what the call's journal holds, if it wrote one. Blocks.
    pub(crate) fn with_journal(&self, call: &CallId, outcome: Outcome) -> Outcome {
        self.with_effects(call, outcome, self.journal_of(call))
    }

    fn with_effects(&self, call: &CallId, mut outcome: Outcome, journal: JournalId) -> Outcome {
        if !self.workspace.has_journal(&journal) {
            return outcome;
        }
        let Ok(effects) = self.workspace.read_journal(&journal) else { return Outcome { untracked: true, ..outcome } };
        outcome.untracked |= effects.is_incomplete;
        outcome.switched |= effects.has_switched || !effects.repositories.is_empty();
        outcome.journal = Some(journal);
        self.with_changes(call, outcome, sprag_core::net(effects.counted()))
    }

    /// Adds the call's journal, and what else changed between `mark` and `ended`, which anybody may have done. Blocks.
    pub(crate) fn with_comparison(&self, call: &CallId, outcome: Outcome, mark: &str, ended: SystemTime) -> Outcome {
        let (own, both) = (self.journal_of(call), self.journal_of(&call.comparison()));
        let record = |changes: Vec<Change>| {
            let heard = self.workspace.has_journal(&own).then(|| self.workspace.read_journal(&own)).transpose().ok()?;
            let left: HashMap<_, _> =
                heard.iter().flat_map(|it| &it.entries).map(|it| (&it.change.path, &it.change.after)).collect();
            let unheard = changes.into_iter().filter_map(|change| {
                let before = left.get(&change.path).map_or(change.before.clone(), |version| (*version).clone());
                (before != change.after || before == Version::Unkept)
                    .then(|| unattributed(Change { before, ..change }, ended))
            });
            let (entries, journals) = (Vec::from_iter(unheard), Vec::from_iter(heard.is_some().then(|| own.clone())));
            if entries.is_empty() {
                return Some(own.clone());
            }
            self.workspace.write_journal(&both, Effects { entries, journals, ..Effects::default() }).ok().map(|()| both)
        };
        match self.workspace.changes_since(mark, ended + COMPARISON_GRACE).ok().and_then(record) {
            Some(journal) => self.with_effects(call, outcome, journal),
            None => self.with_journal(call, Outcome { untracked: true, ..outcome }),
        }
    }
}

fn unattributed(change: Change, at: SystemTime) -> Entry {
    Entry { is_unattributed: true, ..Entry::new(change, millis(at)) }
}

/// Returns what changed between `mark` and `ended`, and gives `outcome` a journal that says that it is unattributed.
pub fn compare(
    workspace: &sprag_workspace::Workspace,
    journal: &JournalId,
    mark: &str,
    ended: SystemTime,
    outcome: &mut Outcome,
) -> Vec<Change> {
    let record = |changes: Vec<Change>| {
        if !changes.is_empty() {
            let entry = |change: &Change| unattributed(change.clone(), ended);
            let effects = Effects { entries: changes.iter().map(entry).collect(), ..Effects::default() };
            workspace.write_journal(journal, effects).ok()?;
        }
        Some(changes)
    };
    let changes = workspace.changes_since(mark, ended + COMPARISON_GRACE).ok().and_then(record);
    outcome.untracked |= changes.is_none();
    outcome.journal = changes.as_ref().filter(|changes| !changes.is_empty()).map(|_| journal.clone());
    changes.unwrap_or_default()
}

/// Gives `outcome` its changes. If it has a journal, that has them all, and the log gets only as many as people read.
pub fn list_changes(outcome: &mut Outcome, mut changes: Vec<Change>) {
    if outcome.journal.is_some() {
        outcome.unlisted += changes.len().saturating_sub(MAX_LISTED_CHANGES) as u64;
        changes.truncate(MAX_LISTED_CHANGES);
        outcome.changed_at.truncate(MAX_LISTED_CHANGES);
    }
    outcome.changes = changes;
}

pub(crate) fn millis(time: SystemTime) -> Millis {
    Millis(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
}
