//! Where there is no `/proc`, `lsof` finds the processes of this user that hold the client's socket.

use std::time::Duration;

use sprag_process::Program;

use super::connection::{Connection, PeerError};

/// Not from the `PATH`, where a command may be able to write.
const LSOF: &str = "/usr/sbin/lsof";
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub(super) fn check(Connection { server, client, .. }: Connection) -> Result<(), PeerError> {
    let user = rustix::process::geteuid().as_raw().to_string();
    let lsof =
        Program::new(LSOF, TIMEOUT).args(["-nPw", "-Fpn", "-a", "-u", &user, &format!("-iTCP:{}", client.port())]);
    let listing = lsof.spawn()?.output(MAX_OUTPUT_BYTES)?.stdout;
    let pids = owners(&String::from_utf8_lossy(&listing), &format!("{client}->{server}"));
    for pid in &pids {
        if sprag_shell::is_in_deeper_sandbox(*pid)? {
            return Err(PeerError::Sandboxed);
        }
    }
    if pids.is_empty() { Err(PeerError::NotFound) } else { Ok(()) }
}

/// A line that starts with `p` names a process, and those with `n` name its sockets.
fn owners(listing: &str, socket: &str) -> Vec<u32> {
    let (mut pid, mut owners) = (None, Vec::new());
    for line in listing.lines() {
        match line.split_at_checked(1) {
            Some(("p", number)) => pid = number.parse::<u32>().ok(),
            Some(("n", name)) if name == socket => owners.extend(pid),
            _ => {}
        }
    }
    owners
}

#[test]
fn the_clients_process_is_found_and_not_the_servers() {
    let listing = "p10\nf9\nn127.0.0.1:4096->127.0.0.1:50000\np20\nf5\nn127.0.0.1:50000->127.0.0.1:4096\n";
    assert_eq!(owners(listing, "127.0.0.1:50000->127.0.0.1:4096"), [20]);
}
