//! Carries out planned changes: all or nothing, and safe to repeat after a crash.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use sprag_core::{Change, Version};

use crate::disk::{self, Opened, Replacement};
use crate::lock::{self, Lock};
use crate::track::Guard;
use crate::{FolderChange, Workspace, contents};

/// The bits of a mode that let the owner list a folder, enter it and write in it.
const OWNER: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("{} changed in the meantime, so nothing was written; read again and retry", paths.join(", "))]
    Conflict { paths: Vec<String> },
    #[error("the contents kept for {} are gone, so nothing was written", paths.join(", "))]
    Unkept { paths: Vec<String> },
    #[error("cannot write {path}: {source}; nothing was changed")]
    Write { path: String, source: io::Error },
    /// Applying the same changes again, once the cause is mended, finishes the job.
    #[error("cannot write {path}: {source}; {} had been changed and could not be put back", changed.join(", "))]
    Partial { path: String, source: io::Error, changed: Vec<String> },
}

impl Workspace {
    /// The paths that are not as their changes expect to find them.
    pub fn stale_paths(&self, changes: &[Change]) -> Vec<String> {
        let stale = self.inspect(changes).into_iter().filter(|(change, now)| now.as_ref() != Some(&change.before));
        stale.map(|(change, _)| change.path.clone()).collect()
    }

    /// A path that cannot be written, because a file or folder that the changes leave in place is in its way.
    pub(crate) fn obstructed_path(&self, changes: &[Change]) -> Option<String> {
        self.inspect(changes).into_iter().find(|(_, now)| now.is_none()).map(|(change, _)| change.path.clone())
    }

    /// Brings every path to its `after`. A path already there is left alone, which makes this the crash recovery too.
    pub fn apply(&self, changes: &[Change]) -> Result<(), ApplyError> {
        if let Some(change) = changes.iter().find(|change| self.is_reserved(&change.path)) {
            let source = io::Error::other("it belongs to git or to Sprag");
            return Err(ApplyError::Write { path: change.path.clone(), source });
        }
        self.apply_reversal(changes, &[])
    }

    /// As `apply`, for what [`plan_reverse`](Self::plan_reverse) gave. That may restore a repository, and folders.
    pub fn apply_reversal(&self, changes: &[Change], folders: &[FolderChange]) -> Result<(), ApplyError> {
        let Some(first) = changes.first().map(|it| &it.path).or(folders.first().map(|it| &it.path)) else {
            return Ok(());
        };
        let failed = |source| ApplyError::Write { path: first.clone(), source };
        // Making it anew, with these files alone, would let later turns go on as if nothing were missing.
        if !self.root.is_dir() {
            return Err(failed(io::Error::other(format!("the folder {} does not exist", self.root.display()))));
        }
        let (guard, _others) = self.lock_for(changes).map_err(failed)?;
        // A command may have left a folder in which its owner cannot write.
        let closed: Vec<_> = folders.iter().filter_map(|it| Some((self.root.join(&it.path), it.before?))).collect();
        let closed: Vec<_> = closed.into_iter().filter(|(_, mode)| mode & OWNER != OWNER).collect();
        closed.iter().for_each(|(folder, mode)| _ = disk::put_folder(folder, mode | OWNER));
        let applied = self.apply_files(changes, &guard);
        if applied.is_err() {
            closed.iter().rev().for_each(|(folder, mode)| _ = disk::put_folder(folder, *mode));
        }
        applied?;
        self.apply_folders(folders);
        self.settle(changes.iter().map(|change| (&*change.path, &change.after)), folders);
        Ok(())
    }

    fn apply_files(&self, changes: &[Change], guard: &Guard) -> Result<(), ApplyError> {
        for change in changes {
            disk::remove_temp(&self.root.join(&change.path));
        }
        let pending = self.pending(changes)?;
        for (index, change) in pending.iter().enumerate() {
            if let Err(source) = self.put(&change.path, &change.after) {
                return Err(self.roll_back(&pending[..index], change, source));
            }
        }
        self.tracking.record_applied(guard, &pending);
        Ok(())
    }

    /// Takes the workspace's lock, and those of the other places that the changes are in, always in the same order.
    fn lock_for(&self, changes: &[Change]) -> io::Result<(Guard<'_>, Vec<Lock>)> {
        let own = lock::path_for(&self.root, &self.manifests());
        let outside = changes.iter().map(|change| Path::new(&change.path)).filter(|path| path.is_absolute());
        let others: BTreeSet<_> =
            outside.flat_map(Path::parent).map(|it| lock::path_for(it, &self.manifests())).collect();
        let take = |path: &PathBuf| Lock::exclusive(path);
        let mut locks = others.iter().filter(|path| **path < own).map(take).collect::<io::Result<Vec<_>>>()?;
        let guard = self.tracking.guard(Lock::exclusive)?;
        locks.extend(others.iter().filter(|path| **path > own).map(take).collect::<io::Result<Vec<_>>>()?);
        Ok((guard, locks))
    }

    /// A folder holds no work of its own, so one that is in use or in the way is simply left. They come sorted.
    fn apply_folders(&self, folders: &[FolderChange]) {
        let was_opened = |folder: &FolderChange| folder.before.is_some_and(|mode| mode & OWNER != OWNER);
        for folder in folders.iter().rev().filter(|folder| folder.before != folder.after || was_opened(folder)) {
            let path = self.root.join(&folder.path);
            _ = folder.after.map_or_else(|| disk::remove_folder(&path), |mode| disk::put_folder(&path, mode));
        }
    }

