//! Recalls what was typed in this folder before.
//!
//! It is a convenience, so a file that cannot be read or written is no error.

use sprag_core::SessionId;
use sprag_engine::InputHistory;

/// A longer entry is remembered only until the program ends.
const MAX_ENTRY_BYTES: usize = 64 << 10;

pub(super) struct History {
    file: InputHistory,
    /// Read on first use, and again when a session's lines have been deleted.
    entries: Option<Vec<String>>,
    /// While browsing: the entry that is shown, and the text that it displaced.
    browsing: Option<(usize, String)>,
}

impl History {
    pub(super) fn new(file: InputHistory) -> Self {
        Self { file, entries: None, browsing: None }
    }

    pub(super) fn entries(&mut self) -> &mut Vec<String> {
        if self.file.has_lost_lines() {
            self.entries = None;
        }
        self.entries.get_or_insert_with(|| self.file.read().unwrap_or_default())
    }

    /// The entry is deleted together with `session`.
    pub(super) fn add(&mut self, text: &str, session: Option<&SessionId>) {
        // An entry that was recalled and left as it was may have been deleted since, and must not come back.
        let is_recalled =
            |(at, _): (usize, String)| self.entries.iter().any(|it| it.get(at).is_some_and(|it| it == text));
        let is_deleted = self.browsing.take().is_some_and(is_recalled) && !self.entries().iter().any(|it| it == text);
        if is_deleted || text.trim().is_empty() || self.entries().last().is_some_and(|last| last == text) {
            return;
        }
        self.entries().push(text.into());
        if text.len() <= MAX_ENTRY_BYTES {
            let _ = self.file.append(session, text);
        }
    }

    /// The entry before or after the one that is shown. After the last comes the text that was being written.
    pub(super) fn browse(&mut self, is_back: bool, current: String) -> Option<String> {
        let count = self.entries().len();
        let at = self.browsing.as_ref().map_or(count, |(at, _)| count.min(*at));
        let next = if is_back { at.checked_sub(1)? } else { at + 1 };
        if next >= count {
            return self.browsing.take().map(|(_, draft)| draft);
        }
        self.browsing.get_or_insert((next, current)).0 = next;
        self.entries().get(next).cloned()
    }
}
