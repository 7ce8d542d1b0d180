//! Keeps the beginning of a command's output on disk as it comes, and adds the end when there is one.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::PathBuf;

use sprag_core::{Mask, MaskStream};

use crate::output::gap_marker;
use crate::spool::{CallFiles, create_private};
use crate::terminal::Folding;

/// Up to this much is stored as it comes, for those who watch, and the report folds it. Longer output is folded here,
/// from its start, so that a progress bar does not push other lines out.
const UNFOLDED_BYTES: usize = 512 << 10;
/// How much of the beginning is kept.
const HEAD_BYTES: u64 = 8 << 20;
/// How much of the end is kept. What lies between the two is counted and dropped.
const TAIL_BYTES: usize = 1 << 20;
/// The file of recent output starts over at this size.
const RECENT_BYTES: usize = 256 << 10;

/// Masks secrets first, so that none is stored, or cut in two where the middle is dropped.
pub(super) struct Capture {
    mask: MaskStream,
    /// All the output so far, until there is more than `UNFOLDED_BYTES`.
    unfolded: Option<Vec<u8>>,
    folding: Folding,
    ends: Ends,
    recent: Recent,
}

impl Capture {
    pub(super) fn create(call_files: &CallFiles, mask: Mask) -> Self {
        let file = create_private(&call_files.output()).ok();
        let ends = Ends { file, total_bytes: 0, head_bytes: 0, tail: VecDeque::new() };
        let recent = Recent { path: call_files.recent_output(), file: None, skipped: 0, length: 0 };
        Self { mask: mask.clone().stream(), unfolded: Some(Vec::new()), folding: Folding::new(mask), ends, recent }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let masked = self.mask.push(bytes);
        self.keep(&masked);
    }

    fn keep(&mut self, masked: &[u8]) {
        let Some(unfolded) = &mut self.unfolded else {
            self.recent.push(masked);
            return self.ends.push(&self.folding.push(masked));
        };
        unfolded.extend_from_slice(masked);
        if unfolded.len() <= UNFOLDED_BYTES {
            return self.ends.push(masked);
        }
        self.recent.skipped = unfolded.len() - RECENT_BYTES / 2;
        self.recent.push(&unfolded[self.recent.skipped..]);
        let folded = self.folding.push(unfolded);
        self.unfolded = None;
        self.ends.clear();
        self.ends.push(&folded);
    }

    /// Returns how much the command printed in all, less what was folded away here.
    pub(super) fn finish(mut self) -> u64 {
        let held_back = std::mem::take(&mut self.mask).finish();
        self.keep(&held_back);
        self.ends.push(&self.folding.finish());
        self.ends.finish()
    }
}

/// Shows a job's latest lines while it runs. Folding holds those back, and so does a full head.
struct Recent {
    path: PathBuf,
    file: Option<File>,
    /// How much was printed before what the file holds.
    skipped: usize,
    length: usize,
}

impl Recent {
    fn push(&mut self, bytes: &[u8]) {
        if self.length == 0 || self.length + bytes.len() > RECENT_BYTES {
            // Removed, not emptied: ext4 writes a file to the disk at once if it was truncated to nothing.
            let _ = std::fs::remove_file(&self.path);
            self.skipped += std::mem::take(&mut self.length);
            self.file = create_private(&self.path).ok();
            let _ = self.file.as_mut().map(|file| writeln!(file, "{}", self.skipped));
        }
        self.length += bytes.len();
        let _ = self.file.as_mut().map(|file| file.write_all(bytes));
    }
}

struct Ends {
    /// `None` if it could not be made, which the engine finds out when it comes to read it.
    file: Option<File>,
    total_bytes: u64,
    head_bytes: u64,
    tail: VecDeque<u8>,
}

impl Ends {
    fn clear(&mut self) {
        if let Some(file) = &mut self.file {
            let _ = file.rewind().and_then(|()| file.set_len(0));
        }
        (self.total_bytes, self.head_bytes) = (0, 0);
        self.tail.clear();
    }

    fn push(&mut self, mut bytes: &[u8]) {
        let head_is_whole = self.head_bytes == self.total_bytes;
        self.total_bytes += bytes.len() as u64;
        if head_is_whole {
            let room = bytes.len().min((HEAD_BYTES - self.head_bytes) as usize);
            // A full disk ends the head early. It is no reason to disturb the command.
            let written = self.file.as_mut().and_then(|file| file.write(&bytes[..room]).ok()).unwrap_or(0);
            self.head_bytes += written as u64;
            bytes = &bytes[written..];
        }
        let excess = (self.tail.len() + bytes.len()).saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess.min(self.tail.len()));
        self.tail.extend(bytes);
    }

    fn finish(mut self) -> u64 {
        let Some(mut file) = self.file else { return self.total_bytes };
        let dropped = self.total_bytes - self.head_bytes - self.tail.len() as u64;
        if dropped > 0 {
            let _ = file.write_all(gap_marker(dropped).as_bytes());
        }
        let _ = file.write_all(self.tail.make_contiguous());
        self.total_bytes
    }
}
