//! Short-lived credentials, which no variable or setting holds.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use sprag_core::Pattern;
use sprag_process::shortage;

use super::{Secret, values};
use crate::file;

const MAX_LOGIN_FILE_BYTES: usize = 1 << 20;
/// Enough for all that are still valid, since a source gives a few values an hour.
const MAX_FETCHED: usize = 256;

/// The latest comes last. A command on a cloud's machine can be handed the same ones, whatever its workspace.
static FETCHED: Mutex<VecDeque<Secret>> = Mutex::new(VecDeque::new());

impl Secret {
    /// Masks it from now on, in every workspace of this process.
    pub fn mask_everywhere(&self) {
        let mut fetched = FETCHED.lock().unwrap_or_else(PoisonError::into_inner);
        fetched.retain(|known| known != self);
        if fetched.len() == MAX_FETCHED {
            fetched.pop_front();
        }
        fetched.push_back(self.clone());
    }
}

/// For those that this process has fetched, and those of the log-ins in `tokens_dir`, which any process may replace.
pub(super) fn patterns(tokens_dir: Option<&Path>) -> Vec<Pattern> {
    let fetched = FETCHED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let entries = tokens_dir.and_then(|folder| shortage::ok(std::fs::read_dir(folder))).into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "json"));
    let contents = files.filter_map(|path| file::read_start(&path, MAX_LOGIN_FILE_BYTES).ok());
    let stored = contents.flat_map(|(bytes, _)| values::embedded(&sprag_core::decode_text(&bytes)));
    fetched.iter().flat_map(|secret| values::patterns("", secret.expose(), "")).chain(stored).collect()
}
