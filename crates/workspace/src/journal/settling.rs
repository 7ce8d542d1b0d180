//! Records what a command has made of a path.
//!
//! That is read as soon as the writer has closed the file, and not when the command ends, so that somebody else's later
//! edit is not taken for the command's.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sprag_core::Version;

use super::capture::{self, Keep};
use super::hasher::Hasher;
use super::record::{Record, State};
use super::{Access, Journal, MAX_LISTED_CHANGES, Pending, Processes, Reader, ThreadId, is_gitignore};
use crate::disk::MAX_FILE_BYTES;
use crate::stamp::Stamp;

/// A writer that keeps running is past its call once it has spent this many ticks in its own code. One may be rounding.
const BUSY_TICKS: u64 = 2;
/// The longest that a file waits to be read again, however large it is and however often it is written.
const MAX_REST: Duration = Duration::from_secs(1);

impl Journal {
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Records what has become of the paths that their writers have finished with.
    pub fn settle_finished(&mut self, processes: &impl Processes) {
        if self.finish_batch(false) {
            self.start_batch();
        }
        let own = self.pending.iter().filter(|(_, pending)| pending.reader == Reader::Supervisor);
        for path in own.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.settle_if_finished(path.as_ref(), processes);
        }
        let waiting: HashSet<_> = self.pending.values().map(|pending| pending.caller).collect();
        self.latest_calls.retain(|caller, _| waiting.contains(caller));
        self.writer.flush();
    }

    /// Records every path as it is now. With `has_survivors`, processes are left that may write more.
    pub fn settle_all(&mut self, has_survivors: bool, processes: &impl Processes) {
        if has_survivors {
            self.settle_finished(processes);
        }
        self.finish_batch(true);
        self.hasher.take().into_iter().for_each(Hasher::stop);
        for (path, pending) in std::mem::take(&mut self.pending) {
            let (path, caller) = (PathBuf::from(path), pending.caller);
            self.settle(&path, pending, path.symlink_metadata().ok(), None);
            if has_survivors {
                self.touch(Access::Modify, &path, caller);
            }
        }
        if has_survivors {
            // A journal that is missing when the call ends is never looked for again.
            self.writer.open();
        }
        self.writer.flush();
    }

    /// Settles the paths that were written just before. Another process may be waiting for this call's effect, and
    /// could change them as soon as it goes ahead.
    pub(super) fn begin_call(&mut self, caller: ThreadId, path: &Path, processes: &impl Processes) {
        self.calls += 1;
        self.changed_rules.take().into_iter().for_each(|file| self.scope.classifier.reread_rules(&file));
        self.latest_calls.entry(caller).and_modify(|latest| *latest = self.calls);
        for (earlier, checks) in std::mem::take(&mut self.recent) {
            if earlier.as_os_str() == path {
                self.recent.push((earlier, checks));
            } else if !self.settle_if_finished(&earlier, processes) && checks > 1 {
                self.recent.push((earlier, checks - 1));
            }
        }
    }

    fn start_batch(&mut self) {
        let mut paths = Vec::new();
        for (path, pending) in self.pending.iter_mut().filter(|(_, pending)| pending.reader == Reader::NextBatch) {
            // A thread that has made a later call is past this one.
            let has_returned = self.latest_calls.get(&pending.caller) != Some(&pending.call);
            pending.reader = if has_returned { Reader::CurrentBatch } else { Reader::Supervisor };
            paths.extend(has_returned.then(|| path.clone()));
        }
        if !paths.is_empty() {
            self.hasher = self.hasher.take().or_else(Hasher::spawn);
            if let Some(hasher) = &mut self.hasher {
                hasher.start(paths);
            }
        }
    }

    /// Returns whether the batch is finished.
    pub(super) fn finish_batch(&mut self, waits: bool) -> bool {
        let Some(versions) = self.hasher.as_mut().map_or(Some(Vec::new()), |hasher| hasher.finish(waits)) else {
            return false;
        };
        for (path, version) in versions {
            self.pending.remove(&path);
            self.record_after(path.as_ref(), State::Other(version));
        }
        let left = self.pending.values_mut().filter(|pending| pending.reader == Reader::CurrentBatch);
        left.for_each(|pending| pending.reader = Reader::Supervisor);
        true
    }

    /// Returns whether the path needs no further check.
    fn settle_if_finished(&mut self, path: &Path, processes: &impl Processes) -> bool {
        let pending = self.pending.get_mut(path.as_os_str());
        let Some(pending) = pending.filter(|pending| pending.reader == Reader::Supervisor) else { return true };
        if self.latest_calls.get(&pending.caller) == Some(&pending.call) && !processes.has_returned(pending.caller) {
            let user_time = processes.user_time(pending.caller);
            if user_time < *pending.user_time.get_or_insert(user_time) + BUSY_TICKS {
                return false;
            }
        }
        let (age, found) = (pending.touched.elapsed(), path.symlink_metadata().ok());
        if !self.is_at_rest(path, age, found.as_ref()) {
            return false;
        }
        let file = match found.as_ref().filter(|found| found.is_file()).map(|_| capture::open(path)) {
            None => None,
            Some(Ok(file)) if capture::is_open_for_writing(&file) == Some(false) => Some(file),
            Some(_) => return false,
        };
        if let Some(pending) = self.pending.remove(path.as_os_str()) {
            // Its writer may have set the mode just before closing it.
            let found = file.as_ref().and_then(|file| file.metadata().ok()).or(found);
            self.settle(path, pending, found, file);
        }
        true
    }

    fn is_at_rest(&self, path: &Path, age: Duration, found: Option<&Metadata>) -> bool {
        let Some(found) = found.filter(|found| found.is_file()) else { return true };
        // A file that is written again and again, or that takes long to read, is read only when it has been at rest.
        let read_counts = self.read_counts.get(path.as_os_str()).copied().unwrap_or(0);
        let rest =
            Duration::from_micros(found.len() / 50) + Duration::from_millis(read_counts.saturating_sub(8).into()) * 10;
        age >= rest.min(MAX_REST)
    }

    /// `file` is the file at `path`, if it has been opened already.
    pub(super) fn settle(&mut self, path: &Path, pending: Pending, found: Option<Metadata>, file: Option<File>) {
        if let (true, State::Other(Version::File { content, .. })) = (pending.may_be_linked, &pending.before) {
            self.capturer.contents.finish_link(content);
        }
        let stamp = found.as_ref().map(Stamp::from);
        let is_as_before = stamp == pending.stamp && stamp.is_none_or(|stamp| !stamp.is_racy(self.began));
        // Diffs and merges need what a change left. Undo itself needs only to recognise it.
        let is_new = pending.before == State::Other(Version::Absent);
        let is_shown = self.is_shown(pending.is_ignored);
        let is_kept =
            (is_shown || !is_new) && found.as_ref().is_some_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        let state = match (is_as_before, &pending.before) {
            // Two states that were not kept would count as a change.
            (true, State::Other(Version::Unkept)) => {
                return self.name_of(path).into_iter().for_each(|name| self.writer.append(&Record::Untouched(name)));
            }
            (true, before) => before.clone(),
            _ => self.capturer.state(path, found.as_ref(), file, if is_kept { Keep::Copy } else { Keep::Nothing }),
        };
        self.kept_results += usize::from(is_kept && is_shown);
        self.record_after(path, state);
    }

    /// Whether the next change will be in the call's diff.
    pub(super) fn is_shown(&self, is_ignored: bool) -> bool {
        !is_ignored && self.kept_results < MAX_LISTED_CHANGES
    }

    fn record_after(&mut self, path: &Path, state: State) {
        let Some(name) = self.name_of(path) else { return };
        self.writer.append(&Record::After { path: name, state });
        *self.read_counts.entry(path.into()).or_default() += 1;
        if is_gitignore(path) {
            self.scope.classifier.reread_rules(path);
        }
    }
}
