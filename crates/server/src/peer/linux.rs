//! The kernel names a socket's user and inode. Only a search of `/proc` finds a process that holds it.

use std::collections::VecDeque;
use std::fs;
use std::iter::once_with;
use std::path::Path;

use parking_lot::Mutex;

use super::connection::{Connection, PeerError};
use super::socket;

const MAX_RECENT_CLIENTS: usize = 8;
/// A client's next socket usually gets the same descriptor as its last, or one of the next few.
const NEARBY_DESCRIPTORS: u32 = 8;
/// A program such as curl connects as it starts, so it is tried without listing every process.
const NEWEST_PIDS: usize = 8;

/// The descriptors of recent clients, the latest first. They are only hints for where to start the search.
static RECENT: Mutex<VecDeque<Descriptor>> = Mutex::new(VecDeque::new());

#[derive(Clone, Copy)]
struct Descriptor {
    pid: u32,
    number: u32,
}

impl Descriptor {
    fn is(self, link: &Path) -> bool {
        fs::read_link(format!("/proc/{}/fd/{}", self.pid, self.number)).is_ok_and(|target| target == link)
    }
}

pub(super) fn check(Connection { server, client, inode }: Connection) -> Result<(), PeerError> {
    let client_end = socket::find(client, server)?.filter(|socket| socket.is_open).ok_or(PeerError::NotFound)?;
    // A client could send its request and reset the connection, and another could then get the same port.
    socket::find(server, client)?.filter(|server_end| server_end.inode == inode).ok_or(PeerError::NotFound)?;
    if client_end.uid != rustix::process::geteuid().as_raw() {
        return Err(PeerError::OtherUser);
    }
    let link = format!("socket:[{}]", client_end.inode);
    for descriptor in descriptors_of(link.as_ref()) {
        let is_sandboxed = sprag_shell::is_in_deeper_sandbox(descriptor.pid);
        // The process may have ended meanwhile, and its id gone to another.
        if descriptor.is(link.as_ref()) {
            let mut recent = RECENT.lock();
            recent.retain(|other| other.pid != descriptor.pid);
            recent.push_front(descriptor);
            recent.truncate(MAX_RECENT_CLIENTS);
            return if is_sandboxed? { Err(PeerError::Sandboxed) } else { Ok(()) };
        }
    }
    Err(PeerError::NotFound)
}

/// Searches lazily, the likeliest places first. A process that cannot be inspected shows no descriptors.
fn descriptors_of(link: &Path) -> impl Iterator<Item = Descriptor> {
    let recent = RECENT.lock().clone();
    let nearby = recent.clone().into_iter().flat_map(|Descriptor { pid, number }| {
        (number..number + NEARBY_DESCRIPTORS).map(move |number| Descriptor { pid, number })
    });
    let known = recent.into_iter().map(|descriptor| descriptor.pid);
    let pids = once_with(just_started).flatten().chain(known).chain(once_with(newest_first).flatten());
    let all = pids.flat_map(|pid| {
        numbers_in(&format!("/proc/{pid}/fd")).into_iter().rev().map(move |number| Descriptor { pid, number })
    });
    nearby.chain(all).filter(move |descriptor| descriptor.is(link))
}

/// Threads draw their ids from the same numbers, and the server's own are left out.
fn just_started() -> impl Iterator<Item = u32> {
    let pids = (1..=last_pid()).rev().take(NEWEST_PIDS);
    pids.filter(|pid| !Path::new(&format!("/proc/self/task/{pid}")).exists())
}

fn last_pid() -> u32 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_whitespace().last().and_then(|pid| pid.parse().ok()).unwrap_or(u32::MAX)
}

/// Ids wrap around, so they are counted back from the last one that was given out.
fn newest_first() -> Vec<u32> {
    let mut pids = numbers_in("/proc");
    // The server holds the other end of every connection, and is seldom its own client.
    let (own, last) = (std::process::id(), last_pid());
    pids.sort_by_key(|pid| (*pid == own, last.wrapping_sub(*pid)));
    pids
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
