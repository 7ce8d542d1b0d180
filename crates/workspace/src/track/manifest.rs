//! The last known state of every path, and how it differed at each open mark.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sprag_core::ContentId;

use crate::stamp::Stamp;

/// A mark that nobody has asked about for this long is forgotten.
pub(super) const MARK_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Entry {
    Tracked(Tracked),
    /// Something ignored, special or unlistable. Knowing that it is there keeps it, and all beneath it, from passing
    /// for new if it comes into view.
    Hidden,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub(super) stamp: Stamp,
    pub(super) racy: bool,
    pub(super) source: Source,
}

/// Where the contents can be had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Source {
    Copy(ContentId),
    Blob(Blob),
    Link(Box<str>),
    Unkept,
}

/// A SHA-1. Files in a SHA-256 repository are copied instead.
pub(super) type ObjectId = [u8; 20];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Blob {
    /// An index into the manifest's git folders.
    pub(super) git_dir: u32,
    pub(super) id: ObjectId,
}

impl Entry {
    pub(super) fn tracked(&self) -> Option<&Tracked> {
        match self {
            Self::Tracked(tracked) => Some(tracked),
            Self::Hidden => None,
        }
    }
}

impl Tracked {
    /// Whether the two are the same as far as can be told without their contents.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let outline = |stamp: &Stamp| (stamp.modified_ns, stamp.size, stamp.inode);
        self.source == other.source
            && self.stamp.mode == other.stamp.mode
            && (self.source != Source::Unkept || outline(&self.stamp) == outline(&other.stamp))
    }
}

/// The entries that have changed since a mark, as they were then.
pub(super) type Earlier = HashMap<Box<str>, Option<Entry>>;

pub(super) fn inodes(earlier: &Earlier) -> HashSet<u64> {
    earlier.values().flatten().filter_map(Entry::tracked).map(|tracked| tracked.stamp.inode).collect()
}

#[derive(Debug, Default)]
pub(super) struct Manifest {
    entries: BTreeMap<Box<str>, Entry>,
    git_dirs: Vec<PathBuf>,
    marks: HashMap<String, (Instant, Earlier)>,
    /// The paths that have changed since the last save, if there was one.
    unsaved: Option<BTreeSet<Box<str>>>,
}

/// A saved manifest is a sequence of these. The first holds every entry.
#[derive(Serialize, Deserialize)]
struct Update<GitDirs, Entries> {
    git_dirs: GitDirs,
    entries: Entries,
}

impl Manifest {
    pub(super) fn get(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path)
    }

    /// The entries at and beneath `path`. The root is the empty path.
    pub(super) fn within(&self, path: &str) -> impl Iterator<Item = (&str, &Entry)> {
        within(&self.entries, path)
    }

    pub(super) fn set(&mut self, path: &str, entry: Option<Entry>) {
        if self.get(path) == entry.as_ref() {
            return;
        }
        let old = match entry {
            Some(entry) => self.entries.insert(path.into(), entry),
            None => self.entries.remove(path),
        };
        for (_, earlier) in self.marks.values_mut() {
            earlier.entry(path.into()).or_insert_with(|| old.clone());
        }
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert(path.into());
        }
    }

    pub(super) fn add_git_dir(&mut self, git_dir: &Path) -> u32 {
        let known = self.git_dirs.iter().position(|known| known == git_dir);
        known.unwrap_or_else(|| {
            self.git_dirs.push(git_dir.to_owned());
            self.git_dirs.len() - 1
        }) as u32
    }

    pub(super) fn git_dir(&self, blob: &Blob) -> Option<&Path> {
        self.git_dirs.get(blob.git_dir as usize).map(PathBuf::as_path)
    }

    pub(super) fn open_mark(&mut self, mark: String) {
        self.marks.retain(|_, (opened, _)| opened.elapsed() < MARK_LIFETIME);
        self.marks.insert(mark, (Instant::now(), Earlier::new()));
    }

    pub(super) fn has_mark(&self, mark: &str) -> bool {
        self.marks.contains_key(mark)
    }

    pub(super) fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    pub(super) fn close_mark(&mut self, mark: &str) -> Option<Earlier> {
        self.marks.remove(mark).map(|(_, earlier)| earlier)
    }

    /// The file at `path` at a mark and now. `None` if it was out of view at either time.
    pub(super) fn sides<'a>(
        &'a self,
        earlier: &'a Earlier,
        path: &str,
    ) -> Option<(Option<&'a Tracked>, Option<&'a Tracked>)> {
        let then = |path: &str| earlier.get(path).map_or_else(|| self.get(path), Option::as_ref);
        let is_hidden = |path| [then(path), self.get(path)].contains(&Some(&Entry::Hidden));
        let sides = (then(path).and_then(Entry::tracked), self.get(path).and_then(Entry::tracked));
        (!ancestors(path).any(is_hidden)).then_some(sides)
    }

    /// What has changed since the last call, or everything if `whole`.
    pub(super) fn take_update(&mut self, whole: bool) -> postcard::Result<Vec<u8>> {
        let unsaved = self.unsaved.replace(BTreeSet::new());
        let entries: Vec<(&str, Option<&Entry>)> = match &unsaved {
            Some(paths) if !whole && paths.is_empty() => return Ok(Vec::new()),
            Some(paths) if !whole => paths.iter().map(|path| (&**path, self.get(path))).collect(),
            _ => self.within("").map(|(path, entry)| (path, Some(entry))).collect(),
        };
        postcard::to_stdvec(&Update { git_dirs: &self.git_dirs, entries })
    }

    pub(super) fn is_saved(&self) -> bool {
        self.unsaved.is_some()
    }

    pub(super) fn from_updates(mut bytes: &[u8]) -> postcard::Result<Self> {
        let mut manifest = Self::default();
        while !bytes.is_empty() {
            let update: Update<_, Vec<(&str, _)>>;
            (update, bytes) = postcard::take_from_bytes(bytes)?;
            manifest.git_dirs = update.git_dirs;
            update.entries.into_iter().for_each(|(path, entry)| manifest.set(path, entry));
        }
        Ok(manifest)
    }
}

/// The copies that a saved manifest has named at any time. An update that is still being written is left out.
pub(crate) fn copies_in(mut bytes: &[u8]) -> Vec<ContentId> {
    type Saved<'a> = Update<Vec<PathBuf>, Vec<(&'a str, Option<Entry>)>>;
    let mut copies = Vec::new();
    while let Ok((update, rest)) = postcard::take_from_bytes::<Saved>(bytes) {
        for (_, entry) in update.entries {
            if let Some(Entry::Tracked(Tracked { source: Source::Copy(content), .. })) = entry {
                copies.push(content);
            }
        }
        bytes = rest;
    }
    copies
}

/// The values at and beneath `path`.
pub(super) fn within<'a, T>(
    map: &'a BTreeMap<Box<str>, T>,
    path: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let prefix = join(path, "");
    let itself = map.get_key_value(path).filter(|_| !path.is_empty());
    let beneath = map.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    itself
        .into_iter()
        .chain(beneath.take_while(move |(key, _)| key.starts_with(&prefix)))
        .map(|(key, value)| (&**key, value))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, "/", name].concat() }
}

/// The folder and the last name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// From `path` itself up to the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0))
}
