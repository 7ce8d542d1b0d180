//! The result of a call: what the model is told, which files changed, and what is particular to its tool.

mod stored;

use serde::{Deserialize, Serialize};

use crate::{ArtifactId, Change, ContentId, JournalId, Media, Millis, Spend};

/// The one result of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub status: CallStatus,
    /// What the model is told. Bounded, and never empty.
    pub text: String,
    pub media: Vec<Media>,
    /// The whole output, if `text` was cut.
    pub output_artifact: Option<ArtifactId>,
    pub files: FileChanges,
    pub detail: ToolDetail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// The tool did its job. A command that exits with an error has still completed.
    #[default]
    Completed,
    Failed,
    Denied,
    Cancelled,
    /// It may or may not have had its effect, and is never run again.
    Unknown,
}

/// What a call did to the files, as far as it was recorded. Undo works from this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileChanges {
    pub changes: Vec<Change>,
    /// When each of `changes` was made. Only a subagent's call has these.
    pub changed_at: Vec<Millis>,
    /// If set, it holds all of the call's changes, and `changes` leaves out what git ignores.
    pub journal: Option<JournalId>,
    /// How many changes are only in the journal, because `changes` was full.
    pub unlisted: u64,
    /// The call may have changed files that are not recorded, so undo cannot take them back.
    pub untracked: bool,
    /// `changes` as a unified diff for people, cut if it is long.
    pub diff: Option<String>,
    /// The whole diff, if `diff` was cut.
    pub patch_artifact: Option<ArtifactId>,
    /// The git branch that the changes are on.
    pub branch: Option<String>,
    /// The call may have switched to that branch, and taken the earlier changes along.
    pub switched: bool,
    /// The commits that left git's stash while the call ran.
    pub unstashed: Vec<String>,
}

/// The part of an outcome that only one kind of tool has.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ToolDetail {
    #[default]
    None,
    Command(Exit),
    /// The command goes on as the session's next job.
    Job,
    /// The command has ended, and what it started with `&` goes on as the session's next job.
    CommandWithJob(Exit),
    Read {
        seen: Seen,
        /// Instruction files that came with the result.
        loaded: Vec<String>,
    },
    /// Only an edit with which instruction files came has this.
    Edit {
        loaded: Vec<String>,
    },
    Search {
        /// A number of files or lines.
        found: u64,
    },
    Subagent(Spend),
    /// The session's new list of things to do.
    Todos(Vec<Todo>),
    /// What a person chose, for each question.
    Answers(Vec<Vec<String>>),
    /// A host ran the call.
    Host {
        exit: Exit,
        /// The host reports an effect outside the workspace.
        effect: bool,
        /// A hash of the result as the host has it, to tell when the host's history has changed.
        reported: ContentId,
    },
}

/// How a command ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    /// `None` if it was killed.
    pub code: Option<i32>,
    /// Whether it passed, if the command was a check such as a test run.
    pub check: Option<bool>,
}

impl From<Exit> for ToolDetail {
    /// The log stores nothing for an empty `Exit`, and an outcome must equal the one that is read back.
    fn from(exit: Exit) -> Self {
        if exit == Exit::default() { Self::None } else { Self::Command(exit) }
    }
}

impl Outcome {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), ..Self::default() }
    }

    pub fn starts_job(&self) -> bool {
        matches!(self.detail, ToolDetail::Job | ToolDetail::CommandWithJob(_))
    }

    /// For a call whose effect cannot be established.
    pub fn unknown() -> Self {
        let text = "The call was interrupted and its outcome is unknown: it may have had all, some or none of its \
                    effect. It was not run again. Check the state of things before you repeat it.";
        Self::new(CallStatus::Unknown, text)
    }

    /// For a call whose turn ended first.
    pub fn not_run() -> Self {
        Self::new(CallStatus::Cancelled, "Not run: the turn ended first.")
    }

    /// For a call that had not started when a message steered its turn.
    pub fn preempted() -> Self {
        Self::new(CallStatus::Cancelled, "Not run: the user sent a message first. Read it, and decide again.")
    }

    /// For a call that is no longer what the person was shown.
    pub fn stale() -> Self {
        let text = "Not run: the files changed while the call waited for approval. Read them again, then retry.";
        Self::new(CallStatus::Failed, text)
    }

    /// Empty unless the call ran a command, here or at a host.
    pub fn exit(&self) -> Exit {
        match self.detail {
            ToolDetail::Command(exit) | ToolDetail::CommandWithJob(exit) | ToolDetail::Host { exit, .. } => exit,
            _ => Exit::default(),
        }
    }

    pub fn todos(&self) -> Option<&[Todo]> {
        if let ToolDetail::Todos(todos) = &self.detail { Some(todos) } else { None }
    }

    pub fn answers(&self) -> Option<&[Vec<String>]> {
        if let ToolDetail::Answers(answers) = &self.detail { Some(answers) } else { None }
    }

    pub fn found(&self) -> Option<u64> {
        if let ToolDetail::Search { found } = self.detail { Some(found) } else { None }
    }

    pub fn loaded(&self) -> &[String] {
        if let ToolDetail::Read { loaded, .. } | ToolDetail::Edit { loaded } = &self.detail { loaded } else { &[] }
    }

    pub fn reported(&self) -> Option<&ContentId> {
        if let ToolDetail::Host { reported, .. } = &self.detail { Some(reported) } else { None }
    }

    /// Whether a host reports an effect outside the workspace.
    pub fn has_outside_effect(&self) -> bool {
        matches!(self.detail, ToolDetail::Host { effect: true, .. })
    }

    pub fn artifacts(&self) -> impl Iterator<Item = &ArtifactId> {
        self.output_artifact.iter().chain(&self.files.patch_artifact)
    }
}

/// A file as the model has now seen it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// Spelled as in `Change::path`.
    pub path: String,
    pub content: ContentId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    pub content: String,
    /// `pending`, `in_progress`, `completed` or `cancelled`.
    pub status: String,
    #[serde(default)]
    pub priority: String,
}

impl Todo {
    pub fn is_open(&self) -> bool {
        !matches!(&*self.status, "completed" | "cancelled")
    }
}
