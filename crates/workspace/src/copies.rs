//! The kept contents of all workspaces, as a garbage collector sees them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sprag_core::ContentId;

use crate::{CONTENTS, MANIFESTS, journal, track};

/// How long a running process may take from keeping some contents to recording that it needs them.
const GRACE: Duration = Duration::from_secs(60 * 60);

/// Make this before looking for what is needed: whatever is kept from then on is safe from it.
#[derive(Debug)]
pub struct Copies {
    data_dir: PathBuf,
    /// Copies that were last kept before this are named in a log or a manifest, or else needed by nobody.
    settled: SystemTime,
    began: SystemTime,
}

impl Copies {
    pub fn new(data_dir: &Path) -> Self {
        let now = SystemTime::now();
        let is_idle = File::open(data_dir.join(CONTENTS)).is_ok_and(|folder| folder.try_lock().is_ok());
        Self { data_dir: data_dir.into(), settled: if is_idle { now } else { now - GRACE }, began: now }
    }

    /// Each copy, with its size.
    pub fn list(&self) -> impl Iterator<Item = (ContentId, u64)> + use<> {
        let entries = fs::read_dir(self.data_dir.join(CONTENTS)).into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let id = Self::named_in(entry.file_name().as_encoded_bytes()).next()?;
            Some((id, entry.metadata().ok()?.len()))
        })
    }

    /// Whatever looks like the id of a copy. Not parsing the JSON means that no kind of event can be overlooked.
    pub fn named_in(json: &[u8]) -> impl Iterator<Item = ContentId> {
        let words = json.split(|byte| !byte.is_ascii_hexdigit());
        words.filter(|word| word.len() == 2 * blake3::OUT_LEN).map(|id| ContentId(String::from_utf8_lossy(id).into()))
    }

    /// Those that the journals among a session's artifacts name.
    pub fn named_by_journals(artifacts: &Path) -> io::Result<HashSet<ContentId>> {
        let mut ids = HashSet::new();
        for journal in files_in(artifacts)?.into_iter().filter(|path| journal::is_journal(path)) {
            match fs::read(journal) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                json => ids.extend(Self::named_in(&json?)),
            }
        }
        Ok(ids)
    }

    /// Those that are needed to tell what a command changes, now or after a crash.
    pub fn tracked(&self) -> io::Result<HashSet<ContentId>> {
        let mut ids = HashSet::new();
        for path in files_in(&self.data_dir.join(MANIFESTS))? {
            match fs::read(&path) {
                Ok(bytes) if path.extension() == Some("manifest".as_ref()) => ids.extend(track::copies_in(&bytes)),
                Ok(json) => ids.extend(Self::named_in(&json)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(ids)
    }

    /// Whether `remove` would.
    pub fn is_settled(&self, id: &ContentId, has_grace: bool) -> bool {
        let settled = if has_grace { self.settled } else { self.began };
        self.path(id).metadata().and_then(|file| file.modified()).is_ok_and(|kept| kept < settled)
    }

    /// Returns false, and leaves it, if some process may be about to name it. Without `has_grace`, the caller vouches
    /// that none was when this was made.
    pub fn remove(&self, id: &ContentId, has_grace: bool) -> bool {
        let Ok(file) = File::open(self.path(id)) else { return false };
        file.try_lock().is_ok() && self.is_settled(id, has_grace) && fs::remove_file(self.path(id)).is_ok()
    }

    fn path(&self, id: &ContentId) -> PathBuf {
        self.data_dir.join(CONTENTS).join(&id.0)
    }
}

/// A folder that cannot be listed is not empty: the copies that its files name would be removed.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}
