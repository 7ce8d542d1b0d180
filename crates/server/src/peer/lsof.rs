//! Where there is no `/proc`, `lsof` finds the processes of this user that hold the client's socket.

use std::process::{Command, Stdio};

use super::{Connection, Refusal};

/// Not from the `PATH`, where a command may be able to write.
const LSOF: &str = "/usr/sbin/lsof";

pub(super) fn check(Connection { server, client, .. }: Connection) -> Result<(), Refusal> {
    let mut lsof = Command::new(LSOF);
    let user = rustix::process::geteuid().as_raw().to_string();
    lsof.args(["-nPw", "-Fpn", "-a", "-u", &user, &format!("-iTCP:{}", client.port())]);
    let listing = lsof.env_clear().stdin(Stdio::null()).output()?.stdout;
    let pids = holders(&String::from_utf8_lossy(&listing), &format!("{client}->{server}"));
    for pid in &pids {
        if sprag_shell::is_in_deeper_sandbox(*pid)? {
            return Err(Refusal::Sandboxed);
        }
    }
    if pids.is_empty() { Err(Refusal::Hidden) } else { Ok(()) }
}

/// A line that starts with `p` names a process, and those with `n` name its sockets.
fn holders(listing: &str, socket: &str) -> Vec<u32> {
    let (mut pid, mut holders) = (None, Vec::new());
    for line in listing.lines() {
        match line.split_at_checked(1) {
            Some(("p", number)) => pid = number.parse::<u32>().ok(),
            Some(("n", name)) if name == socket => holders.extend(pid),
            _ => {}
        }
    }
    holders
}

#[test]
fn the_holder_of_the_clients_end_is_told_from_the_server() {
    let listing = "p10\nf9\nn127.0.0.1:4096->127.0.0.1:50000\np20\nf5\nn127.0.0.1:50000->127.0.0.1:4096\n";
    assert_eq!(holders(listing, "127.0.0.1:50000->127.0.0.1:4096"), [20]);
}
