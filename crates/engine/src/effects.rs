//! Gathers all that turns did to the files, from their calls' results and journals.

use std::io;

use sprag_core::{Change, Intent, JournalId, Millis, Rewind, Turn};
use sprag_workspace::{Effects, Entry, Workspace};

/// Where the changes of one call, or of one undo, are to be found.
#[derive(Clone)]
pub(crate) struct Source {
    /// If there is one, it has them all.
    journal: Option<JournalId>,
    listed: Vec<(Millis, Change)>,
    /// It began after this, whatever a clock that was set back may say.
    not_before: Millis,
}

impl Source {
    /// In the order in which the calls began.
    pub(crate) fn of_turns<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Vec<Self> {
        let (mut sources, mut latest_end) = (Vec::new(), Millis(0));
        for step in turns.into_iter().flat_map(|turn| &turn.steps) {
            let step_began = latest_end;
            for (call, outcome) in step.calls.iter().filter_map(|call| Some((call, call.outcome()?))) {
                // The subagents of a step run at once, and its other calls in order.
                let not_before = if matches!(call.intent, Some(Intent::Task { .. })) { step_began } else { latest_end };
                let listed = call.timed_changes().map(|(at, change)| (at, change.clone())).collect();
                sources.push(Self { journal: outcome.journal.clone(), listed, not_before });
                latest_end = latest_end.max(call.finished_at.unwrap_or_default());
            }
        }
        sources
    }

    pub(crate) fn of_rewind(rewind: &Rewind) -> Self {
        let listed = rewind.changes.iter().map(|change| (Millis(0), change.clone())).collect();
        Self { journal: rewind.journal.clone(), listed, not_before: Millis(0) }
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.listed.iter().map(|(at, change)| Entry::new(change.clone(), *at))
    }
}

/// Its entries are in the order in which they were written, which among subagents and background processes is not the
/// order of the calls. Blocks.
pub(crate) fn read(workspace: &Workspace, sources: &[Source]) -> io::Result<Effects> {
    let mut all = Effects::default();
    for source in sources {
        let listed = || Ok(Effects { entries: source.entries().collect(), ..Effects::default() });
        let effects = source.journal.as_ref().map_or_else(listed, |journal| workspace.read_journal(journal))?;
        all.entries.extend(effects.entries.into_iter().map(|it| Entry { at: it.at.max(source.not_before), ..it }));
        all.folders.extend(effects.folders);
        all.skipped.extend(effects.skipped);
        all.journals.extend(effects.journals);
        all.is_incomplete |= effects.is_incomplete;
    }
    all.entries.sort_by_key(|entry| entry.at);
    Ok(all)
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
