//! Reads the heads of many files. System calls are most of the cost of a search, so this makes as few as it can.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) const HEAD_BYTES: usize = 64 << 10;
/// On ext4, XFS, Btrfs, tmpfs and overlayfs, only a file's end cuts a read short. On procfs or FUSE, anything may.
const READ_TO_THE_END: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];

pub(crate) struct HeadReader {
    buffer: Box<[u8]>,
    /// That of the last file, and whether one read is enough there.
    folder: (OsString, bool),
}

impl HeadReader {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; HEAD_BYTES].into(), folder: Default::default() }
    }

    /// A head shorter than [`HEAD_BYTES`] is the whole file. Otherwise the rest can be read from the file.
    pub(crate) fn read(&mut self, path: &Path) -> io::Result<(&[u8], File)> {
        let folder = path.parent().unwrap_or(path).as_os_str();
        if self.folder.0 != folder {
            let kind = rustix::fs::statfs(folder).map(|system| system.f_type as u32);
            self.folder = (folder.to_owned(), kind.is_ok_and(|kind| READ_TO_THE_END.contains(&kind)));
        }
        let mut file = File::open(path)?;
        let size = if self.folder.1 {
            file.read(&mut self.buffer)?
        } else {
            io::copy(&mut (&file).take(HEAD_BYTES as u64), &mut &mut self.buffer[..])? as usize
        };
        Ok((&self.buffer[..size], file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_and_the_rest_make_up_the_file() -> io::Result<()> {
        let (file, mut heads) = (tempfile::NamedTempFile::new()?, HeadReader::new());
        for size in [HEAD_BYTES + 1, HEAD_BYTES, HEAD_BYTES - 1, 1, 0] {
            let bytes: Vec<_> = (0..=250).cycle().take(size).collect();
            std::fs::write(&file, &bytes)?;
            let (head, mut rest) = heads.read(file.path())?;
            assert_eq!(head.len(), size.min(HEAD_BYTES));
            let mut whole = head.to_vec();
            rest.read_to_end(&mut whole)?;
            assert_eq!(whole, bytes);
        }
        Ok(())
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_that_comes_a_page_at_a_time_is_not_cut_short() -> io::Result<()> {
        let mut heads = HeadReader::new();
        heads.read(tempfile::NamedTempFile::new()?.path())?;
        assert!(heads.read(Path::new("/proc/self/smaps"))?.0.len() > 8 << 10);
        Ok(())
    }
}
