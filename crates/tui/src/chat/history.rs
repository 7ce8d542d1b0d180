//! What was typed in this folder before: one JSON string a line, the oldest first.
//!
//! It is a convenience, so a file that cannot be read or written is no error.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Past this, the older half is dropped.
const MAX_FILE_BYTES: usize = 1 << 20;
/// A longer entry is remembered only until the program ends.
const MAX_ENTRY_BYTES: usize = 64 << 10;

pub(super) struct History {
    path: PathBuf,
    /// Read on first use.
    entries: Option<Vec<String>>,
    /// While browsing: the entry that is shown, and the text that it displaced.
    browsing: Option<(usize, String)>,
}

impl History {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self { path: folder.join("history.jsonl"), entries: None, browsing: None }
    }

    pub(super) fn entries(&mut self) -> &mut Vec<String> {
        self.entries.get_or_insert_with(|| {
            let lines = fs::read(&self.path).unwrap_or_default();
            lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
        })
    }

    pub(super) fn add(&mut self, text: &str) {
        self.browsing = None;
        if text.trim().is_empty() || self.entries().last().is_some_and(|last| last == text) {
            return;
        }
        self.entries().push(text.into());
        if text.len() <= MAX_ENTRY_BYTES {
            let _ = self.append(text);
        }
    }

    /// The entry before or after the one that is shown. After the last comes the text that was being written.
    pub(super) fn browse(&mut self, is_back: bool, current: String) -> Option<String> {
        let count = self.entries().len();
        let at = self.browsing.as_ref().map_or(count, |(at, _)| *at);
        let next = if is_back { at.checked_sub(1)? } else { at + 1 };
        if next >= count {
            return self.browsing.take().map(|(_, draft)| draft);
        }
        self.browsing.get_or_insert((next, current)).0 = next;
        self.entries().get(next).cloned()
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).mode(0o600).open(&self.path)?;
        file.write_all((serde_json::to_string(text)? + "\n").as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES as u64 {
            let lines = fs::read(&self.path)?;
            // The line that this cuts in two is skipped when read.
            fs::write(&self.path, &lines[lines.len().saturating_sub(MAX_FILE_BYTES / 2)..])?;
        }
        Ok(())
    }
}
