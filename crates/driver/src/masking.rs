//! Keeps secrets out of what an agent is asked, and out of what is told of its work.

use sprag_core::{Mask, MaskStream};

use crate::{OnProgress, Progress};

/// Passes progress on, masked. An agent's words come in pieces, which may cut a secret in two.
pub struct MaskedProgress<'a, 'b> {
    mask: Mask,
    words: MaskStream,
    on_progress: &'a mut OnProgress<'b>,
}

impl<'a, 'b> MaskedProgress<'a, 'b> {
    pub fn new(mask: Mask, on_progress: &'a mut OnProgress<'b>) -> Self {
        Self { words: mask.clone().stream(), mask, on_progress }
    }

    pub fn tell(&mut self, progress: Progress<'_>) {
        let (Progress::Text(text) | Progress::Call(text) | Progress::Note(text)) = progress;
        if let Progress::Text(_) = progress {
            let shown = self.words.push_str(text);
            return self.say(&shown);
        }
        self.flush();
        let line = self.mask.masked(text);
        (self.on_progress)(if let Progress::Call(_) = progress {
            Progress::Call(&line)
        } else {
            Progress::Note(&line)
        });
    }

    /// Passes on the words that were held back.
    pub fn flush(&mut self) {
        let rest = self.words.flush_str();
        self.say(&rest);
    }

    fn say(&mut self, words: &str) {
        if !words.is_empty() {
            (self.on_progress)(Progress::Text(words));
        }
    }
}
