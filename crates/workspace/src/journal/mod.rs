//! Records what one command does to the workspace, from the system calls that its supervisor intercepts.
//!
//! What a call is about to change is kept first. [`settling`] later records what the command made of it.

mod capture;
mod coverage;
mod hasher;
mod links;
mod record;
mod repositories;
mod scope;
mod settling;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use sprag_core::{JournalId, Version};

use self::capture::{Capturer, Keep};
use self::coverage::Coverage;
use self::hasher::Hasher;
use self::links::Links;
pub use self::record::{Effects, Entry, FolderChange};
use self::record::{Record, State, Writer};
use self::repositories::Repositories;
use self::scope::JournalScope;
use crate::contents::Contents;
use crate::locate::is_git;
use crate::stamp::{Stamp, unix_ns};
use crate::{CONTENTS, Workspace};

/// In the data folder. A journal is among its session's artifacts, so that it is deleted with them.
const FOLDER: &str = "artifacts";
pub(crate) const EXTENSION: &str = "journal";

/// For a file among a session's artifacts.
pub fn is_journal(path: &Path) -> bool {
    path.extension() == Some(EXTENSION.as_ref())
}
/// How many of a call's changes are listed in its result, with their diff. New files past that are only hashed.
pub const MAX_LISTED_CHANGES: usize = 200;
/// After a path is written, this many of the following calls first check whether its writer has finished.
const EARLY_CHECKS: u8 = 3;
/// How far a file's times can lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// All that a supervisor needs to begin a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalTarget {
    root: PathBuf,
    data_dir: PathBuf,
    id: JournalId,
}

impl Workspace {
    pub fn journal_target(&self, id: JournalId) -> JournalTarget {
        JournalTarget { root: self.root.clone(), data_dir: self.data_dir.clone(), id }
    }
}

/// What a call is about to do to a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Makes something new, and fails if the name is taken.
    Create,
    /// Makes a hard link.
    Link,
    /// Writes to what is there, makes a file, or changes a mode.
    Modify,
    Remove,
}

/// The thread that makes a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);

/// What a journal needs to know of the command's threads.
pub trait Processes {
    /// False if the thread may still be in its last intercepted call.
    fn has_returned(&self, caller: ThreadId) -> bool;
    /// The clock ticks that the thread has spent outside the kernel.
    fn user_time(&self, caller: ThreadId) -> u64;
    fn is_git(&self, caller: ThreadId) -> bool;
}

/// A path whose `Before` is recorded, and whose `After` is not.
struct Pending {
    before: State,
    /// As it was once `before` had been kept.
    stamp: Option<Stamp>,
    caller: ThreadId,
    /// The number of the latest call on it.
    call: u64,
    touched: Instant,
    /// The caller's [`Processes::user_time`] at the first check after that call.
    user_time: Option<u64>,
    is_ignored: bool,
    may_be_linked: bool,
    /// A file has been moved or linked here, and must be kept before it is changed again.
    has_arrived: bool,
    reader: Reader,
}

/// Who reads a pending path once it has been written: this thread, or the [`Hasher`] in one of its batches.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Supervisor,
    NextBatch,
    CurrentBatch,
}

pub struct Journal {
    target: JournalTarget,
    began: SystemTime,
    writer: Writer,
    capturer: Capturer,
    scope: JournalScope,
    links: Links,
    pending: HashMap<OsString, Pending>,
    /// The latest pending paths, each with the early checks that it has left.
    recent: Vec<(PathBuf, u8)>,
    hasher: Option<Hasher>,
    /// How often each path has been read after a change.
    read_counts: HashMap<OsString, u32>,
    skipped: HashSet<PathBuf>,
    damaged: HashSet<PathBuf>,
    /// The `.gitignore` that the latest call was about to change.
    changed_rules: Option<PathBuf>,
    calls: u64,
    latest_calls: HashMap<ThreadId, u64>,
    kept_results: usize,
}

impl Journal {
    pub fn new(target: JournalTarget) -> Self {
        let file = record::path_of(&target.data_dir, &target.id);
        Self {
            began: SystemTime::now(),
            scope: JournalScope::new(&target.root, &target.data_dir, Repositories::beside(&file)),
            links: Links::default(),
            writer: Writer::new(file),
            capturer: Capturer::new(Contents::new(target.data_dir.join(CONTENTS))),
            pending: HashMap::new(),
            recent: Vec::new(),
            hasher: None,
            read_counts: HashMap::new(),
            skipped: HashSet::new(),
            damaged: HashSet::new(),
            changed_rules: None,
            calls: 0,
            latest_calls: HashMap::new(),
            kept_results: 0,
            target,
        }
    }

