//! Finds the paths that may have changed with some events.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_core::{CallId, Change, Event, FileChanges, Intent, SessionId, TaskEvent, Version};
use sprag_store::Append;
use sprag_tasks::KeptCheckout;
use sprag_workspace::Workspace;

use super::read::files_in;
use super::{ARTIFACTS, CHECKOUT, COPIES, Name, State};
use crate::Error;

pub(super) const INDEX: &str = ".git/index";
/// These parts of the agent's `.git` belong to one machine, or are too large.
const NOT_KEPT: [&str; 7] =
    [".git/config", ".git/hooks", ".git/info", ".git/objects/info", ".git/lfs", ".git/modules", INDEX];

/// What some events say about the files.
#[derive(Default)]
pub(super) struct Writes {
    results: Vec<(SessionId, Option<CallId>, FileChanges)>,
    /// Something may have written without a journal.
    needs_scan: bool,
}

pub(super) struct Candidates {
    pub(super) names: BTreeMap<Name, Candidate>,
    /// The journals leave something out, so the whole checkout is compared.
    needs_scan: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) is_ignored: bool,
    /// It is known to have been written, so its stamp is not trusted: two writes can fall into one tick of the clock.
    pub(super) is_written: bool,
}

impl Writes {
    /// `external` gathers the calls to MCP servers, whose writes no journal has.
    pub(super) fn of(appends: &[&Append], external: &mut HashSet<CallId>) -> Self {
        let mut all = Self::default();
        for record in appends.iter().flat_map(|append| &append.records) {
            let mut add = |call, files| all.results.push((record.session_id.clone(), call, files));
            all.needs_scan |= match &record.event {
                Event::CallStarted { call, intent: Intent::External } => {
                    external.insert(call.clone());
                    false
                }
                Event::CallFinished { call, outcome } => {
                    if outcome.files != FileChanges::default() || outcome.output_artifact.is_some() {
                        add(Some(call.clone()), outcome.files.clone());
                    }
                    external.contains(call) || outcome.files.untracked
                }
                Event::JobEnded { outcome, .. } => {
                    add(None, outcome.files.clone());
                    true
                }
                Event::RewindStarted(rewind) => {
                    let (changes, journal) = (rewind.changes.clone(), rewind.journal.clone());
                    add(None, FileChanges { changes, journal, ..FileChanges::default() });
                    true
                }
                // Hooks and background processes write too.
                Event::HooksFinished { .. }
                | Event::TurnFinished { .. }
                | Event::RewindFinished { .. }
                | Event::Task(TaskEvent::Committed { .. } | TaskEvent::Parked | TaskEvent::Finished { .. }) => true,
                _ => false,
            };
        }
        all
    }

    pub(super) fn is_empty(&self) -> bool {
        self.results.is_empty() && !self.needs_scan
    }
}

impl Candidates {
    pub(super) async fn find(folder: PathBuf, kept: Arc<KeptCheckout>, writes: Writes) -> Result<Self, Error> {
        let own = kept.clone();
        let mut all = tokio::task::spawn_blocking(move || Self::named_by(&writes, &folder, &own)).await?;
        if all.needs_scan {
            all.add_differing(&kept).await?;
        }
        Ok(all)
    }

    /// For a file that PostgreSQL has. If it has been removed, it is in no listing.
    pub(super) fn add_known(&mut self, name: &Name, state: &State) {
        if name.is_in_git_folder() || (self.needs_scan && name.within(COPIES).is_none()) {
            let is_work = name.within(CHECKOUT).is_some() && !name.is_in_git_folder();
            self.add(name.clone(), state.mode == State::IGNORED || !is_work, false);
        }
    }