    /// The changes still to make, with removals first so that a file and a folder can trade places.
    fn pending<'a>(&self, changes: &'a [Change]) -> Result<Vec<&'a Change>, ApplyError> {
        let (mut pending, mut conflicts, mut unkept) = (Vec::new(), Vec::new(), Vec::new());
        let is_lost = |version| !self.contents.holds(version);
        for (change, now) in self.inspect(changes) {
            match now {
                Some(now) if now == change.after => {}
                Some(now) if now != change.before => conflicts.push(change.path.clone()),
                None => conflicts.push(change.path.clone()),
                Some(_) if is_lost(&change.before) || is_lost(&change.after) => unkept.push(change.path.clone()),
                Some(_) => pending.push(change),
            }
        }
        if !conflicts.is_empty() {
            return Err(ApplyError::Conflict { paths: conflicts });
        }
        if !unkept.is_empty() {
            return Err(ApplyError::Unkept { paths: unkept });
        }
        pending.sort_by_key(|change| change.after != Version::Absent);
        Ok(pending)
    }

    /// What is at each path now: `None` if that is unreadable, or if something that will stay is in the way.
    fn inspect<'a>(&self, changes: &'a [Change]) -> Vec<(&'a Change, Option<Version>)> {
        let stays: HashMap<PathBuf, bool> =
            changes.iter().map(|change| (self.root.join(&change.path), change.after != Version::Absent)).collect();
        let goes = |path: &Path| stays.get(path) == Some(&false);
        let look = |change: &Change| {
            let path = self.root.join(&change.path);
            let writes = change.after != Version::Absent;
            if writes && path.ancestors().skip(1).any(|folder| stays.get(folder) == Some(&true)) {
                return None;
            }
            match disk::open(&path).ok()? {
                Opened::Behind(obstacle) if !stays.contains_key(&obstacle) => None,
                Opened::Folder if writes && !holds_only(&path, &goes) => None,
                opened => opened.version(contents::hash).ok()?,
            }
        };
        changes.iter().map(|change| (change, look(change))).collect()
    }

    fn put(&self, name: &str, version: &Version) -> io::Result<()> {
        let gone = || io::Error::other("its kept contents are gone");
        let source = match version {
            Version::Absent => Replacement::Nothing,
            Version::File { content, mode } => {
                Replacement::File { contents: self.contents.open(content).ok_or_else(gone)?, mode: *mode }
            }
            Version::Symlink { target } => Replacement::Symlink { target },
            Version::Unkept => return Err(gone()),
        };
        let path = self.root.join(name);
        if matches!(disk::open(&path), Ok(Opened::Folder)) {
            remove_empty_folders(&path)?;
        }
        disk::put(&path, source)
    }

    fn roll_back(&self, done: &[&Change], failed: &Change, source: io::Error) -> ApplyError {
        let stuck = done.iter().rev().filter(|change| self.put(&change.path, &change.before).is_err());
        let changed: Vec<String> = stuck.map(|change| change.path.clone()).collect();
        self.settle(done.iter().chain([&failed]).map(|change| (&*change.path, &change.before)), &[]);
        let path = failed.path.clone();
        if changed.is_empty() {
            ApplyError::Write { path, source }
        } else {
            ApplyError::Partial { path, source, changed }
        }
    }

    /// Removes the folders that were left empty, but for those that `folders` keep, and makes the rest durable.
    fn settle<'a>(&self, versions: impl Iterator<Item = (&'a str, &'a Version)>, folders: &[FolderChange]) {
        let kept: HashSet<_> =
            folders.iter().filter(|it| it.after.is_some()).map(|it| self.root.join(&it.path)).collect();
        let mut touched = BTreeSet::new();
        for (name, version) in versions {
            let mut folder = self.root.join(name);
            while folder.pop() && *version == Version::Absent && !kept.contains(&folder) && self.prune(&folder) {}
            touched.insert(folder);
        }
        for folder in touched {
            // The changes are in place by now, and some file systems cannot sync a folder.
            _ = disk::open_folder(&folder).map(rustix::fs::fsync);
        }
    }

    /// Whether `folder` is now gone. It goes only if it is empty and making it anew would give the same thing.
    fn prune(&self, folder: &Path) -> bool {
        if folder == self.root || !folder.starts_with(&self.root) {
            return false;
        }
        let Ok(metadata) = fs::symlink_metadata(folder) else { return true };
        metadata.uid() == rustix::process::geteuid().as_raw()
            && self.umask().is_ok_and(|umask| metadata.mode() & 0o777 == 0o777 & !umask)
            && disk::remove_folder(folder).is_ok()
    }

    /// Learnt by making a file, since the system call can only read the mask by changing it for every thread.
    pub(crate) fn umask(&self) -> io::Result<u32> {
        if let Some(umask) = self.umask.get() {
            return Ok(*umask);
        }
        crate::create_private_folder(&self.manifests())?;
        let path = self.manifests().join(format!("{:016x}.probe", fastrand::u64(..)));
        let probe = fs::File::options().write(true).create_new(true).mode(0o777).open(&path)?;
        fs::remove_file(path)?;
        let mode = probe.metadata()?.mode();
        Ok(*self.umask.get_or_init(|| 0o777 & !mode))
    }
}

/// Whether every file beneath `folder` passes `test`.
fn holds_only(folder: &Path, test: &dyn Fn(&Path) -> bool) -> bool {
    let passes = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => holds_only(&entry.path(), test),
        _ => test(&entry.path()),
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(passes)))
}

fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    disk::remove_folder(folder)
}
