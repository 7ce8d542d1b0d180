//! A journal's file: one JSON record to a line, only ever appended to.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sprag_core::{Change, JournalId, Millis, Version};

use crate::{Workspace, has_git_part, open_private};

/// How deep journals may include each other: far more than subagents nest.
const MAX_INCLUDE_DEPTH: usize = 16;

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// With its mode.
    Folder(u32),
    Other(Version),
}

impl State {
    fn split(self) -> (Version, Option<u32>) {
        match self {
            Self::Folder(mode) => (Version::Absent, Some(mode)),
            Self::Other(version) => (version, None),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// Written before the call that may change the path goes ahead.
    Before {
        path: String,
        state: State,
        at: Millis,
        is_ignored: bool,
    },
    /// The writer has finished with the path.
    After {
        path: String,
        state: State,
    },
    /// The path turned out not to have been written to.
    Untouched(String),
    /// This git folder was removed or moved, so the changes in it count. Those in other git folders are left out.
    Repository(String),
    /// Something other than git removed commits or their names from this part of a git folder, so those removals count.
    Damaged(String),
    /// The command has checked out a branch or a commit.
    Switched,
    /// A build or dependency folder, or a new repository, whose changes are not recorded.
    Skipped(String),
    /// Some change could not be recorded.
    Incomplete,
    /// A change that is already whole when it is recorded.
    Entry(Entry),
    Folder(FolderChange),
    Include(JournalId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub change: Change,
    pub at: Millis,
    /// It is git's own file, one that git ignores, or one that is still being written. Undo takes it back, but diffs and contracts do not count it.
    pub is_ignored: bool,
    /// It happened while a command ran, and somebody else may have made it.
    pub is_unattributed: bool,
    /// Any folders that were made for it are recorded too. Otherwise undo removes the folders that it leaves empty.
    pub records_folders: bool,
}

impl Entry {
    pub fn new(change: Change, at: Millis) -> Self {
        Self { change, at, is_ignored: false, is_unattributed: false, records_folders: false }
    }
}

/// Each side is the folder's mode, or `None` where there is no folder. With equal sides, the folder must only stay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderChange {
    pub path: String,
    pub before: Option<u32>,
    pub after: Option<u32>,
}

/// What some calls did to the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    pub entries: Vec<Entry>,
    pub folders: Vec<FolderChange>,
    /// Folders that were written to, and whose changes are never recorded.
    pub skipped: BTreeSet<String>,
    /// The git folders that were removed or moved.
    pub repositories: Vec<String>,
    /// A command has checked out a branch or a commit.
    pub has_switched: bool,
    /// There may be changes that are not listed.
    pub is_incomplete: bool,
    /// The journals that were read, each named after the call that wrote it.
    pub journals: Vec<JournalId>,
}

impl Effects {
    /// The changes that diffs and contracts count, oldest first.
    pub fn counted(&self) -> impl Iterator<Item = &Change> {
        self.entries.iter().filter(|entry| !entry.is_ignored).map(|entry| &entry.change)
    }
}

pub(super) fn path_of(data_dir: &Path, id: &JournalId) -> PathBuf {
    data_dir.join(super::FOLDER).join(id.session.as_str()).join(format!("{}.{}", id.call, super::EXTENSION))
}

/// A journal that cannot be written is no reason to disturb the command, so nothing here fails.
pub(super) struct Writer {
    path: PathBuf,
    /// Opened with the first record, so that a command that writes nothing costs nothing.
    file: Option<File>,
    unwritten: Vec<u8>,
    pub(super) has_failed: bool,
}

impl Writer {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, unwritten: Vec::new(), has_failed: false }
    }

    pub(super) fn append(&mut self, record: &Record) {
        line(record, &mut self.unwritten);
    }

    pub(super) fn open(&mut self) {
        if self.file.is_none() {
            self.file = open_private(&self.path, File::options().append(true).create(true)).ok();
        }
    }

    pub(super) fn flush(&mut self) {
        if !self.unwritten.is_empty() {
            self.open();
            self.has_failed |= self.file.as_mut().is_none_or(|file| file.write_all(&self.unwritten).is_err());
            self.unwritten.clear();
        }
    }
}

fn line(record: &Record, lines: &mut Vec<u8>) {
    // Its maps have no keys but strings, and a vector takes any write.
    let _ = serde_json::to_writer(&mut *lines, record);
    lines.push(b'\n');
}

impl Workspace {
    pub fn has_journal(&self, id: &JournalId) -> bool {
        path_of(&self.data_dir, id).exists()
    }

