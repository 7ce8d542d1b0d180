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
        if let Progress::Call(_) | Progress::Note(_) = progress {
            self.flush();
        }
        match progress {
            Progress::Text(text) => {
                let shown = self.words.push_str(text);
                self.say(&shown);
            }
            Progress::Call(line) => (self.on_progress)(Progress::Call(&self.mask.masked(line))),
            Progress::Note(line) => (self.on_progress)(Progress::Note(&self.mask.masked(line))),
            Progress::Waiting { cause, until } => {
                (self.on_progress)(Progress::Waiting { cause: &self.mask.masked(cause), until });
            }
            Progress::Session(_) | Progress::Spent(_) => (self.on_progress)(progress),
        }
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
