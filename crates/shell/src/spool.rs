//! The files that engines and supervisors share.
//!
//! Each call has a record, and whoever holds the record's lock decides whether the call runs. An engine locks an empty
//! record and hands the open file, lock and all, to a supervisor, which writes its claim there. So the lock comes
//! before the claim, and an empty record that can be locked proves that nobody is about to run the call.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sprag_core::{CallId, SessionId};

use crate::End;

/// One call's files in the spool folder, by the stem that their names share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallFiles(pub(crate) PathBuf);

impl CallFiles {
    /// No id can hold `@`, so one session's names are never the beginning of another's.
    pub(crate) fn new(spool: &Path, session: &SessionId, call: &CallId) -> Self {
        Self(spool.join(format!("{session}@{call}")))
    }

    pub(crate) fn all_of(spool: &Path, session: &SessionId) -> BTreeSet<Self> {
        let prefix = format!("{session}@");
        let entries = fs::read_dir(spool).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
            .map(|entry| Self(entry.path().with_extension("")))
            .collect()
    }

    pub(crate) fn is_of(&self, session: &SessionId) -> bool {
        self.0.file_name().is_some_and(|name| name.as_bytes().starts_with(format!("{session}@").as_bytes()))
    }

    pub(crate) fn call(&self) -> Option<CallId> {
        self.0.to_str()?.rsplit_once('@')?.1.parse().ok()
    }

    pub(crate) fn record(&self) -> PathBuf {
        self.0.with_added_extension("record")
    }

    pub(crate) fn output(&self) -> PathBuf {
        self.0.with_added_extension("output")
    }

    /// Exists only for a script that is too long to be an argument.
    pub(crate) fn script(&self) -> PathBuf {
        self.0.with_added_extension("script")
    }

    /// Exists only while there are git hooks or settings to put back.
    pub(crate) fn git_snapshots(&self) -> PathBuf {
        self.0.with_added_extension("git")
    }

    /// A named pipe that the supervisor reads for as long as it lives. Unlike a process id, it is never reused.
    pub(crate) fn control(&self) -> PathBuf {
        self.0.with_added_extension("control")
    }

    /// The engine does this while the supervisor starts the command, because making a file can take a millisecond.
    pub(crate) fn create_output(&self) {
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.output());
    }

    /// The supervisor's end of the control pipe. It is open for writing too, so that it never reads as closed.
    #[expect(unsafe_code, reason = "rustix has no `mkfifo` on macOS")]
    pub(crate) fn create_control(&self) -> io::Result<File> {
        let path = self.control();
        let _ = fs::remove_file(&path);
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `name` is a C string that outlives the call.
        if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        OpenOptions::new().read(true).write(true).open(path)
    }

    /// Opening a pipe that nobody reads fails at once.
    fn reach_supervisor(&self) -> io::Result<File> {
        OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(self.control())
    }

    pub(crate) fn is_supervised(&self) -> bool {
        self.reach_supervisor().is_ok()
    }

    /// Asks the supervisor, if there still is one, to end every process that it has.
    pub(crate) fn ask_to_end(&self) {
        let _ = self.reach_supervisor().and_then(|mut control| control.write_all(b"x"));
    }

    /// Removes the files of a call that is over. A live supervisor keeps its control pipe and removes it itself.
    pub(crate) fn clear(&self) {
        // Kept open, and so locked, until it is gone.
        let record = File::open(self.record()).map(Record);
        if record.as_ref().is_ok_and(|record| matches!(record.state(), Ok(State::Running))) {
            return;
        }
        let supervisors = (!self.is_supervised()).then(|| [self.control(), self.git_snapshots()]);
        for path in [self.output(), self.script(), self.record()].into_iter().chain(supervisors.into_iter().flatten()) {
            let _ = fs::remove_file(path);
        }
    }
}

/// How a call ended: the last line of its record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) ended_at: Option<SystemTime>,
    pub(crate) end: End,
    pub(crate) total_bytes: u64,
    #[serde(default)]
    pub(crate) git_put_back: bool,
    #[serde(default)]
    pub(crate) journal_failed: bool,
}

impl Status {
    /// Of a call whose end no supervisor saw.
    pub(crate) fn unsupervised(end: End, total_bytes: u64) -> Self {
        Self { ended_at: None, end, total_bytes, git_put_back: false, journal_failed: false }
    }
}

pub(crate) enum State {
    /// Nobody has run the call or is about to. The caller now holds the lock.
    Unclaimed,
    Running,
    Finished(Status),
    /// Claimed by a supervisor that died.
    Abandoned,
}

pub(crate) struct Record(pub(crate) File);

impl Record {
    /// Far more than a claim and a status take.
    const MAX_BYTES: usize = 512;

    pub(crate) fn open(call_files: &CallFiles) -> io::Result<Self> {
        let open = || OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(call_files.record());
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_parents(&call_files.0).and_then(|()| open())
            }
            opened => opened,
        }
        .map(Self)
    }

    pub(crate) fn state(&self) -> io::Result<State> {
        // The lock is tried first: a supervisor writes its status and then lets go.
        let locked_by_another = match self.0.try_lock() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock) => true,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        let mut bytes = [0; Self::MAX_BYTES];
        let length = self.0.read_at(&mut bytes, 0)?;
        let status = bytes[..length].split(|byte| *byte == b'\n').find_map(|line| serde_json::from_slice(line).ok());
        Ok(match status {
            Some(status) => State::Finished(status),
            None if locked_by_another => State::Running,
            None if length == 0 => State::Unclaimed,
            None => State::Abandoned,
        })
    }

    /// Returns once the claim would survive a loss of power.
    pub(crate) fn claim(&mut self, call_files: &CallFiles) -> io::Result<()> {
        self.0.write_all(b"claimed\n")?;
        self.0.sync_data()?;
        // Linux's file systems commit the name of a new file along with the file. Others do not promise that.
        match call_files.0.parent() {
            Some(spool) if !cfg!(target_os = "linux") => File::open(spool)?.sync_all(),
            _ => Ok(()),
        }
    }

    /// Takes back the claim of a command that could not be started.
    pub(crate) fn withdraw(self) -> io::Result<()> {
        self.0.set_len(0)
    }

    /// Not synced: a status lost to a power cut reads as unknown, which is safe.
    pub(crate) fn finish(mut self, status: Status) -> io::Result<()> {
        self.0.write_all(&serde_json::to_vec(&status)?)
    }
}

/// Scripts and their output are private to the user.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub(crate) fn create_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o700).create(parent))
}
