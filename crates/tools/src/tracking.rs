//! Finds out what a call changed: from its journal, or else by comparing the tree.

use std::time::SystemTime;

use sprag_core::{CallId, Change, Grants, JournalId, Millis, Outcome};
use sprag_workspace::{Effects, Entry, MAX_LISTED_CHANGES};

use crate::Tools;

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

impl Tools {
    /// Whether a journal would hear all that the script writes, without getting in its way.
    pub(crate) fn can_journal(&self, script: &str, grants: &Grants) -> bool {
        let is_sandboxed = grants.writable.is_some();
        let is_obstacle =
            |program: &str| DELEGATING.contains(&program) || (!is_sandboxed && PRIVILEGED.contains(&program));
        let commands = sprag_shell::need_of(script).subjects;
        let mut spellings = commands.iter().map(|command| command.aliases.last().unwrap_or(&command.spelling));
        sprag_shell::can_journal() && !spellings.any(|it| it.text.split(' ').next().is_some_and(is_obstacle))
    }

    pub fn journal_of(&self, call: &CallId) -> JournalId {
        JournalId { session: self.session.clone(), call: call.clone() }
    }

    /// Adds what the call's journal holds, if it wrote one. Blocks.
    pub(crate) fn with_journal(&self, call: &CallId, mut outcome: Outcome) -> Outcome {
        let journal = self.journal_of(call);
        if !self.workspace.has_journal(&journal) {
            return outcome;
        }
        let Ok(effects) = self.workspace.read_journal(&journal) else { return Outcome { untracked: true, ..outcome } };
        outcome.untracked |= effects.is_incomplete;
        outcome.journal = Some(journal);
        self.with_changes(call, outcome, sprag_core::net(effects.counted()))
    }

    /// Adds what changed between `mark` and `ended`, which anybody may have done. Blocks.
    pub(crate) fn with_comparison(
        &self,
        call: &CallId,
        mut outcome: Outcome,
        mark: &str,
        ended: SystemTime,
    ) -> Outcome {
        let changes = compare(&self.workspace, &self.journal_of(call), mark, ended, &mut outcome);
        self.with_changes(call, outcome, changes)
    }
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
            let entry = |change: &Change| Entry { is_unattributed: true, ..Entry::new(change.clone(), millis(ended)) };
            let effects = Effects { entries: changes.iter().map(entry).collect(), ..Effects::default() };
            workspace.write_journal(journal, effects).ok()?;
        }
        Some(changes)
    };
    let changes = workspace.changes_since(mark, ended).ok().and_then(record);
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
