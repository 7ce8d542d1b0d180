//! Records what one command does to the workspace, from the calls that its supervisor hears of before they happen.
//!
//! What a call is about to change is kept first. What the command made of it is read as soon as the writer has closed
//! the file, and not when the command ends, so that somebody else's later edit is not taken for the command's.

mod coverage;
mod extent;
mod keeper;
mod links;
mod record;
mod repositories;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use sprag_core::{JournalId, Millis, Version};

use self::coverage::Coverage;
use self::extent::Extent;
use self::keeper::{Keep, Keeper};
use self::links::Links;
pub use self::record::{Effects, Entry, FolderChange};
use self::record::{Record, State, Writer};
use self::repositories::Repositories;
use crate::contents::Contents;
use crate::disk::MAX_FILE_BYTES;
use crate::locate::is_git;
use crate::stamp::{Stamp, unix_ns};
use crate::{CONTENTS, Workspace};

/// In the data folder. A journal is among its session's artifacts, so that it is deleted with them.
const FOLDER: &str = "artifacts";
pub(crate) const EXTENSION: &str = "journal";
/// How many of a call's changes are listed in its result, with their diff. New files past that are only hashed.
pub const MAX_LISTED_CHANGES: usize = 200;
/// A writer that keeps running is past its call once it has spent this many ticks in its own code. One may be rounding.
const BUSY_TICKS: u64 = 2;
/// The longest that a file waits to be read again, however large it is and however often it is written.
const MAX_REST: Duration = Duration::from_secs(1);
/// How many of the following calls each wait for a look at a path that has just been written.
const PROMPT_LOOKS: u8 = 3;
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
pub struct Caller(pub u32);

/// What a journal needs to know of the command's threads.
pub trait Processes {
    /// False if the thread may still be in the last call that was heard of it.
    fn has_returned(&self, caller: Caller) -> bool;
    /// The clock ticks that the thread has spent outside the kernel.
    fn user_time(&self, caller: Caller) -> u64;
    fn is_git(&self, caller: Caller) -> bool;
}

/// A path whose `Before` is recorded, and whose `After` is not.
struct Pending {
    before: State,
    /// As it was once `before` had been kept.
    stamp: Option<Stamp>,
    caller: Caller,
    /// The number of the latest call on it.
    call: u64,
    touched: Instant,
    /// The caller's [`Processes::user_time`] at the first look after that call.
    user_time: Option<u64>,
    is_ignored: bool,
    may_be_linked: bool,
    /// A file has been moved or linked here, and must be kept before it is changed again.
    has_arrived: bool,
}

pub struct Journal {
    target: JournalTarget,
    began: SystemTime,
    writer: Writer,
    keeper: Keeper,
    extent: Extent,
    links: Links,
    pending: HashMap<OsString, Pending>,
    /// The latest pending paths, each with the looks that it has left.
    recent: Vec<(PathBuf, u8)>,
    /// How often each path has been read after a change.
    readings: HashMap<OsString, u32>,
    skipped: HashSet<PathBuf>,
    damaged: HashSet<PathBuf>,
    /// The `.gitignore` that the latest call was about to change.
    changed_rules: Option<PathBuf>,
    calls: u64,
    latest_calls: HashMap<Caller, u64>,
    kept_results: usize,
}