    /// Writes a journal of changes that are known already, and of other journals. It is on disk when this returns.
    pub fn write_journal(&self, id: &JournalId, effects: Effects) -> io::Result<()> {
        let (entries, folders) = (effects.entries.into_iter(), effects.folders.into_iter());
        let records = entries.map(Record::Entry).chain(folders.map(Record::Folder));
        let mut lines = Vec::new();
        records.chain(effects.journals.into_iter().map(Record::Include)).for_each(|record| line(&record, &mut lines));
        let path = path_of(&self.data_dir, id);
        let mut file = open_private(&path, File::options().write(true).create(true).truncate(true))?;
        file.write_all(&lines)?;
        file.sync_all()
    }

    pub fn read_journal(&self, id: &JournalId) -> io::Result<Effects> {
        self.read_journal_after(id, &Effects::default())
    }

    /// Which changes in git's folders count depends on what has been done to those before.
    pub fn read_journal_after(&self, id: &JournalId, earlier: &Effects) -> io::Result<Effects> {
        let (skipped, repositories) = (earlier.skipped.clone(), earlier.repositories.clone());
        let mut effects = Effects { skipped, repositories, ..Effects::default() };
        self.read_into(&mut effects, id, MAX_INCLUDE_DEPTH)?;
        effects.entries.sort_by_key(|entry| entry.at);
        Ok(effects)
    }

    fn read_into(&self, effects: &mut Effects, id: &JournalId, depth: usize) -> io::Result<()> {
        let depth = depth.checked_sub(1).ok_or_else(|| io::Error::other("journals include each other"))?;
        let mut reader = JournalReader::default();
        effects.journals.push(id.clone());
        for line in BufReader::new(File::open(path_of(&self.data_dir, id))?).split(b'\n') {
            match serde_json::from_slice(&line?) {
                Ok(Record::Before { path, state, at, is_ignored }) => {
                    reader.open.insert(path.clone(), reader.touches.len());
                    reader.touches.push(Touch { path, before: state, after: None, at, is_ignored });
                }
                Ok(Record::After { path, state }) => {
                    reader.open.remove(&path).into_iter().for_each(|at| reader.touches[at].after = Some(state.clone()));
                }
                Ok(Record::Untouched(path)) => {
                    reader.open.remove(&path).into_iter().for_each(|at| reader.touches[at].forget())
                }
                Ok(Record::Repository(path)) => effects.repositories.push(path),
                Ok(Record::Damaged(path)) => reader.damaged.push(path),
                Ok(Record::Switched) => effects.has_switched = true,
                Ok(Record::Skipped(path)) => drop(effects.skipped.insert(path)),
                Ok(Record::Entry(entry)) => effects.entries.push(entry),
                Ok(Record::Folder(folder)) => effects.folders.push(folder),
                Ok(Record::Include(other)) => self.read_into(effects, &other, depth)?,
                // A torn line is the work of a full disk or a power cut.
                Ok(Record::Incomplete) | Err(_) => effects.is_incomplete = true,
            }
        }
        reader.add_to(effects);
        Ok(())
    }
}

struct Touch {
    path: String,
    before: State,
    /// `None` if the writer is still at work, or its supervisor died.
    after: Option<State>,
    at: Millis,
    is_ignored: bool,
}

impl Touch {
    fn forget(&mut self) {
        self.before = State::Other(Version::Absent);
        self.after = Some(self.before.clone());
    }
}

#[derive(Default)]
struct JournalReader {
    touches: Vec<Touch>,
    /// The place in `touches` of each path that has no `After` yet.
    open: HashMap<String, usize>,
    damaged: Vec<String>,
}

impl JournalReader {
    fn add_to(self, effects: &mut Effects) {
        // These were made in the turn. Their making is not recorded, so their removal must not count either.
        let made: Vec<_> = effects.skipped.iter().filter(|it| has_git_part(it.as_ref())).cloned().collect();
        for Touch { path, before, after, at, is_ignored } in self.touches {
            let is_in = |folders: &[String]| folders.iter().any(|folder| Path::new(&path).starts_with(folder));
            let is_in_git_folder = path.rsplit_once('/').is_some_and(|(folder, _)| has_git_part(folder.as_ref()));
            let is_damage = || after == Some(State::Other(Version::Absent)) && is_in(&self.damaged);
            if is_in(&made) || (is_in_git_folder && !is_in(&effects.repositories) && !is_damage()) {
                continue;
            }
            let (is_unattributed, (before, folder_before)) = (after.is_none(), before.split());
            // Where nothing was, an unfinished call may have made a folder. Undo removes it only if it is empty.
            let possible_folder = folder_before.or((before == Version::Absent).then_some(0o755));
            let (after, folder_after) = after.map_or((Version::Unkept, possible_folder), State::split);
            if folder_before != folder_after {
                effects.folders.push(FolderChange { path: path.clone(), before: folder_before, after: folder_after });
            }
            if (before != after || before == Version::Unkept) && !(is_unattributed && folder_before.is_some()) {
                effects.entries.push(Entry {
                    change: Change { path, before, after },
                    at,
                    is_ignored: is_ignored || is_unattributed,
                    is_unattributed,
                    records_folders: true,
                });
            }
        }
    }
}
