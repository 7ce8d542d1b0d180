//! The files of one checkout that make git run programs, as they were at some moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sprag_core::ContentId;
use sprag_git::Git;
use sprag_process::shortage;

use super::config;
use super::layout::{self, CONFIG_FILES};
use crate::spool::{create_parents, create_private};

/// A larger hook is not kept, so it can be set aside but not put back.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// In the git folder: what stood in the place of a file that was put back. It may have been the user's own work.
const SET_ASIDE: &str = "sprag-set-aside";

#[derive(PartialEq, Serialize, Deserialize)]
enum Entry {
    /// `links` is counted because a second name would let a later command write to it unnoticed.
    File {
        bytes: Vec<u8>,
        mode: u32,
        links: u64,
    },
    Link(OsString),
    Other {
        inode: u64,
        changed_at: (i64, i64),
    },
}

impl Entry {
    /// `None` if there is nothing, or only a folder.
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(|metadata| !metadata.is_dir())?;
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES).then(read).and_then(shortage::ok);
        Some(match (bytes, fs::read_link(path)) {
            (Some(bytes), _) => Self::File { bytes, mode: metadata.mode() & 0o777, links: metadata.nlink() },
            (_, Ok(target)) => Self::Link(target.into()),
            _ => Self::Other { inode: metadata.ino(), changed_at: (metadata.ctime(), metadata.ctime_nsec()) },
        })
    }

    /// An empty file in `known` that stands for this entry under this name.
    fn marker(&self, name: &Path, known: &Path) -> PathBuf {
        known.join(ContentId::of(&serde_json::to_vec(&(name.as_os_str(), self)).unwrap_or_default()).0)
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match self {
            Self::File { bytes, mode, .. } => {
                fs::write(path, bytes).and_then(|()| fs::set_permissions(path, Permissions::from_mode(*mode)))
            }
            Self::Link(target) => symlink(target, path),
            Self::Other { .. } => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    checkout: OsString,
    /// By their names in the git folder, so that they apply to whichever folder git would use afterwards.
    in_git_folder: Vec<(OsString, Entry)>,
    /// The hook folders and included settings that lie elsewhere, by their absolute paths.
    other_places: Vec<OsString>,
    elsewhere: Vec<(OsString, Entry)>,
}

impl Snapshot {
    pub(super) fn take(checkout: &Path) -> Self {
        let git_folders = layout::git_folders(checkout);
        let other_places = layout::other_places(checkout, &git_folders);
        let in_git_folder = git_folders.last().into_iter().flat_map(|folder| {
            layout::names_in(folder)
                .into_iter()
                .filter_map(|name| Some((name.clone().into(), Entry::read(&folder.join(name))?)))
        });
        let elsewhere = other_places.iter().flat_map(|place| layout::files_at(place));
        Self {
            checkout: checkout.into(),
            in_git_folder: in_git_folder.collect(),
            elsewhere: elsewhere.filter_map(|path| Some((path.clone().into(), Entry::read(&path)?))).collect(),
            other_places: other_places.into_iter().map(Into::into).collect(),
        }
    }

    pub(super) fn checkout(&self) -> &Path {
        self.checkout.as_ref()
    }

    /// If the repository has gone, notes its files in `known`, so that they pass wherever it turns up again.
    pub(super) fn remember_if_gone(&self, known: &Path) {
        if layout::git_folders(self.checkout()).is_empty() {
            for (name, entry) in &self.in_git_folder {
                let marker = entry.marker(name.as_ref(), known);
                let _ = create_parents(&marker).and_then(|()| create_private(&marker));
            }
        }
    }

    /// Returns a name for each thing that it changed. Hooks in the working tree are left unless `checks_working_tree`.
    pub(super) fn put_back(&self, search_path: &str, known: &Path, checks_working_tree: bool) -> Vec<String> {
        // Without a repository, nothing runs. The last is the one whose hooks and settings count.
        let folders = layout::git_folders(self.checkout());
        let Some(folder) = folders.last() else { return Vec::new() };
        let mut restorer =
            Restorer { checkout: self.checkout(), aside: folder.join(SET_ASIDE), search_path, done: Vec::new() };

        let earlier: BTreeMap<_, _> = self.in_git_folder.iter().map(|(name, it)| (PathBuf::from(name), it)).collect();
        // Sorted, a link in the place of a folder goes before what is seen through it.
        for name in layout::names_in(folder).iter().chain(earlier.keys()).collect::<BTreeSet<_>>() {
            let has_returned = || Entry::read(&folder.join(name)).is_some_and(|now| now.marker(name, known).exists());
            let is_in_repository =
                layout::repository_of(name).is_none_or(|repository| folder.join(repository).is_dir());
            if is_in_repository && !(self.in_git_folder.is_empty() && has_returned()) {
                restorer.restore(&folder.join(name), earlier.get(name).copied());
            }
        }
        // A `.git` file may have come to name a folder of its own settings, beside the shared one.
        for own in folders.iter().filter(|own| !own.starts_with(folder)) {
            restorer.restore(&own.join("config.worktree"), None);
        }

        let earlier: BTreeMap<_, _> = self.elsewhere.iter().map(|(path, it)| (PathBuf::from(path), it)).collect();
        let present = self.other_places.iter().flat_map(|place| layout::files_at(place.as_ref()));
        for path in present.chain(earlier.keys().cloned()).filter(|_| checks_working_tree).collect::<BTreeSet<_>>() {
            let earlier = earlier.get(&path).copied();
            if Entry::read(&path).as_ref() != earlier && !restorer.is_committed(&path) {
                restorer.restore(&path, earlier);
            }
        }
        restorer.done
    }
}

struct Restorer<'a> {
    checkout: &'a Path,
    aside: PathBuf,
    search_path: &'a str,
    done: Vec<String>,
}

