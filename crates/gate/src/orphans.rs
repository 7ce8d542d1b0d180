//! Ends the git commands that a dead worker has left running.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, getpgid, kill_process_group};

/// Each has the run's `lock` as its input, and leads a process group. They can be found on Linux only.
pub(crate) fn end_git_commands(lock: &Path) {
    let Ok(lock) = lock.canonicalize() else { return };
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
        if let Some(pid) = pid
            && fs::read_link(process.path().join("fd/0")).is_ok_and(|input| input == lock)
            && getpgid(Some(pid)) == Ok(pid)
        {
            // It may have ended meanwhile.
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}
