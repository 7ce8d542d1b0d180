//! What is asked of a shell, and what it answers.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sprag_core::{CallId, Mask, SessionId};
use sprag_workspace::JournalTarget;

use crate::{Refusal, Sandbox};

/// One script to run. It has no `Debug`, because the environment may hold secrets.
#[derive(Clone)]
pub struct ShellCommand {
    pub session: SessionId,
    pub call: CallId,
    pub script: String,
    pub directory: PathBuf,
    /// The whole environment. It is never written to disk.
    pub env: Vec<(String, String)>,
    /// Applied to the output before any of it is stored.
    pub mask: Mask,
    pub timeout: Duration,
    /// Where the fuller output goes if the report is cut.
    pub artifact: PathBuf,
    /// Without one, the command can do whatever the engine can.
    pub sandbox: Option<Sandbox>,
    /// Where to record what it writes. Only if [`can_journal`](crate::can_journal).
    pub journal: Option<JournalTarget>,
    /// What it leaves running belongs to no session, and so outlives a cancel and the engine.
    pub detaches: bool,
}

/// Lets a script go on in the background, instead of being waited for to its end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Background {
    /// How long it is waited for, if not to its end. With zero it goes to the background however soon it ends.
    pub after: Option<Duration>,
    /// What it starts with `&` is followed to its end. If the script is waited for, that has a record of its own, under
    /// [`CallId::children`].
    pub follows_children: bool,
    /// It runs in a terminal of its own, which can be typed into.
    pub has_terminal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandResult {
    pub end: End,
    /// When it ended, if its supervisor lived to see that.
    pub ended_at: Option<SystemTime>,
    /// Both streams, interleaved and folded. When `cut`: the head, a line that says how much is left out, and the tail.
    pub output: String,
    pub total_bytes: u64,
    /// Whether `output` is partial, and the command's artifact was written.
    pub cut: bool,
    /// A hint, whatever the exit code: `output` reads as if the sandbox refused something.
    pub blocked: bool,
    /// What that was, if it can be told.
    pub refusal: Option<Refusal>,
    /// It changed git's hooks or settings, and they were put back. The output's last line names them.
    pub git_put_back: bool,
    /// Part of its journal could not be written.
    pub journal_failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
    /// It was cancelled before it began, and never will begin.
    NotStarted,
    /// Its supervisor died, or its record is lost. It may have done all, some or none of its work.
    Unknown,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    /// Nothing ran, so the command may be tried again.
    #[error("the command was not started: {reason}")]
    Start { reason: String },
    /// The command may have run. Running the command again once the file is usable gives its report.
    #[error("cannot use {path}: {source}; check the free space and permissions there")]
    File { path: PathBuf, source: io::Error },
}

impl ShellError {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }
}
