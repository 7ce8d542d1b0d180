//! Keeps file contents under their hashes.
//!
//! Files are written in place. Two writers of one name write the same bytes, and a torn file fails the check on
//! reading and is mended by the next writer, so there is no temporary file to leave behind.
//!
//! The locks here are shared, and only hold off the collector in `copies.rs`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use sprag_core::{Change, ContentId, Version};

use crate::disk::{Body, Opened};
use crate::{create_private_folder, open_private};

/// A larger file is copied by the kernel, and not through memory.
const MAX_BUFFERED_BYTES: u64 = 256 << 10;
/// Past this many, syncing the whole file system is quicker than syncing each.
#[cfg(target_os = "linux")]
const MAX_SYNCED_FILES: usize = 200;

pub(crate) fn hash(mut file: &File) -> io::Result<ContentId> {
    // Most files fit into one read, and reading a file falls short only at its end.
    let mut start = [0; 8192];
    if let length @ ..8192 = file.read_at(&mut start, 0)? {
        return Ok(ContentId::of(&start[..length]));
    }
    file.rewind()?;
    Ok(ContentId(blake3::Hasher::new().update_reader(file)?.finalize().to_hex().to_string()))
}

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
            if kept.len() > bytes.len() {
                file.set_len(bytes.len() as u64)?;
            }
        } else {
            file.set_modified(SystemTime::now())?;
        }
        Ok(id)
    }

    /// As `keep`, for a file of any size. The copy shares its blocks with the file, where the file system can do that.
    pub(crate) fn keep_file(&self, mut file: &File) -> io::Result<ContentId> {
        file.rewind()?;
        if file.metadata()?.len() <= MAX_BUFFERED_BYTES {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return self.keep(&bytes);
        }
        let id = hash(file)?;
        let mut copy = self.open_locked(&id)?;
        if hash(&copy)? != id {
            file.rewind().and(copy.rewind())?;
            let length = io::copy(&mut file, &mut copy)?;
            copy.set_len(length)?;
        }
        copy.set_modified(SystemTime::now())?;
        Ok(id)
    }

    /// Keeps a file that is about to be removed, by giving it a name here. Call `finish_link` afterwards.
    pub(crate) fn link(&self, path: &Path, file: &File) -> io::Result<ContentId> {
        let id = hash(file)?;
        self.hold_off_collector()?;
        fs::hard_link(path, self.folder.join(&id.0)).map(|()| id)
    }

    /// Makes a linked file an ordinary copy, which it is not yet if its removal failed.
    pub(crate) fn finish_link(&self, id: &ContentId) {
        let Ok(file) = File::open(self.folder.join(&id.0)) else { return };
        if file.metadata().is_ok_and(|it| it.nlink() > 1) {
            _ = self.keep_file(&file);
        } else {
            _ = file.set_permissions(Permissions::from_mode(0o600)).and(file.set_modified(SystemTime::now()));
        }
    }

    fn hold_off_collector(&self) -> io::Result<()> {
        if self.in_use.get().is_none() {
            create_private_folder(&self.folder)?;
            let folder = File::open(&self.folder)?;
            folder.lock_shared()?;
            _ = self.in_use.set(folder);
        }
        Ok(())
    }

    fn open_locked(&self, id: &ContentId) -> io::Result<File> {
        self.hold_off_collector()?;
        let path = self.folder.join(&id.0);
        loop {
            let file = match open_private(&path, File::options().read(true).write(true).create(true)) {
                // It was linked from a read-only file.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && fs::remove_file(&path).is_ok() => {
                    continue;
                }
                file => file?,
            };
            file.lock_shared()?;
            match file.metadata()?.nlink() {
                // The collector removed it just before the lock.
                0 => {}
                1 => return Ok(file),
                // It is still a file of the user's, and must not be written to.
                _ => fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?,
            }
        }
    }

    pub(crate) fn keep_body(&self, body: &Body) -> io::Result<Version> {
        match body {
            Body::File { bytes, mode } => self.keep(bytes).map(|content| Version::File { content, mode: *mode }),
            other => Ok(other.version()),
        }
    }

    /// Keeps both sides of a change.
    pub(crate) fn keep_change(&self, path: &str, before: &Body, after: &Body) -> io::Result<Change> {
        Ok(Change { path: path.to_owned(), before: self.keep_body(before)?, after: self.keep_body(after)? })
    }

    /// Makes what `keep_change` kept outlast a power cut.
    pub(crate) fn sync(&self, changes: &[Change]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if changes.len() > MAX_SYNCED_FILES && self.folder.exists() {
            return Ok(rustix::fs::syncfs(File::open(&self.folder)?)?);
        }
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
    pub(crate) fn open(&self, id: &ContentId) -> Option<File> {
        let mut file = self.open_unchecked(id)?;
        (hash(&file).ok()? == *id && file.rewind().is_ok()).then_some(file)
    }

    fn open_unchecked(&self, id: &ContentId) -> Option<File> {
        // Parsing it keeps a damaged id from naming some other file.
        blake3::Hash::from_hex(&id.0).ok()?;
        File::open(self.folder.join(&id.0)).ok()
    }

    pub(crate) fn holds(&self, version: &Version) -> bool {
        match version {
            Version::File { content, .. } => self.open(content).is_some(),
            other => *other != Version::Unkept,
        }
    }

    /// `None` also if it is larger than [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    pub(crate) fn load(&self, version: &Version) -> Option<Body> {
        match version {
            Version::Absent => Some(Body::Absent),
            Version::Symlink { target } => Some(Body::Symlink { target: target.clone() }),
            Version::Unkept => None,
            Version::File { content, mode } => match Opened::File(self.open_unchecked(content)?).read().ok()?? {
                Body::File { bytes, .. } if ContentId::of(&bytes) == *content => {
                    Some(Body::File { bytes, mode: *mode })
                }
                _ => None,
            },
        }
    }
}
