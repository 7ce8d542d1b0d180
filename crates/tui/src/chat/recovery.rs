//! Saves the open session and the draft, so that the next start in this folder can restore them after a kill.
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
/// An older file is removed instead of being restored.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SavedState {
    pub(super) session: Option<SessionId>,
    pub(super) draft: String,
    pub(super) agent: Option<String>,
    pub(super) model: Option<ModelId>,
}

/// The file is locked for as long as its process lives.
pub(super) struct RecoveryFile {
    file: File,
    path: PathBuf,
    pub(super) state: SavedState,
}

impl RecoveryFile {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let (file, path) = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?.keep()?;
        file.try_lock()?;
        Ok(Self { file, path, state: SavedState::default() })
    }

    /// The newest file whose process has died.
    pub(super) fn abandoned(folder: &Path) -> Option<Self> {
        let entries = fs::read_dir(folder).ok()?.flatten();
        let entries = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let read = |entry: fs::DirEntry| {
            let file = File::options().read(true).write(true).open(entry.path()).ok()?;
            file.try_lock().ok()?;
            let age = file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            let state: SavedState = serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default();
            let recovery = Self { file, path: entry.path(), state };
            if age < MAX_AGE && (recovery.state.session.is_some() || !recovery.state.draft.is_empty()) {
                return Some((age, recovery));
            }
            recovery.remove();
            None
        };
        entries.filter_map(read).min_by_key(|(age, _)| *age).map(|(_, recovery)| recovery)
    }

    pub(super) fn save(&mut self, state: SavedState) {
        if state != self.state
            && let Ok(json) = serde_json::to_vec(&state)
        {
            let _ = self.file.write_all_at(&json, 0).and_then(|()| self.file.set_len(json.len() as u64));
            self.state = state;
        }
    }

    pub(super) fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}
