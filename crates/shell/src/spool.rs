//! The files that engines and supervisors share.
//!
//! Each call has a record, and whoever holds the record's lock decides whether the call runs. An engine makes the record,
//! with a reservation in it, before it logs the call's start. It then hands the open file, lock and all, to a supervisor,
//! which adds its claim. So a record that can be locked and holds only its reservation proves that the call has not run,
//! and that nobody is about to run it. A record that is missing, empty or a copy proves nothing.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sprag_core::{CallId, SessionId};
use sprag_process::descriptors::is_shortage;

use crate::End;

/// One call's files in the spool folder, by the stem that their names share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallFiles(pub(crate) PathBuf);

impl CallFiles {
    /// No id can hold `@`, so one session's names are never the beginning of another's.
    pub(crate) fn new(spool: &Path, session: &SessionId, call: &CallId) -> Self {
        Self(spool.join(format!("{session}@{call}")))
    }

    /// The calls of these sessions.
    pub(crate) fn all_of(spool: &Path, sessions: &[SessionId]) -> io::Result<BTreeSet<Self>> {
        let entries = match fs::read_dir(spool) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
            entries => entries?,
        };
        let prefixes: Vec<_> = sessions.iter().map(|session| format!("{session}@")).collect();
        let mut calls = BTreeSet::new();
        for entry in entries {
            let name = entry?.file_name();
            if prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())) {
                calls.insert(Self(spool.join(name).with_extension("")));
            }
        }
        Ok(calls)
    }

    pub(crate) fn is_of(&self, session: &SessionId) -> bool {
        self.0.file_name().is_some_and(|name| name.as_bytes().starts_with(format!("{session}@").as_bytes()))
    }

    pub(crate) fn call(&self) -> Option<CallId> {
        self.0.to_str()?.rsplit_once('@')?.1.parse().ok()
    }

    pub(crate) fn is_among(&self, calls: &[CallId]) -> bool {
        self.call().is_some_and(|call| calls.contains(&call))
    }

    /// The files of what the command has started with `&`. The control pipe stays the command's.
    pub(crate) fn of_children(&self) -> Option<Self> {
        let (session, _) = self.0.file_name()?.to_str()?.rsplit_once('@')?;
        Some(Self(self.0.with_file_name(format!("{session}@{}", self.call()?.children()))))
    }

    pub(crate) fn record(&self) -> PathBuf {
        self.0.with_added_extension("record")
    }

    pub(crate) fn output(&self) -> PathBuf {
        self.0.with_added_extension("output")
    }

    /// The latest output, once there is so much that `output` lags behind. Its first line counts the bytes before it.
    pub(crate) fn recent_output(&self) -> PathBuf {
        self.0.with_added_extension("recent")
    }

    /// A named pipe whose contents the supervisor types into the command's terminal. Exists only if it has one.
    pub(crate) fn input(&self) -> PathBuf {
        self.0.with_added_extension("input")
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

    fn reach_supervisor(&self) -> io::Result<File> {
        reach_pipe(&self.control())
    }

    /// True, too, if there is no descriptor to find out with.
    pub(crate) fn is_supervised(&self) -> bool {
        self.reach_supervisor().map_or_else(|error| is_shortage(&error), |_| true)
    }

    /// Whether the command itself has not ended. True, too, if there is no descriptor to find out with.
    pub(crate) fn is_running(&self) -> bool {
        let state = Record::open(self).and_then(|record| record.state());
        state.map_or_else(|error| is_shortage(&error), |state| matches!(state, State::Running))
    }

    /// Asks the supervisor, if there still is one, to end every process that it has. Fails only in a shortage.
    pub(crate) fn ask_to_end(&self) -> io::Result<()> {
        match self.reach_supervisor().and_then(|mut control| control.write_all(b"x")) {
            // A full pipe has been asked already.
            Err(error) if is_shortage(&error) && error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }

    /// On the control pipe, any other byte asks for the end.
    pub(crate) const TO_BACKGROUND: u8 = b'b';

    pub(crate) fn ask_to_background(&self) -> io::Result<()> {
        self.reach_supervisor()?.write_all(&[Self::TO_BACKGROUND])
    }

    /// Removes the files of a call that is over. A live supervisor keeps its control pipe and removes it itself.
    pub(crate) fn clear(&self) {
        // Kept open, and so locked, until it is gone.
        let record = Record::open(self);
        if record.as_ref().map_or_else(is_shortage, |record| matches!(record.state(), Ok(State::Running))) {
            return;
        }
        let supervisors = (!self.is_supervised()).then(|| [self.control(), self.git_snapshots()]);
        let own = [self.output(), self.recent_output(), self.input(), self.script(), self.record()];
        for path in own.into_iter().chain(supervisors.into_iter().flatten()) {
            let _ = fs::remove_file(path);
        }
    }
}

/// How a call ended: the last line of its record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) ended_at: Option<SystemTime>,
    pub(crate) end: End,
    pub(crate) total_bytes: u64,
    #[serde(default)]
    pub(crate) git_put_back: bool,
    #[serde(default)]
    pub(crate) journal_failed: bool,
    /// The last path outside the sandbox that the command tried to write to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refused_write: Option<String>,
}