    /// Blocks.
    fn named_by(writes: &Writes, folder: &Path, kept: &KeptCheckout) -> Self {
        let top = kept.checkout.path();
        // A journal covers only the folder that the session works in.
        let mut all = Self { names: BTreeMap::new(), needs_scan: writes.needs_scan || kept.workspace != top };
        for (session, call, files) in &writes.results {
            files.changes.iter().for_each(|change| all.add_change(kept, change, false));
            let read = |id| Workspace::open(&kept.workspace, folder).ok()?.read_journal(id).ok();
            match files.journal.as_ref().map(read) {
                Some(Some(effects)) => {
                    all.needs_scan |= effects.is_incomplete;
                    effects.entries.iter().for_each(|entry| all.add_change(kept, &entry.change, entry.is_ignored));
                    effects.folders.iter().for_each(|folder| all.add_in_workspace(kept, &folder.path, true));
                }
                journal => all.needs_scan |= journal.is_some() || files.unlisted > 0,
            }
            let is_own = |path: &Path| call.iter().any(|call| path.to_string_lossy().contains(call.as_str()));
            all.add_artifacts(files_in(folder, &Path::new(ARTIFACTS).join(session.as_str()), is_own));
        }
        if all.needs_scan {
            all.add_artifacts(files_in(folder, ARTIFACTS.as_ref(), |_| true));
        }
        let has_command = writes.results.iter().any(|(.., files)| files.journal.is_some() || files.untracked);
        for path in files_in(top, ".git".as_ref(), is_kept_of_git).into_iter().chain(has_command.then(|| INDEX.into()))
        {
            all.add(Name::new(CHECKOUT, &path), true, false);
        }
        all
    }

    async fn add_differing(&mut self, kept: &KeptCheckout) -> Result<(), Error> {
        let list = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"];
        let read = |output: &mut dyn Read| {
            let mut listing = Vec::new();
            output.read_to_end(&mut listing).map(|_| listing)
        };
        let listing = kept.checkout.git().run_with(&list, read).await?;
        for path in listing.split(|byte| *byte == 0).filter(|path| !path.is_empty()) {
            self.add(Name::new(CHECKOUT, OsStr::from_bytes(path).as_ref()), false, false);
        }
        Ok(())
    }

    fn add_change(&mut self, kept: &KeptCheckout, change: &Change, is_ignored: bool) {
        self.add_in_workspace(kept, &change.path, is_ignored);
        for version in [&change.before, &change.after] {
            if let Version::File { content, .. } = version {
                self.add(Name::new(COPIES, content.0.as_ref()), is_ignored, false);
            }
        }
    }

    fn add_in_workspace(&mut self, kept: &KeptCheckout, path: &str, is_ignored: bool) {
        let path = kept.workspace.join(path);
        let is_kept = |path: &&Path| !path.starts_with(".git") || *path == Path::new(INDEX) || is_kept_of_git(path);
        if let Some(path) = path.strip_prefix(kept.checkout.path()).ok().filter(is_kept) {
            self.add(Name::new(CHECKOUT, path), is_ignored, true);
        }
    }

    /// A command's whole output may be huge, so it has the limit of an ignored file. A journal must not.
    fn add_artifacts(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            let is_journal = sprag_workspace::is_journal(&path);
            if is_journal || !is_for_hooks(&path) {
                self.add(Name::new("", &path), !is_journal, false);
            }
        }
    }

    fn add(&mut self, name: Name, is_ignored: bool, is_written: bool) {
        let candidate = self.names.entry(name).or_insert(Candidate { is_ignored, is_written });
        candidate.is_ignored &= is_ignored;
        candidate.is_written |= is_written;
    }
}

/// With a hook's input, the next machine could send it again. The transcript is made from the log, and grows with each hook.
fn is_for_hooks(artifact: &Path) -> bool {
    let name = artifact.file_name().unwrap_or_default().as_bytes();
    name.starts_with(b"hook_") || name.starts_with(b"transcript.")
}

fn is_kept_of_git(path: &Path) -> bool {
    path.extension().is_none_or(|it| it != "lock") && !NOT_KEPT.iter().any(|part| path.starts_with(part))
}
