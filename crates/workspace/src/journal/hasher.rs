//! Hashes new files on a second thread, so that a command that makes thousands does not wait while each is read.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use sprag_core::Version;

use super::capture;
use crate::contents;

/// A larger file would hold up the rest of its batch.
const MAX_FILE_BYTES: u64 = 256 << 10;

/// The versions of those paths of a batch that were small files, and closed.
type Versions = Vec<(OsString, Version)>;

/// Works on one batch at a time. The command must not write to a path of a batch until that is finished.
pub(super) struct Hasher {
    batches: Sender<Vec<OsString>>,
    results: Receiver<Versions>,
    thread: JoinHandle<()>,
    is_busy: bool,
}

impl Hasher {
    pub(super) fn spawn() -> Option<Self> {
        let ((batches, inbox), (outbox, results)) = (channel::<Vec<OsString>>(), channel());
        let hash = |path: OsString| version_if_closed(path.as_ref()).map(|version| (path, version));
        let work = move || inbox.iter().for_each(|paths| _ = outbox.send(paths.into_iter().filter_map(hash).collect()));
        Some(Self { batches, results, thread: thread::Builder::new().spawn(work).ok()?, is_busy: false })
    }

    pub(super) fn start(&mut self, paths: Vec<OsString>) {
        self.is_busy = self.batches.send(paths).is_ok();
    }

    /// `None` while the batch is not finished, unless it `waits`.
    pub(super) fn finish(&mut self, waits: bool) -> Option<Versions> {
        let versions = match (self.is_busy, waits) {
            (false, _) => Vec::new(),
            (true, true) => self.results.recv().unwrap_or_default(),
            (true, false) => self.results.try_recv().ok()?,
        };
        self.is_busy = false;
        Some(versions)
    }

    /// A supervisor must have only one thread when it forks its next command.
    pub(super) fn stop(self) {
        drop(self.batches);
        _ = self.thread.join();
    }
}

fn version_if_closed(path: &Path) -> Option<Version> {
    path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES)?;
    let file = capture::open(path).ok().filter(|file| capture::is_open_for_writing(file) == Some(false))?;
    // Its writer may have set the mode just before closing it.
    let mode = file.metadata().ok()?.mode() & 0o7777;
    Some(Version::File { content: contents::hash(&file).ok()?, mode })
}
