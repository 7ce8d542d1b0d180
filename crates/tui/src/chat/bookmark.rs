//! Where an interface was, for the next one in the same folder if this one is killed.
//!
//! It is a convenience, so a folder that cannot be written to is no error.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sprag_core::{ModelId, SessionId};

const PREFIX: &str = "open-";
/// An older one is removed unread.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    pub(super) session: Option<SessionId>,
    pub(super) draft: String,
    pub(super) agent: Option<String>,
    pub(super) model: Option<ModelId>,
}

/// Its file is locked for as long as its interface lives.
pub(super) struct Bookmark {
    file: File,
    path: PathBuf,
    pub(super) place: Place,
}

impl Bookmark {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let (file, path) = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?.keep()?;
        file.try_lock()?;
        Ok(Self { file, path, place: Place::default() })
    }

    /// The latest one whose interface has died.
    pub(super) fn abandoned(folder: &Path) -> Option<Self> {
        let entries = fs::read_dir(folder).ok()?.flatten();
        let marks = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let read = |entry: fs::DirEntry| {
            let file = File::options().read(true).write(true).open(entry.path()).ok()?;
            file.try_lock().ok()?;
            let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            let place: Place = serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default();
            let mark = Self { file, path: entry.path(), place };
            if age < MAX_AGE && (mark.place.session.is_some() || !mark.place.draft.is_empty()) {
                return Some((age, mark));
            }
            mark.remove();
            None
        };
        marks.filter_map(read).min_by_key(|(age, _)| *age).map(|(_, mark)| mark)
    }

    pub(super) fn save(&mut self, place: Place) {
        if place != self.place
            && let Ok(json) = serde_json::to_vec(&place)
        {
            let _ = self.file.write_all_at(&json, 0).and_then(|()| self.file.set_len(json.len() as u64));
            self.place = place;
        }
    }

    pub(super) fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}
