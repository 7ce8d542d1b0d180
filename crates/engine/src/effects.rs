//! Gathers all that turns did to the files, from their calls' results and journals.

use std::collections::BTreeSet;
use std::io;

use sprag_core::{Change, JournalId, Millis, Rewind, Turn};
use sprag_workspace::{Effects, Entry, Workspace};

/// Where the changes of one call, or of one undo, are to be found.
#[derive(Clone)]
pub(crate) struct Source {
    /// If there is one, it has them all.
    journal: Option<JournalId>,
    listed: Vec<(Millis, Change)>,
    /// It began after this, whatever a clock that was set back may say.
    not_before: Millis,
    /// See [`FileChanges::branch`](sprag_core::FileChanges::branch) and what follows it.
    branch: Option<String>,
    switched: bool,
}

impl Source {
    /// In the order in which the calls began.
    pub(crate) fn of_turns<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Vec<Self> {
        let (mut sources, mut latest_end) = (Vec::new(), Millis(0));
        for step in turns.into_iter().flat_map(|turn| &turn.steps) {
            let step_began = latest_end;
            for (call, outcome) in step.calls.iter().filter_map(|call| Some((call, call.outcome()?))) {
                // The subagents of a step run at once, and its other calls in order.
                let not_before = if call.subagent().is_some() { step_began } else { latest_end };
                let listed = call.timed_changes().map(|(at, change)| (at, change.clone())).collect();
                let (journal, branch) = (outcome.files.journal.clone(), outcome.files.branch.clone());
                sources.push(Self { journal, listed, not_before, branch, switched: outcome.files.switched });
                latest_end = latest_end.max(call.finished_at.unwrap_or_default());
            }
        }
        sources
    }

    pub(crate) fn of_rewind(rewind: &Rewind) -> Self {
        let listed = rewind.changes.iter().map(|change| (Millis(0), change.clone())).collect();
        let (journal, branch) = (rewind.journal.clone(), rewind.branch.clone());
        Self { journal, listed, not_before: Millis(0), branch, switched: false }
    }

    /// Of a command whose result has not been collected.
    pub(crate) fn of_open_command(journal: JournalId, started_at: Millis) -> Self {
        Self { journal: Some(journal), listed: Vec::new(), not_before: started_at, branch: None, switched: false }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.journal.is_none() && self.listed.is_empty()
    }

    /// If its journal, or one that it includes, is not there, makes do with what the log lists. Blocks.
    pub(crate) fn do_without_lost_journal(&mut self, workspace: &Workspace) {
        let is_lost = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
        self.journal.take_if(|journal| workspace.read_journal(journal).is_err_and(is_lost));
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.listed.iter().map(|(at, change)| Entry::new(change.clone(), *at))
    }
}

/// Its entries are in the order in which they were written, which among subagents and background processes is not the
/// order of the calls. Blocks.
///
/// Also returns the git branches that the changes are on. There are several only if somebody else switched in between.
pub(crate) fn read(workspace: &Workspace, sources: &[Source]) -> io::Result<(Effects, BTreeSet<String>)> {
    let (mut all, mut branches, mut latest) = (Effects::default(), BTreeSet::new(), None);
    for source in sources {
        let effects = match &source.journal {
            Some(journal) => workspace.read_journal_after(journal, &all)?,
            None => Effects { entries: source.entries().collect(), ..Effects::default() },
        };
        if let Some(branch) = &source.branch {
            let takes_along = latest.replace(branch).is_some_and(|earlier| source.switched && branches.remove(earlier));
            branches.extend((takes_along || !effects.entries.is_empty()).then(|| branch.clone()));
        }
        if source.journal.is_some() {
            (all.skipped, all.repositories) = (effects.skipped, effects.repositories);
        }
        all.entries.extend(effects.entries.into_iter().map(|it| Entry { at: it.at.max(source.not_before), ..it }));
        all.folders.extend(effects.folders);
        all.journals.extend(effects.journals);
        all.is_incomplete |= effects.is_incomplete;
    }
    all.entries.sort_by_key(|entry| entry.at);
    Ok((all, branches))
}

/// What a subagent's call is to have as its journal. The subagent's own are only named, because its background
/// processes may still add to them.
pub(crate) fn including(sources: &[Source]) -> Effects {
    Effects {
        entries: sources.iter().filter(|source| source.journal.is_none()).flat_map(Source::entries).collect(),
        journals: sources.iter().filter_map(|source| source.journal.clone()).collect(),
        ..Effects::default()
    }
}