    /// Call it before the call goes ahead. `path` is a real path.
    pub fn before(&mut self, access: Access, path: &Path, caller: ThreadId, processes: &impl Processes) {
        self.begin_call(caller, path, processes);
        let is_in_git_folder =
            access == Access::Remove && repositories::git_folder_of(path, &self.target.root).is_some();
        if is_in_git_folder && !processes.is_git(caller) {
            self.note_damage(path);
        } else if is_in_git_folder && self.scope.is_in_own_repository(path) {
            // Git's own removals in the workspace's repository, as by `git gc`, never destroy it.
            return self.writer.flush();
        }
        if access == Access::Link {
            self.links.outdate();
            self.arrive(Access::Create, path, caller);
        } else if let Some(found) = self.touch(access, path, caller)
            && (access == Access::Modify && found.is_file() && found.nlink() > 1)
        {
            for name in self.links.names_of(&found, &self.target.root, &mut self.scope) {
                self.touch(access, &name, caller);
            }
        }
        self.writer.flush();
    }

    /// Call it before a rename goes ahead. An exchange is two renames.
    pub fn before_rename(
        &mut self,
        from: &Path,
        to: &Path,
        is_exchange: bool,
        caller: ThreadId,
        processes: &impl Processes,
    ) {
        self.begin_call(caller, from, processes);
        self.links.outdate();
        if repositories::names_the_branch(to) {
            self.writer.append(&Record::Switched);
        }
        self.rename(from, to, if is_exchange { Access::Modify } else { Access::Remove }, caller);
        if is_exchange {
            self.rename(to, from, Access::Modify, caller);
        }
        self.writer.flush();
    }

    /// For a call that went ahead although its arguments could not be read.
    pub fn mark_incomplete(&mut self) {
        self.writer.append(&Record::Incomplete);
        self.writer.flush();
    }

    /// Whether some of it could not be written, as on a full disk.
    pub fn has_failed(&self) -> bool {
        self.writer.has_failed
    }

    /// `replacing` is what happens to whatever is at `to`.
    fn rename(&mut self, from: &Path, to: &Path, replacing: Access, caller: ThreadId) {
        let Ok(moved) = from.symlink_metadata() else { return };
        let root = &self.target.root;
        let is_inside_git = [from, to].map(|path| repositories::git_folder_of(path, root).is_some());
        let holds_workspace = root.starts_with(from);
        if let Some(folder) = repositories::destroyed_by_removal(from).filter(|_| is_inside_git[0]) {
            self.replace_repository(folder);
        }
        if is_inside_git == [true, true] && !self.scope.repositories.is_replaced(to) {
            return;
        }
        for path in [from, to].into_iter().filter(|path| moved.is_dir() && path.file_name().is_some_and(is_git)) {
            self.replace_repository(path);
        }
        let is_leaving = self.scope.is_recorded(from, moved.is_dir()) || holds_workspace;
        let is_arriving = self.scope.is_recorded(to, moved.is_dir());
        // A build folder that only moves along with its parent stays where it arrives.
        if !is_leaving && !is_arriving {
            return [from, to].into_iter().for_each(|path| self.note_if_skipped(path, moved.is_dir()));
        }
        // Undo would delete it from where it arrives, so it must be able to put it back, unless the command made it.
        let is_older = moved.created().map_or(true, |born| born + CLOCK_TICK < self.began);
        if is_arriving && !is_leaving && is_older {
            self.scope.sources.insert(from.into());
        }
        if is_inside_git == [true, false] {
            self.note_damage(from);
        }
        self.arrive(if to.symlink_metadata().is_ok() { replacing } else { Access::Modify }, to, caller);
        if moved.is_dir() {
            for entry in fs::read_dir(from).into_iter().flatten().flatten() {
                self.rename(&entry.path(), &to.join(entry.file_name()), Access::Modify, caller);
            }
        }
        self.touch(Access::Modify, from, caller);
    }

    /// As `touch`, for a path to which a file that exists already is about to come.
    fn arrive(&mut self, access: Access, path: &Path, caller: ThreadId) {
        self.touch(access, path, caller);
        self.pending.get_mut(path.as_os_str()).into_iter().for_each(|pending| pending.has_arrived = true);
    }

