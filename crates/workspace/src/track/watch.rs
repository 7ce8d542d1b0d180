//! Names the paths that may have changed, so that the rest need not be looked at.
//!
//! The kernel queues an inotify event before the call that caused it returns, so draining the queue after a command
//! misses nothing and needs no thread. Other systems promise no such thing; there the tree is walked.

#[cfg(target_os = "linux")]
pub(super) use linux::{Watcher, is_remote};
#[cfg(not(target_os = "linux"))]
pub(super) use other::{Watcher, is_remote};

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use crate::track::manifest::join;

    /// After this many events in one drain it is as quick to walk, and something may be writing without end.
    const MAX_EVENTS: usize = 50_000;
    /// File systems that other machines change unannounced: NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS, Lustre, VirtualBox.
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
    const EVENTS: WatchFlags = WatchFlags::ALL_EVENTS
        .difference(WatchFlags::ACCESS.union(WatchFlags::OPEN).union(WatchFlags::CLOSE_NOWRITE))
        .union(WatchFlags::DONT_FOLLOW.union(WatchFlags::ONLYDIR).union(WatchFlags::EXCL_UNLINK));

    pub(in crate::track) fn is_remote(path: &Path) -> bool {
        rustix::fs::statfs(path).is_ok_and(|system| SHARED.contains(&(system.f_type as u32)))
    }

    #[derive(Debug)]
    pub(in crate::track) struct Watcher {
        inotify: OwnedFd,
        folders: HashMap<i32, Box<str>>,
    }

    impl Watcher {
        pub(in crate::track) fn new() -> Option<Self> {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { inotify, folders: HashMap::new() })
        }

        /// Whether changes in the folder will now be heard of. Watching a moved folder again gives it its new name.
        pub(in crate::track) fn watch(&mut self, absolute: &Path, name: &str) -> bool {
            if is_remote(absolute) {
                return false;
            }
            match inotify::add_watch(&self.inotify, absolute, EVENTS) {
                Ok(watch) => _ = self.folders.insert(watch, name.into()),
                // It has just gone, which its parent's watch reports.
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(_) => return false,
            }
            true
        }

        /// The paths named since the last call. The root stands for everything.
        pub(in crate::track) fn drain(&mut self) -> BTreeSet<String> {
            let mut dirty = BTreeSet::new();
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
            for _ in 0..MAX_EVENTS {
                let event = match reader.next() {
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                    Err(Errno::AGAIN) => return dirty,
                    _ => break,
                };
                let Some(folder) = self.folders.get(&event.wd()) else { continue };
                match event.file_name().map(|name| name.to_str()) {
                    Some(name) => dirty.extend(name.map(|name| join(folder, name))),
                    None => _ = dirty.insert(folder.to_string()),
                }
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
            }
            BTreeSet::from([String::new()])
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::collections::BTreeSet;
    use std::path::Path;

    /// Not known here.
    pub(in crate::track) fn is_remote(_: &Path) -> bool {
        false
    }

    #[derive(Debug)]
    pub(in crate::track) enum Watcher {}

    impl Watcher {
        pub(in crate::track) fn new() -> Option<Self> {
            None
        }

        pub(in crate::track) fn watch(&mut self, _: &Path, _: &str) -> bool {
            match *self {}
        }

        pub(in crate::track) fn drain(&mut self) -> BTreeSet<String> {
            match *self {}
        }
    }
}