impl Status {
    /// Of a call whose end no supervisor saw.
    pub(crate) fn unsupervised(end: End, total_bytes: u64) -> Self {
        Self { ended_at: None, end, total_bytes, git_put_back: false, journal_failed: false, refused_write: None }
    }
}

pub(crate) enum State {
    /// Nobody has run the call or is about to. The caller now holds the lock.
    Unclaimed,
    Running,
    Finished(Status),
    /// Claimed by a supervisor that died, or else not the record that was reserved.
    Abandoned,
}

pub(crate) struct Record(pub(crate) File);

impl Record {
    /// Far more than a reservation, a claim and a status take.
    const MAX_BYTES: usize = 512;
    const CLAIM: &[u8] = b"claimed\n";
    const BACKGROUND: &[u8] = b"background\n";

    /// Makes the record of a call that has not begun. One that has anything in it is left as it is.
    ///
    /// Not synced: a reservation lost to a power cut reads as unknown, which is safe.
    pub(crate) fn reserve(call_files: &CallFiles) -> io::Result<()> {
        let create =
            || OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(call_files.record());
        let record = match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_parents(&call_files.0).and_then(|()| create())
            }
            created => created,
        };
        let record = Self(record?);
        if record.0.metadata()?.len() > 0 {
            return Ok(());
        }
        // Two engines may reserve one call at once. They write the same bytes to the same place.
        record.0.write_all_at(record.reservation()?.as_bytes(), 0)
    }

    /// Makes and claims the record of something that is running already.
    pub(crate) fn of_running(call_files: &CallFiles) -> io::Result<Self> {
        Self::reserve(call_files)?;
        let mut record = Self::open(call_files)?;
        record.0.lock()?;
        record.0.write_all(Self::CLAIM)?;
        Ok(record)
    }

    /// It names the file that it is in, so that a copy from a backup does not pass for it.
    fn reservation(&self) -> io::Result<String> {
        let file = self.0.metadata()?;
        let born = file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Ok(format!("reserved {} {}\n", file.ino(), born.as_nanos()))
    }

    pub(crate) fn open(call_files: &CallFiles) -> io::Result<Self> {
        OpenOptions::new().read(true).append(true).open(call_files.record()).map(Self)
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
            None if bytes[..length] == *self.reservation()?.as_bytes() => State::Unclaimed,
            None => State::Abandoned,
        })
    }

    /// Returns once the claim would survive a loss of power.
    pub(crate) fn claim(&mut self, call_files: &CallFiles) -> io::Result<()> {
        self.0.write_all(Self::CLAIM)?;
        self.0.sync_data()?;
        // Linux's file systems commit the name of a new file along with the file. Others do not promise that.
        match call_files.0.parent() {
            Some(spool) if !cfg!(target_os = "linux") => File::open(spool)?.sync_all(),
            _ => Ok(()),
        }
    }

    /// Notes that nobody is to wait for the command any longer.
    pub(crate) fn send_to_background(&mut self) -> io::Result<()> {
        self.0.write_all(Self::BACKGROUND)
    }

    /// Stays true after the command has ended.
    pub(crate) fn went_to_background(&self) -> io::Result<bool> {
        let mut bytes = [0; Self::MAX_BYTES];
        let length = self.0.read_at(&mut bytes, 0)?;
        Ok(bytes[..length].split_inclusive(|byte| *byte == b'\n').any(|line| line == Self::BACKGROUND))
    }

    /// Takes back the claim of a command that could not be started.
    pub(crate) fn withdraw(self) -> io::Result<()> {
        self.0.set_len(self.reservation()?.len() as u64)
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

/// The supervisor's end of a new named pipe. It is open for writing too, so that it never reads as closed.
#[expect(unsafe_code, reason = "rustix has no `mkfifo` on macOS")]
pub(crate) fn create_pipe(path: &Path) -> io::Result<File> {
    let _ = fs::remove_file(path);
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    OpenOptions::new().read(true).write(true).open(path)
}

/// An engine's end of such a pipe. Opening one that nobody reads fails at once.
pub(crate) fn reach_pipe(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(path)
}
