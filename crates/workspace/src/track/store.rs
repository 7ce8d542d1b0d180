//! Keeps manifests and marks on disk, so that another process can finish what a killed one began.
//!
//! - `NAME.manifest` is a snapshot followed by updates. Its writer holds a lock on it.
//! - `NAME-LENGTH-CHECKSUM-N.mark` stands for the first `LENGTH` bytes of that, and lists the changes applied since.
//! - `….answer` is a mark that has been closed with its answer, in case the process dies before it has recorded that.
//!
//! Nothing is synced. After a power cut the checksum tells whether a mark still holds.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use sprag_core::Change;

use super::manifest::{MARK_LIFETIME, Manifest};
use crate::open_private;

/// Updates may outgrow their snapshot by this much before a new snapshot is taken.
const UPDATE_SLACK_BYTES: u64 = 64 << 10;
const ANSWER_LIFETIME: Duration = Duration::from_secs(60);
/// Part of every name, so that a manifest of another layout is never misread.
const FORMAT: &str = "1";
/// Starts the line of an answer, which thus never reads as a list of applied changes.
const ANSWER_SIGN: &str = "=";

#[derive(Debug)]
pub(super) struct MarkStore {
    folder: PathBuf,
    /// Starts the names of this workspace's files.
    key: String,
    current: Mutex<Option<ManifestFile>>,
    answers: Mutex<VecDeque<(Instant, PathBuf)>>,
}

#[derive(Debug)]
struct ManifestFile {
    name: String,
    file: File,
    written: blake3::Hasher,
    max_bytes: u64,
    marks: u64,
}

pub(super) struct OpenMark {
    /// By the file system's clock.
    pub(super) made: Option<SystemTime>,
    pub(super) applied: Vec<Change>,
}

impl MarkStore {
    pub(super) fn new(root: &Path, folder: &Path) -> Self {
        let key = checksum(blake3::Hasher::new().update(root.as_os_str().as_bytes()).update(FORMAT.as_bytes()));
        Self { folder: folder.to_owned(), key, current: Mutex::default(), answers: Mutex::default() }
    }

    fn path(&self, name: &str, kind: &str) -> PathBuf {
        self.folder.join(format!("{name}.{kind}"))
    }

    pub(super) fn save(&self, manifest: &mut Manifest) -> io::Result<()> {
        self.save_to(&mut self.current.lock(), manifest).map(drop)
    }

