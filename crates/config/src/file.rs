//! Reads users' files without hanging, and without reading more than is wanted. Writes Sprag's own.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use sprag_process::shortage;

/// A larger settings file, or file named by `{file:PATH}`, is refused.
const MAX_FILE_BYTES: usize = 4 << 20;

/// The first `limit` bytes, and whether there are more.
pub(crate) fn read_start(path: &Path, limit: usize) -> io::Result<(Vec<u8>, bool)> {
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file =
        File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from).inspect_err(shortage::note)?);
    let metadata = file.metadata()?;
    if !metadata.is_file() && path != "/dev/null" {
        return Err(io::Error::other("it is a folder, pipe or device; put an ordinary file there, or remove it"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(limit as u64) as usize + 1);
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    let more = bytes.len() > limit;
    bytes.truncate(limit);
    Ok((bytes, more))
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    read_verbatim(path).map(|text| clean(&text))
}

/// With its byte order mark and its own line endings.
pub(crate) fn read_verbatim(path: &Path) -> io::Result<String> {
    let (bytes, more) = read_start(path, MAX_FILE_BYTES)?;
    if more {
        return Err(io::Error::other(format!("it is over the limit of {} MiB; shorten it", MAX_FILE_BYTES >> 20)));
    }
    str::from_utf8(&bytes).map(String::from).map_err(|error| {
        let line = line_at(&bytes, error.valid_up_to());
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// Replaces a file in one step, by one that only its owner can read.
pub fn write_privately(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension(format!("{}.new", std::process::id()));
    let write = || {
        let mut file = create(&temporary)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        std::fs::rename(&temporary, path)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&temporary)))
}

/// Waits for whoever holds the lock, which lasts until the file is dropped.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    let file = create(path)?;
    file.lock()?;
    Ok(file)
}

fn create(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Without a byte order mark, and with `\n` ending every line.
pub(crate) fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Counted from one.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
