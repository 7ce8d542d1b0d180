//! Finds a command's processes in `/proc`. Where there is none, as on macOS, it finds nothing.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, getpid, kill_process};

use crate::spool::CallFiles;

/// Every command has this variable, set to the stem of its call's files, so that its processes are known even without their supervisor.
pub(crate) const MARK: &str = "SPRAG_CALL";
/// How often strays are looked for again, in case they fork while they are being killed.
const STRAY_SWEEPS: usize = 20;

#[derive(Clone, Copy)]
pub(crate) struct Process {
    pid: Pid,
    parent: i32,
    pub(crate) group: i32,
    /// Clock ticks since boot. With the id, it names one process for good.
    started: u64,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
        // The name comes before the fields, in brackets, and may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = fields.split_ascii_whitespace().skip(1);
        let (parent, group) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { pid, parent, group, started: fields.nth(16)?.parse().ok()? })
    }

    /// Does nothing if the id has passed to another process since this one was found.
    pub(crate) fn signal(self, signal: Signal) {
        if Self::read(self.pid).is_some_and(|now| now.started == self.started) {
            let _ = kill_process(self.pid, signal);
        }
    }

    pub(crate) fn folder(self) -> PathBuf {
        format!("/proc/{}", self.pid.as_raw_nonzero()).into()
    }

    fn has_variable(self, entry: &[u8]) -> bool {
        fs::read(self.folder().join("environ"))
            .is_ok_and(|environ| environ.split(|byte| *byte == 0).any(|found| found == entry))
    }
}

/// The processes that `is_root` picks and all their descendants, without the caller and its own.
fn trees(is_root: impl Fn(Process) -> bool) -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let mut found = Vec::new();
    let mut children = HashMap::<i32, Vec<Process>>::new();
    let caller = getpid();
    for process in pids.filter(|pid| *pid != caller).filter_map(Process::read) {
        if is_root(process) {
            found.push(process);
        } else {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid.as_raw_nonzero().get()).unwrap_or_default());
        next += 1;
    }
    found
}

pub(crate) fn descendants() -> Vec<Process> {
    let caller = getpid().as_raw_nonzero().get();
    trees(|process| process.parent == caller)
}

/// Kills what a dead supervisor left behind.
pub(crate) fn kill_strays(call_files: &CallFiles) {
    let mark = [MARK.as_bytes(), b"=", call_files.0.as_os_str().as_bytes()].concat();
    for _ in 0..STRAY_SWEEPS {
        let strays = trees(|process| process.has_variable(&mark));
        if strays.is_empty() {
            return;
        }
        strays.iter().for_each(|stray| stray.signal(Signal::KILL));
    }
}
