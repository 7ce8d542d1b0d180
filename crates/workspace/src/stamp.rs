//! Tells whether a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use sprag_git::Repository;

pub(crate) const SECOND_NS: i64 = 1_000_000_000;

/// What `stat` says of a file. While it stays the same, so does the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) changed_ns: i64,
    pub(crate) modified_ns: i64,
    pub(crate) size: u64,
    pub(crate) inode: u64,
    pub(crate) mode: u32,
}

impl Stamp {
    pub(crate) fn of_index(repository: &Repository) -> Option<Self> {
        rustix::fs::stat(repository.git_dir.join("index")).ok().as_ref().map(Self::of)
    }

    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(crate) fn of(stat: &Stat) -> Self {
        Self {
            changed_ns: ns(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            modified_ns: ns(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            mode: stat.st_mode as u32,
        }
    }

    /// Whether the file's clock may not have ticked since its last change, so that another would not show.
    pub(crate) fn is_racy(&self, now: SystemTime) -> bool {
        let tick_ns = if self.changed_ns % SECOND_NS == 0 { 2 * SECOND_NS } else { SECOND_NS / 50 };
        self.changed_ns > unix_ns(now) - tick_ns
    }
}

pub(crate) fn unix_ns(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

fn ns(seconds: i64, nanos: i64) -> i64 {
    seconds.saturating_mul(SECOND_NS).saturating_add(nanos)
}

impl From<&Metadata> for Stamp {
    fn from(it: &Metadata) -> Self {
        let (changed_ns, modified_ns) = (ns(it.ctime(), it.ctime_nsec()), ns(it.mtime(), it.mtime_nsec()));
        Self { changed_ns, modified_ns, size: it.len(), inode: it.ino(), mode: it.mode() }
    }
}
