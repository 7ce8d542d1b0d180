//! Brings the manifest up to date with the disk, keeping the contents of whatever changed.

use std::time::SystemTime;

use rustix::fs::FileType;
use sprag_process::shortage;

use super::TrackError;
use super::index::{self, Index};
use super::manifest::{Entry, Manifest, Source, Tracked};
use super::scan::{Layout, Scan, TooManyPaths};
use crate::Workspace;
use crate::disk::{self, Body, MAX_FILE_BYTES};
use crate::stamp::Stamp;

/// Files and folders that are not ignored. A larger workspace is not tracked at all.
pub(super) const MAX_TRACKED_PATHS: usize = 500_000;
/// The most that one refresh copies, smallest files first. The rest are noticed but not kept.
const MAX_COPIED_BYTES: u64 = 256 << 20;

type Found = Vec<(String, Option<Stamp>)>;

#[derive(Debug, Default)]
pub(super) struct Tracker {
    pub(super) manifest: Manifest,
    layout: Layout,
}

impl Tracker {
    pub(super) fn new(manifest: Manifest) -> Self {
        Self { manifest, ..Self::default() }
    }

    /// Also catches up with git, which matters only to what the next command is compared with.
    pub(super) fn refresh_before_command(&mut self, workspace: &Workspace) -> Result<(), TrackError> {
        let catch_up = || {
            for index in self.layout.indexes.values_mut().filter(|index| index.is_outdated()) {
                *index = Index::read(index.repository.clone(), &workspace.root, &mut self.manifest);
            }
        };
        shortage::check(catch_up).inspect_err(|_| self.layout.indexes.clear())?;
        self.refresh(workspace)
    }

    pub(super) fn refresh(&mut self, workspace: &Workspace) -> Result<(), TrackError> {
        let began = SystemTime::now();
        let Self { layout, manifest } = self;
        let mut scan = Scan { workspace, layout, manifest, allowance: MAX_TRACKED_PATHS, found: Vec::new() };
        let (scanned, mut found) = (shortage::check(|| scan.run()), scan.found);
        // An index that was read in a shortage may be empty, and must not be used again.
        scanned.inspect_err(|_| self.layout.indexes.clear())?.map_err(|TooManyPaths| TrackError::TooManyFiles)?;
        self.layout.forget_lost_repositories();

        found.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let is_gone = |path: &&str| found.binary_search_by(|(found, _)| found.as_str().cmp(path)).is_err();
        let known = self.manifest.within("").map(|(path, _)| path);
        let gone: Vec<String> = known.filter(is_gone).map(str::to_owned).collect();
        gone.iter().for_each(|path| self.manifest.set(path, None));
        self.record(workspace, found, began);
        Ok(())
    }

    fn record(&mut self, workspace: &Workspace, found: Found, scanned: SystemTime) {
        let mut unread = Vec::new();
        for (path, stamp) in found {
            let Some(stamp) = stamp else {
                self.manifest.set(&path, Some(Entry::Hidden));
                continue;
            };
            let known = self.manifest.get(&path).and_then(Entry::tracked);
            if known.is_some_and(|known| known.stamp == stamp && !known.racy) {
                continue;
            }
            let clean = self.layout.indexed(&path).filter(|indexed| is_file(&stamp) && indexed.is_clean_at(&stamp));
            match clean.and_then(|indexed| indexed.blob) {
                Some(blob) if stamp.size <= MAX_FILE_BYTES => {
                    let tracked = Tracked { stamp, racy: false, source: Source::Blob(blob) };
                    self.manifest.set(&path, Some(Entry::Tracked(tracked)));
                }
                _ => unread.push((path, stamp)),
            }
        }
        unread.sort_by_key(|(_, stamp)| stamp.size);
        let mut budget = MAX_COPIED_BYTES;
        for (path, stamp) in unread {
            let entry = self.keep(workspace, &path, &stamp, &mut budget).map(|source| {
                let racy = source != Source::Unkept && stamp.is_racy(scanned);
                Entry::Tracked(Tracked { stamp, racy, source })
            });
            self.manifest.set(&path, entry);
        }
    }

    /// Reads a file, and copies it unless it is already held. `None` if it has gone since the scan.
    fn keep(&self, workspace: &Workspace, path: &str, stamp: &Stamp, budget: &mut u64) -> Option<Source> {
        let known = self.manifest.get(path).and_then(Entry::tracked).map(|known| &known.source);
        let borrowed = if let Some(Source::Blob(blob)) = known { Some(*blob) } else { None };
        let blobs = [borrowed, self.layout.indexed(path).and_then(|indexed| indexed.blob)];
        if stamp.size > *budget && known.is_none() && blobs == [None, None] {
            return Some(Source::Unkept);
        }
        let bytes = match disk::read(&workspace.root.join(path)) {
            Some(Body::File { bytes, .. }) => bytes,
            Some(Body::Symlink { target }) => return Some(Source::Link(target.into())),
            Some(Body::Absent) => return None,
            None => return Some(Source::Unkept),
        };
        let id = std::cell::LazyCell::new(|| index::blob_id(&bytes));
        if let Some(blob) = blobs.into_iter().flatten().find(|blob| blob.id == *id) {
            return Some(Source::Blob(blob));
        }
        let Some(left) = budget.checked_sub(bytes.len() as u64) else {
            let is_same = |known: &&Source| **known == Source::Copy(sprag_core::ContentId::of(&bytes));
            return Some(known.filter(is_same).cloned().unwrap_or(Source::Unkept));
        };
        *budget = left;
        Some(workspace.contents.keep(&bytes).map_or(Source::Unkept, Source::Copy))
    }
}

fn is_file(stamp: &Stamp) -> bool {
    FileType::from_raw_mode(stamp.mode as _).is_file()
}