impl Restorer<'_> {
    fn restore(&mut self, path: &Path, earlier: Option<&Entry>) {
        let name = path.strip_prefix(self.checkout).unwrap_or(path).display().to_string();
        let now = match shortage::check(|| Entry::read(path)) {
            Ok(now) if now.as_ref() == earlier => return,
            Ok(now) => now,
            Err(error) => return self.done.push(format!("{name} (failed: {error})")),
        };
        let is_config = path.file_name().and_then(OsStr::to_str).is_some_and(|name| CONFIG_FILES.contains(&name));
        if let (true, Some(Entry::File { links: 1, .. }), None | Some(Entry::File { .. })) = (is_config, &now, earlier)
        {
            let bytes = if let Some(Entry::File { bytes, .. }) = earlier { &bytes[..] } else { &[] };
            if let Ok(keys) = config::put_back(path, bytes, self.search_path) {
                if let Some(now) = now.as_ref().filter(|_| !keys.is_empty()) {
                    let _ = now.write(&self.place_aside(path));
                }
                return self.done.extend(keys.into_iter().map(|key| format!("{key} in {name}")));
            }
        }
        let replace = || {
            // The command may have made the folder read-only, to keep this from happening.
            let _ = path.parent().map(unlock);
            if path.symlink_metadata().is_ok() {
                self.set_aside(path).or_else(|_| fs::remove_file(path))?;
            }
            earlier.map_or(Ok(()), |earlier| earlier.write(path))
        };
        self.done.push(match replace() {
            Ok(()) => name,
            Err(error) => format!("{name} (failed: {error})"),
        });
    }

    fn set_aside(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.aside)?;
        fs::rename(path, self.place_aside(path))
    }

    /// A new name each time, so that nothing there is ever replaced.
    fn place_aside(&self, path: &Path) -> PathBuf {
        let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        self.aside.join(path.file_name().unwrap_or_default()).with_added_extension(micros.to_string())
    }

    /// Hooks in the working tree change with every checkout, and a commit shows them to whoever reviews it.
    fn is_committed(&self, path: &Path) -> bool {
        let git = Git::new(self.checkout, [("PATH", self.search_path)]).with_config("safe.directory", "*");
        let status = ["status", "--porcelain", "--ignored", "--untracked-files=all", "--"].map(OsStr::new);
        let status = git.run_blocking(&[&status[..], &[path.as_os_str()]].concat(), b"");
        // A file in conflict is left too, because putting it back would silently resolve the conflict.
        status.is_ok_and(|status| status.is_empty() || status.starts_with(b"UU"))
    }
}

fn unlock(folder: &Path) -> io::Result<()> {
    let metadata = folder.symlink_metadata()?;
    let is_locked = metadata.is_dir() && metadata.mode() & 0o700 != 0o700;
    if is_locked { fs::set_permissions(folder, Permissions::from_mode(metadata.mode() | 0o700)) } else { Ok(()) }
}