impl Journal {
    pub fn new(target: JournalTarget) -> Self {
        let file = record::path_of(&target.data_dir, &target.id);
        Self {
            began: SystemTime::now(),
            extent: Extent::new(&target.root, &target.data_dir, Repositories::beside(&file)),
            links: Links::default(),
            writer: Writer::new(file),
            keeper: Keeper::new(Contents::new(target.data_dir.join(CONTENTS))),
            pending: HashMap::new(),
            recent: Vec::new(),
            readings: HashMap::new(),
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
    pub fn before(&mut self, access: Access, path: &Path, caller: Caller, processes: &impl Processes) {
        self.begin_call(caller, path, processes);
        let is_in_git_folder = access == Access::Remove && repositories::holder_of(path, &self.target.root).is_some();
        if is_in_git_folder && !processes.is_git(caller) {
            self.note_damage(path);
        } else if is_in_git_folder && self.extent.is_in_own_repository(path) {
            // Git's own removals in the workspace's repository, as by `git gc`, never destroy it.
            return self.writer.flush();
        }
        if access == Access::Link {
            self.links.outdate();
            self.arrive(Access::Create, path, caller);
        } else if let Some(found) = self.touch(access, path, caller)
            && (access == Access::Modify && found.is_file() && found.nlink() > 1)
        {
            for name in self.links.names_of(&found, &self.target.root, &mut self.extent) {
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
        caller: Caller,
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

    /// A call went ahead that could not be looked at.
    pub fn miss(&mut self) {
        self.writer.append(&Record::Incomplete);
        self.writer.flush();
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Records what has become of the paths that their writers have finished with.
    pub fn settle_finished(&mut self, processes: &impl Processes) {
        for path in self.pending.keys().cloned().collect::<Vec<_>>() {
            self.settle_if_finished(path.as_ref(), processes);
        }
        let waiting: HashSet<_> = self.pending.values().map(|pending| pending.caller).collect();
        self.latest_calls.retain(|caller, _| waiting.contains(caller));
        self.writer.flush();
    }

    /// Records every path as it is now. With `goes_on`, processes are left that may write more.
    pub fn settle_all(&mut self, goes_on: bool, processes: &impl Processes) {
        if goes_on {
            self.settle_finished(processes);
        }
        for (path, pending) in std::mem::take(&mut self.pending) {
            let (path, caller) = (PathBuf::from(path), pending.caller);
            self.settle(&path, pending, path.symlink_metadata().ok(), None);
            if goes_on {
                self.touch(Access::Modify, &path, caller);
            }
        }
        if goes_on {
            // A journal that is missing when the call ends is never looked for again.
            self.writer.open();
        }
        self.writer.flush();
    }

    /// Whether some of it could not be written, as on a full disk.
    pub fn has_failed(&self) -> bool {
        self.writer.has_failed
    }

    /// Settles what was written just before, so that whoever waits for this call's effect cannot come in between.
    fn begin_call(&mut self, caller: Caller, path: &Path, processes: &impl Processes) {
        self.calls += 1;
        self.changed_rules.take().into_iter().for_each(|file| self.extent.classifier.reread_rules(&file));
        self.latest_calls.entry(caller).and_modify(|latest| *latest = self.calls);
        for (earlier, looks) in std::mem::take(&mut self.recent) {
            if earlier.as_os_str() == path {
                self.recent.push((earlier, looks));
            } else if !self.settle_if_finished(&earlier, processes) && looks > 1 {
                self.recent.push((earlier, looks - 1));
            }
        }
    }

    /// Returns whether the path is no longer pending.
    fn settle_if_finished(&mut self, path: &Path, processes: &impl Processes) -> bool {
        let Some(pending) = self.pending.get_mut(path.as_os_str()) else { return true };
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
        let file = match found.as_ref().filter(|found| found.is_file()).map(|_| keeper::open(path)) {
            None => None,
            Some(Ok(file)) if keeper::is_open_for_writing(&file) == Some(false) => Some(file),
            Some(_) => return false,
        };
        if let Some(pending) = self.pending.remove(path.as_os_str()) {
            self.settle(path, pending, found, file);
        }
        true
    }

    /// `replacing` is what happens to whatever is at `to`.
    fn rename(&mut self, from: &Path, to: &Path, replacing: Access, caller: Caller) {
        let Ok(moved) = from.symlink_metadata() else { return };
        let root = &self.target.root;
        let is_inside_git = [from, to].map(|path| repositories::holder_of(path, root).is_some());
        let holds_workspace = root.starts_with(from);
        if let Some(folder) = repositories::destroyed_by_removal(from).filter(|_| is_inside_git[0]) {
            self.replace_repository(folder);
        }
        if is_inside_git == [true, true] && !self.extent.repositories.is_replaced(to) {
            return;
        }
        for path in [from, to].into_iter().filter(|path| moved.is_dir() && path.file_name().is_some_and(is_git)) {
            self.replace_repository(path);
        }
        let is_leaving = self.extent.is_recorded(from, moved.is_dir()) || holds_workspace;
        let is_arriving = self.extent.is_recorded(to, moved.is_dir());
        // A build folder that only moves along with its parent stays where it arrives.
        if !is_leaving && !is_arriving {
            return [from, to].into_iter().for_each(|path| self.note_if_skipped(path, moved.is_dir()));
        }
        // Undo would delete it from where it arrives, so it must be able to put it back, unless the command made it.
        let is_older = moved.created().map_or(true, |born| born + CLOCK_TICK < self.began);
        if is_arriving && !is_leaving && is_older {
            self.extent.sources.insert(from.into());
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
    fn arrive(&mut self, access: Access, path: &Path, caller: Caller) {
        self.touch(access, path, caller);
        self.pending.get_mut(path.as_os_str()).into_iter().for_each(|pending| pending.has_arrived = true);
    }

    /// Returns what is there, if that has now been kept.
    fn touch(&mut self, access: Access, path: &Path, caller: Caller) -> Option<Metadata> {
        if is_gitignore(path) {
            self.changed_rules = Some(path.into());
        }
        if let Some(pending) = self.pending.get_mut(path.as_os_str()).filter(|pending| !pending.has_arrived) {
            (pending.caller, pending.call, pending.touched) = (caller, self.calls, Instant::now());
            pending.user_time = None;
            self.latest_calls.insert(caller, self.calls);
            return None;
        }
        if !self.extent.may_cover(path) {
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
        let coverage = self.extent.coverage(access, path, is_folder)?;
        if let Coverage::Skipped(folder) = coverage {
            self.skip(folder);
            return None;
        }
        let is_ignored = matches!(coverage, Coverage::Ignored);
        let Some(name) = self.name_of(path) else {
            self.miss();
            return None;
        };
        let mut before = self.keeper.state(
            path,
            found.as_ref(),
            None,
            if access == Access::Remove { Keep::Link } else { Keep::Copy },
        );
        if repositories::holder_of(path, &self.target.root).is_some() {
            if let Some(folder) = repositories::destroyed_by_removal(path).filter(|_| access == Access::Remove) {
                self.replace_repository(folder);
            }
            // Undo must not bring back a hook that this command planted.
            let is_new = |found: &Metadata| found.is_file() && Stamp::from(found).changed_ns >= unix_ns(self.began);
            if repositories::can_run(path)
                && !self.readings.contains_key(path.as_os_str())
                && found.as_ref().is_some_and(is_new)
            {
                before = State::Other(Version::Absent);
            }
        }
        self.writer.append(&Record::Before { path: name, state: before.clone(), at: now(), is_ignored });
        // A link changes the stamp.
        let found = if access == Access::Remove { path.symlink_metadata().ok() } else { found };
        let (stamp, call, touched) = (found.as_ref().map(Stamp::from), self.calls, Instant::now());
        self.latest_calls.insert(caller, call);
        self.recent.push((path.into(), PROMPT_LOOKS));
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
            },
        );
        found
    }

    fn is_at_rest(&self, path: &Path, age: Duration, found: Option<&Metadata>) -> bool {
        let Some(found) = found.filter(|found| found.is_file()) else { return true };
        // A file that is written again and again, or that takes long to read, is read only when it has been at rest.
        let readings = self.readings.get(path.as_os_str()).copied().unwrap_or(0);
        let rest =
            Duration::from_micros(found.len() / 50) + Duration::from_millis(readings.saturating_sub(8).into()) * 10;
        age >= rest.min(MAX_REST)
    }

    /// `file` is the file at `path`, if it has been opened already.
    fn settle(&mut self, path: &Path, pending: Pending, found: Option<Metadata>, file: Option<File>) {
        let Some(name) = self.name_of(path) else { return };
        if let (true, State::Other(Version::File { content, .. })) = (pending.may_be_linked, &pending.before) {
            self.keeper.contents.finish_link(content);
        }
        let stamp = found.as_ref().map(Stamp::from);
        let is_as_before = stamp == pending.stamp && stamp.is_none_or(|stamp| !stamp.is_racy(self.began));
        // Diffs and merges need what a change left. Undo itself needs only to recognise it.
        let is_new = pending.before == State::Other(Version::Absent);
        let is_shown = !pending.is_ignored && self.kept_results < MAX_LISTED_CHANGES;
        let is_kept =
            (is_shown || !is_new) && found.as_ref().is_some_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        let state = match (is_as_before, &pending.before) {
            // Two states that were not kept would count as a change.
            (true, State::Other(Version::Unkept)) => return self.writer.append(&Record::Untouched(name)),
            (true, before) => before.clone(),
            _ => self.keeper.state(path, found.as_ref(), file, if is_kept { Keep::Copy } else { Keep::Nothing }),
        };
        self.kept_results += usize::from(is_kept && is_shown);
        self.writer.append(&Record::After { path: name, state });
        *self.readings.entry(path.into()).or_default() += 1;
        if is_gitignore(path) {
            self.extent.classifier.reread_rules(path);
        }
    }

    fn replace_repository(&mut self, folder: &Path) {
        if let Some(name) = self.name_of(folder).filter(|_| self.extent.repositories.replace(folder)) {
            self.writer.append(&Record::Repository(name));
        }
    }

    /// Call it when something other than git takes `path` out of a git folder.
    fn note_damage(&mut self, path: &Path) {
        if let Some(part) = repositories::history_at(path).filter(|part| self.damaged.insert(part.into()))
            && let Some(name) = self.name_of(part).filter(|_| self.extent.may_cover(part))
        {
            self.writer.append(&Record::Damaged(name));
        }
    }

    fn note_if_skipped(&mut self, path: &Path, is_folder: bool) {
        if let Some(Coverage::Skipped(folder)) = self.extent.coverage(Access::Modify, path, is_folder) {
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

fn now() -> Millis {
    Millis((unix_ns(SystemTime::now()) / 1_000_000).cast_unsigned())
}
