//! Keeps file contents under their hashes.
//!
//! Files are written in place. Two writers of one name write the same bytes, and a torn file fails the check on
//! reading and is mended by the next writer, so there is no temporary file to leave behind.
//!
//! The locks here are shared, and only hold off the collector in `copies.rs`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use sprag_core::{Change, ContentId, Version};

use crate::disk::Body;
use crate::{create_private_folder, open_private};

#[derive(Debug)]
pub(crate) struct Contents {
    folder: PathBuf,
    /// The folder, locked from the first use on: some of the newest copies may not be named anywhere yet.
    in_use: OnceLock<File>,
}

impl Contents {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, in_use: OnceLock::new() }
    }

    /// Keeps `bytes` well enough to outlast this process.
    pub(crate) fn keep(&self, bytes: &[u8]) -> io::Result<ContentId> {
        let id = ContentId::of(bytes);
        let mut file = self.open_locked(&id)?;
        let mut kept = Vec::new();
        file.read_to_end(&mut kept)?;
        if kept != bytes {
            file.write_all_at(bytes, 0)?;
            file.set_len(bytes.len() as u64)?;
        }
        file.set_modified(SystemTime::now())?;
        Ok(id)
    }

    fn open_locked(&self, id: &ContentId) -> io::Result<File> {
        if self.in_use.get().is_none() {
            create_private_folder(&self.folder)?;
            let folder = File::open(&self.folder)?;
            folder.lock_shared()?;
            _ = self.in_use.set(folder);
        }
        loop {
            let file = open_private(&self.folder.join(&id.0), File::options().read(true).write(true).create(true))?;
            file.lock_shared()?;
            // The collector may have removed it just before the lock.
            if file.metadata()?.nlink() > 0 {
                return Ok(file);
            }
        }
    }

    /// Keeps both sides of a change.
    pub(crate) fn keep_change(&self, path: &str, before: &Body, after: &Body) -> io::Result<Change> {
        let keep = |body: &Body| match body {
            Body::File { bytes, mode } => self.keep(bytes).map(|content| Version::File { content, mode: *mode }),
            other => Ok(other.version()),
        };
        Ok(Change { path: path.to_owned(), before: keep(before)?, after: keep(after)? })
    }

    /// Makes what `keep_change` kept outlast a power cut.
    pub(crate) fn sync(&self, changes: &[Change]) -> io::Result<()> {
        let mut any = false;
        for version in changes.iter().flat_map(|change| [&change.before, &change.after]) {
            if let Version::File { content, .. } = version {
                rustix::fs::fsync(File::open(self.folder.join(&content.0))?)?;
                any = true;
            }
        }
        if any {
            rustix::fs::fsync(File::open(&self.folder)?)?;
        }
        Ok(())
    }

    /// `None` if the contents were never kept, or are lost or damaged.
    pub(crate) fn load(&self, version: &Version) -> Option<Body> {
        match version {
            Version::Absent => Some(Body::Absent),
            Version::Symlink { target } => Some(Body::Symlink { target: target.clone() }),
            Version::Unkept => None,
            Version::File { content, mode } => {
                // Parsing it keeps a damaged id from naming some other file.
                let hash = blake3::Hash::from_hex(&content.0).ok()?;
                let bytes = fs::read(self.folder.join(&content.0)).ok()?;
                (blake3::hash(&bytes) == hash).then_some(Body::File { bytes, mode: *mode })
            }
        }
    }
}
