//! Tells which files have changed after a command ended, and so cannot be credited to it.
//!
//! A deletion is never late. Only the time on its folder could date it, and any later write there would hide it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::FileType;

use super::manifest::{self, Earlier, Entry, Manifest};
use crate::stamp::{Stamp, unix_ns};

/// The end of a command may have been rounded down to this. A file's time is only ever rounded down, so it needs none.
const END_PRECISION: Duration = Duration::from_millis(1);
/// How far ahead another machine's clock may be, when that is the one that stamps the files.
const REMOTE_CLOCK_LEAD: Duration = Duration::from_secs(2);

pub(super) fn paths<'a>(root: &Path, manifest: &Manifest, earlier: &'a Earlier, ended: SystemTime) -> HashSet<&'a str> {
    if earlier.is_empty() {
        return HashSet::new();
    }
    let slack = if is_remote(root) { REMOTE_CLOCK_LEAD } else { END_PRECISION };
    let ended_ns = unix_ns(ended + slack);
    let mut check = LateCheck { root, manifest, earlier, ended_ns, stayed: HashMap::new() };
    earlier.keys().map(|path| &**path).filter(|path| manifest.get(path).is_some() && check.is_late(path)).collect()
}

struct LateCheck<'a> {
    root: &'a Path,
    manifest: &'a Manifest,
    earlier: &'a Earlier,
    ended_ns: i64,
    stayed: HashMap<&'a str, bool>,
}

impl<'a> LateCheck<'a> {
    /// Goes by change times, which `mv`, `cp -p` and `tar` cannot set back as they do modification times.
    fn is_late(&mut self, path: &'a str) -> bool {
        let steps: Vec<&str> = manifest::ancestors(path).collect();
        let mut is_parent_late = false;
        for step in steps.into_iter().rev() {
            let Ok(stat) = rustix::fs::lstat(self.root.join(step)) else { return true };
            let is_late = Stamp::of(&stat).changed_ns > self.ended_ns;
            if !FileType::from_raw_mode(stat.st_mode).is_dir() {
                return is_late;
            }
            // Moving a folder stamps it and its parent, but nothing in it.
            if is_late && is_parent_late && !self.has_stayed(step) {
                return true;
            }
            is_parent_late = is_late;
        }
        false
    }

    /// Whether a folder still holds a file that it held at the mark, and so was not moved here.
    fn has_stayed(&mut self, folder: &'a str) -> bool {
        let is_same = |(path, now): (&str, &Entry)| {
            self.earlier
                .get(path)
                .is_none_or(|then| now.tracked().is_some() && inode(then.as_ref()) == inode(Some(now)))
        };
        *self.stayed.entry(folder).or_insert_with(|| self.manifest.within(folder).any(is_same))
    }
}

fn inode(entry: Option<&Entry>) -> Option<u64> {
    Some(entry?.tracked()?.stamp.inode)
}

#[cfg(target_os = "linux")]
fn is_remote(path: &Path) -> bool {
    /// File systems that another machine stamps: NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS, Lustre, VirtualBox.
    const SHARED: [u32; 10] = [
        0x6969,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x6573_5546,
        0x0102_1997,
        0x00c3_6400,
        0x5346_414f,
        0x0bd0_0bd0,
        0x786f_4256,
    ];
    rustix::fs::statfs(path).is_ok_and(|system| SHARED.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_remote(_: &Path) -> bool {
    false
}
