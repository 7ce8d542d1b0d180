//! Finds changes that have been taken out of the workspace, as opposed to built upon.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;

use sprag_core::{Change, Version};
use sprag_git::{Git, Repository};
use sprag_process::descriptors::is_shortage;

use crate::{Effects, Entry, Workspace, contents, disk};

/// Git is asked about this many files that are in no known state.
const MAX_QUESTIONS: usize = 20;

impl Workspace {
    /// The paths that `effects` left changed, and that are back in an older state. A later edit or a commit does not count.
    ///
    /// `earlier` are changes from before the effects, and `unfinished` are later ones that may or may not have been made.
    pub fn reverted_paths(
        &self,
        effects: &Effects,
        earlier: &[Change],
        unfinished: &[Change],
    ) -> io::Result<BTreeSet<String>> {
        let mut older = HashMap::<&str, Vec<&Version>>::new();
        for change in earlier.iter().chain(effects.entries.iter().map(|entry| &entry.change)) {
            older.entry(&change.path).or_default().push(&change.before);
        }
        let mut net = BTreeMap::<&str, (&Version, &Entry)>::new();
        for entry in &effects.entries {
            net.entry(&entry.change.path).or_insert((&entry.change.before, entry)).1 = entry;
        }
        let (mut reverted, mut questions) = (BTreeSet::new(), 0..MAX_QUESTIONS);
        for (path, (first, last)) in net {
            let left = &last.change.after;
            if last.is_ignored || Path::new(path).is_absolute() || *left == Version::Unkept || is_alike(first, left) {
                continue;
            }
            let now = match disk::open(&self.root.join(path)).and_then(|opened| opened.version(contents::hash)) {
                Ok(Some(now)) => now,
                Err(error) if is_shortage(&error) => return Err(error),
                // Somebody has put something else there.
                Ok(None) | Err(_) => continue,
            };
            if is_alike(&now, left) || unfinished.iter().any(|it| it.path == path && is_alike(&now, &it.after)) {
                continue;
            }
            let is_older = older.get(path).into_iter().flatten().any(|version| is_alike(&now, version));
            if is_older || (questions.next().is_some() && self.is_as_committed_before(last)) {
                reverted.insert(path.to_owned());
            }
        }
        Ok(reverted)
    }

    /// A file that had uncommitted work in it is reverted to a state that no change has on record.
    fn is_as_committed_before(&self, entry: &Entry) -> bool {
        let Some(repository) = Repository::containing(&self.root) else { return false };
        let path = self.root.join(&entry.change.path).display().to_string();
        let ask = |arguments: &[&str]| {
            let arguments = [arguments, &["--", &path]].concat();
            String::from_utf8(Git::in_folder(&repository.worktree).run_blocking(&arguments, b"").ok()?).ok()
        };
        let is_earlier = |listing: String| {
            let committed_at = listing.split(' ').next().and_then(|seconds| seconds.parse::<u64>().ok());
            committed_at.is_none_or(|seconds| seconds < entry.at.0 / 1000)
        };
        ask(&["rev-list", "--max-count=1", "--timestamp", "HEAD"]).is_some_and(is_earlier)
            && ask(&["status", "--porcelain", "--untracked-files=all", "--ignored"]).is_some_and(|it| it.is_empty())
    }
}

/// Of a mode, git keeps only whether the file can be run.
fn is_alike(one: &Version, other: &Version) -> bool {
    match (one, other) {
        (Version::File { content, mode }, Version::File { content: other_content, mode: other_mode }) => {
            content == other_content && (mode ^ other_mode) & 0o100 == 0
        }
        _ => one == other,
    }
}