    fn save_to<'a>(
        &self,
        slot: &'a mut Option<ManifestFile>,
        manifest: &mut Manifest,
    ) -> io::Result<&'a mut ManifestFile> {
        let needs_replacing = |current: &mut ManifestFile| {
            let is_deleted = current.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
            is_deleted || !manifest.is_saved() || current.written.count() > current.max_bytes
        };
        if let Some(old) = slot.take_if(needs_replacing) {
            _ = old.file.unlock();
        }
        let update = manifest.take_update(slot.is_none()).map_err(io::Error::other)?;
        // A failed write leaves the slot empty, so the next save starts afresh.
        let mut current = slot.take().map_or_else(|| self.start_file(update.len() as u64), Ok)?;
        current.file.write_all(&update)?;
        current.written.update(&update);
        Ok(slot.insert(current))
    }

    fn start_file(&self, snapshot_bytes: u64) -> io::Result<ManifestFile> {
        self.sweep();
        let name = format!("{}{:016x}", self.key, fastrand::u64(..));
        let file = open_private(&self.path(&name, "manifest"), File::options().write(true).create_new(true))?;
        file.lock()?;
        let max_bytes = 2 * snapshot_bytes + UPDATE_SLACK_BYTES;
        Ok(ManifestFile { name, file, written: blake3::Hasher::new(), max_bytes, marks: 0 })
    }

    pub(super) fn open_mark(&self, manifest: &mut Manifest) -> io::Result<String> {
        let mut slot = self.current.lock();
        let ManifestFile { name, written, marks, .. } = self.save_to(&mut slot, manifest)?;
        *marks += 1;
        let mark = format!("{name}-{}-{}-{marks}", written.count(), checksum(written));
        open_private(&self.path(&mark, "mark"), File::options().write(true).create_new(true))?;
        Ok(mark)
    }

    /// If this fails, an overlapping command is credited with the changes as well, which loses nothing.
    pub(super) fn record_applied(&self, applied: &[&Change]) {
        let Ok(mut line) = serde_json::to_vec(applied) else { return };
        line.push(b'\n');
        for mark in self.marks(&self.key) {
            _ = File::options().append(true).open(self.folder.join(mark)).and_then(|mut file| file.write_all(&line));
        }
    }

    pub(super) fn read_mark(&self, mark: &str) -> OpenMark {
        let path = self.path(mark, "mark");
        let lines = fs::read(&path).unwrap_or_default();
        let batches = lines.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Vec<Change>>);
        let made = path.metadata().and_then(|metadata| metadata.created()).ok();
        OpenMark { made, applied: batches.flatten().collect() }
    }

    pub(super) fn manifest_at(&self, mark: &str) -> Option<Manifest> {
        let (name, length, sum) = self.parse(mark).filter(|_| self.path(mark, "mark").exists())?;
        let bytes = fs::read(self.path(name, "manifest")).ok()?;
        let bytes = bytes.get(..length).filter(|bytes| checksum(blake3::Hasher::new().update(bytes)) == sum)?;
        Manifest::from_updates(bytes).ok()
    }

    fn parse<'a>(&self, mark: &'a str) -> Option<(&'a str, usize, &'a str)> {
        let is_ours = mark.starts_with(&self.key) && mark.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let mut parts = mark.split('-').filter(|_| is_ours);
        Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?))
    }

    pub(super) fn close_mark(&self, mark: &str, changes: &[Change]) {
        let mut answers = self.answers.lock();
        while let Some((_, old)) = answers.pop_front_if(|(given, _)| given.elapsed() > ANSWER_LIFETIME) {
            _ = fs::remove_file(old);
        }
        let (open, closed) = (self.path(mark, "mark"), self.path(mark, "answer"));
        // Renamed, since a new file costs many times as much.
        let close = || {
            let line = format!("\n{ANSWER_SIGN}{}\n", serde_json::to_string(changes)?);
            open_private(&open, File::options().append(true).create(true))?.write_all(line.as_bytes())?;
            fs::rename(&open, &closed)
        };
        _ = close().or_else(|_| fs::remove_file(&open));
        answers.push_back((Instant::now(), closed));
        if let Some((name, ..)) = self.parse(mark) {
            self.remove_if_unused(name);
        }
    }

    pub(super) fn answer(&self, mark: &str) -> Option<Vec<Change>> {
        self.parse(mark)?;
        let lines = fs::read(self.path(mark, "answer")).ok()?;
        let last = lines.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?;
        serde_json::from_slice(last.strip_prefix(ANSWER_SIGN.as_bytes())?).ok()
    }

    fn file_names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    fn marks(&self, prefix: &str) -> impl Iterator<Item = String> {
        self.file_names().filter(move |name| name.starts_with(prefix) && name.ends_with(".mark"))
    }

    fn remove_if_unused(&self, name: &str) {
        let path = self.path(name, "manifest");
        let Ok(file) = File::options().write(true).open(&path) else { return };
        if file.try_lock().is_ok() && self.marks(name).next().is_none() {
            _ = fs::remove_file(path);
        }
    }

    /// Clears away what dead processes left, in any workspace.
    fn sweep(&self) {
        let (manifests, others): (Vec<_>, Vec<_>) = self.file_names().partition(|name| name.ends_with(".manifest"));
        for path in others.iter().filter(|name| !name.ends_with(".lock")).map(|name| self.folder.join(name)) {
            let made = path.metadata().and_then(|metadata| metadata.created().or_else(|_| metadata.modified()));
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > MARK_LIFETIME)) {
                _ = fs::remove_file(path);
            }
        }
        manifests.iter().for_each(|name| self.remove_if_unused(name.trim_end_matches(".manifest")));
    }
}

impl Drop for MarkStore {
    fn drop(&mut self) {
        for (_, answer) in self.answers.get_mut() {
            _ = fs::remove_file(answer);
        }
        if let Some(current) = self.current.get_mut().take() {
            _ = current.file.unlock();
            self.remove_if_unused(&current.name);
        }
    }
}

fn checksum(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex()[..16].to_owned()
}