    /// Returns what is there, if that has now been kept.
    fn touch(&mut self, access: Access, path: &Path, caller: ThreadId) -> Option<Metadata> {
        if is_gitignore(path) {
            self.changed_rules = Some(path.into());
        }
        if self.pending.get(path.as_os_str()).is_some_and(|pending| pending.reader == Reader::CurrentBatch) {
            self.finish_batch(true);
        }
        if let Some(pending) = self.pending.get_mut(path.as_os_str()).filter(|pending| !pending.has_arrived) {
            (pending.caller, pending.call, pending.touched) = (caller, self.calls, Instant::now());
            pending.user_time = None;
            self.latest_calls.insert(caller, self.calls);
            return None;
        }
        if !self.scope.may_cover(path) {
            return None;
        }
        let found = path.symlink_metadata().ok();
        // Such a call is about to fail.
        if access == if found.is_some() { Access::Create } else { Access::Remove } {
            return None;
        }
        if let Some(pending) = self.pending.remove(path.as_os_str()) {
            self.settle(path, pending, found.clone(), None);
        }
        let is_folder = found.as_ref().map_or(access == Access::Create, Metadata::is_dir);
        let coverage = self.scope.coverage(access, path, is_folder)?;
        if let Coverage::Skipped(folder) = coverage {
            self.skip(folder);
            return None;
        }
        let is_ignored = matches!(coverage, Coverage::Ignored);
        let Some(name) = self.name_of(path) else {
            self.mark_incomplete();
            return None;
        };
        let mut before = self.capturer.state(
            path,
            found.as_ref(),
            None,
            if access == Access::Remove { Keep::Link } else { Keep::Copy },
        );
        if repositories::git_folder_of(path, &self.target.root).is_some() {
            if let Some(folder) = repositories::destroyed_by_removal(path).filter(|_| access == Access::Remove) {
                self.replace_repository(folder);
            }
            // Undo must not bring back a hook that this command planted.
            let is_new = |found: &Metadata| found.is_file() && Stamp::from(found).changed_ns >= unix_ns(self.began);
            if repositories::can_run(path)
                && !self.read_counts.contains_key(path.as_os_str())
                && found.as_ref().is_some_and(is_new)
            {
                before = State::Other(Version::Absent);
            }
        }
        self.writer.append(&Record::Before {
            path: name,
            state: before.clone(),
            at: SystemTime::now().into(),
            is_ignored,
        });
        // A link changes the stamp.
        let found = if access == Access::Remove { path.symlink_metadata().ok() } else { found };
        let (stamp, call, touched) = (found.as_ref().map(Stamp::from), self.calls, Instant::now());
        self.latest_calls.insert(caller, call);
        let is_new_file = found.is_none() && !is_folder && !is_gitignore(path);
        let is_one_of_many = is_new_file && self.read_counts.len() >= MAX_LISTED_CHANGES && !self.is_shown(is_ignored);
        if !is_one_of_many {
            self.recent.push((path.into(), EARLY_CHECKS));
        }
        self.pending.insert(
            path.into(),
            Pending {
                before,
                stamp,
                caller,
                call,
                touched,
                user_time: None,
                is_ignored,
                may_be_linked: access == Access::Remove,
                has_arrived: false,
                reader: if is_one_of_many { Reader::NextBatch } else { Reader::Supervisor },
            },
        );
        found
    }

    fn replace_repository(&mut self, folder: &Path) {
        if let Some(name) = self.name_of(folder).filter(|_| self.scope.repositories.replace(folder)) {
            self.writer.append(&Record::Repository(name));
        }
    }

    /// Call it when something other than git takes `path` out of a git folder.
    fn note_damage(&mut self, path: &Path) {
        if let Some(part) = repositories::history_at(path).filter(|part| self.damaged.insert(part.into()))
            && let Some(name) = self.name_of(part).filter(|_| self.scope.may_cover(part))
        {
            self.writer.append(&Record::Damaged(name));
        }
    }

    fn note_if_skipped(&mut self, path: &Path, is_folder: bool) {
        if let Some(Coverage::Skipped(folder)) = self.scope.coverage(Access::Modify, path, is_folder) {
            self.skip(folder);
        }
    }

    fn skip(&mut self, folder: PathBuf) {
        if let Some(name) = self.name_of(&folder).filter(|_| !self.skipped.contains(&folder)) {
            self.writer.append(&Record::Skipped(name));
            self.skipped.insert(folder);
        }
    }

    /// As a change spells it. `None` if it is not UTF-8.
    fn name_of(&self, path: &Path) -> Option<String> {
        let (path, root) = (path.to_str()?, self.target.root.to_str()?);
        Some(path.strip_prefix(root).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path).into())
    }
}

fn is_gitignore(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/.gitignore")
}
