//! What has been reported of a session as progress. It outlasts an attempt, since the next one may join the same turn.

use std::collections::{HashMap, HashSet};

use sprag_core::Update;

use crate::{MAX_MESSAGE_BYTES, OnProgress, Progress};

#[derive(Clone, Default)]
pub(super) struct Reported {
    /// By the id of the text part.
    texts: HashMap<String, String>,
    /// Past the limit no more is reported. The answer does not depend on it.
    bytes: usize,
    pub(super) calls: HashSet<String>,
}

impl Reported {
    pub(super) fn append(&mut self, part: &str, text: &str, on_progress: &mut OnProgress<'_>) {
        if !text.is_empty() && self.bytes <= MAX_MESSAGE_BYTES {
            *self.texts.entry(part.into()).or_default() += text;
            self.bytes += text.len();
            on_progress(Progress::Text(text));
        }
    }

    /// Reports what is new in a part's whole text. Returns false if that is an older state of the part.
    pub(super) fn replace(&mut self, part: &str, text: &str, on_progress: &mut OnProgress<'_>) -> bool {
        let known = self.texts.get(part).map_or("", String::as_str);
        match text.strip_prefix(known) {
            Some(new) => self.append(part, new, on_progress),
            None if known.starts_with(text) => return false,
            // The part was removed and written again while the stream was broken.
            None => {
                self.withdraw(part, on_progress);
                self.append(part, text, on_progress);
            }
        }
        true
    }

    pub(super) fn withdraw(&mut self, part: &str, on_progress: &mut OnProgress<'_>) {
        if self.texts.remove(part).is_some() {
            on_progress(Progress::Note(Update::WITHDRAWN));
        }
    }
}
