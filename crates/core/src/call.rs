//! The life of a tool call: proposed, asking, allowed, started, finished.

use serde::{Deserialize, Serialize};

use crate::{
    ArtifactId, Ask, CallId, Change, ContentId, JournalId, Media, Millis, QuestionId, Request, SessionId, Spend,
};

/// What a tool can do, which decides how it is permitted, ordered and recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Edit,
    Execute,
    Network,
    /// Hands work to a subagent, whose own calls are judged one by one.
    Delegate,
    /// Touches nothing but the session.
    Talk,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    /// As the model wrote them.
    pub arguments: String,
    pub state: CallState,
    /// Kept after the call has finished.
    pub intent: Option<Intent>,
    /// What its subagent waits for a person to permit.
    pub relayed: Vec<Ask>,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    Proposed,
    Asking(Box<Request>),
    /// A person allowed exactly this request.
    Allowed(Box<Request>),
    Started,
    Finished(Box<Outcome>),
}

impl Call {
    /// The intent of a call that has started and not finished.
    pub fn running(&self) -> Option<&Intent> {
        self.intent.as_ref().filter(|_| self.state == CallState::Started)
    }

    /// The id and expiry of the question that the call waits on.
    pub fn question(&self) -> Option<(&QuestionId, Millis)> {
        match self.running()? {
            Intent::Question { id, expires_at, .. } => Some((id, *expires_at)),
            _ => None,
        }
    }

    /// When the call stops waiting for a person, if it is waiting for one.
    pub fn waits_until(&self) -> Option<Millis> {
        match &self.state {
            CallState::Asking(request) => Some(request.expires_at),
            _ => self.question().map(|(_, expiry)| expiry),
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            CallState::Finished(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// The changes that its result lists, with when each was made.
    pub fn timed_changes(&self) -> impl Iterator<Item = (Millis, &Change)> {
        self.outcome().into_iter().flat_map(|outcome| {
            let at_end = std::iter::repeat(self.finished_at.unwrap_or_default());
            outcome.changed_at.iter().copied().chain(at_end).zip(&outcome.changes)
        })
    }

    /// Names what the call asks for, whatever the spacing and key order of its arguments.
    pub fn input_hash(&self) -> ContentId {
        let canonical = serde_json::from_str::<serde_json::Value>(&self.arguments).map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        ContentId::of(format!("{}\0{}", self.tool, canonical.as_deref().unwrap_or(&self.arguments)).as_bytes())
    }
}

/// What is recorded before a call acts: enough for another process to finish it without doing it twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Intent {
    /// No effect, so it is simply run again.
    Read {
        /// Where the call's path led when it was permitted.
        path: String,
    },
    /// Compared with the disk, then finished or reported as a conflict.
    Edit {
        changes: Vec<Change>,
        /// What the model should know about how its edit was matched.
        note: Option<String>,
    },
    /// Its supervisor knows what happened.
    Command {
        /// Without a journal: the name for the state of the workspace before the command, if that could be noted.
        mark: Option<String>,
        /// `None` in format 1, where all that changed while a command ran counts as its own.
        #[serde(default)]
        journaled: Option<bool>,
        /// It needed a mark, and none could be made.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        untracked: bool,
        /// The commits in git's stash before the command.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stashes: Vec<String>,
        /// The branch that was checked out before the command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        branch: Option<String>,
        #[serde(flatten)]
        grants: Grants,
    },
    /// Sent once, like `Outside`. Each redirect is judged by the rules and by these.
    Fetch { approved: Vec<crate::Need>, remembered: Vec<crate::Rule> },
    /// The result depends on nothing outside the session.
    Talk,
    /// Nobody can be asked what became of it, so only the run that recorded this may send it.
    Outside,
    /// A host runs it, and reports back.
    Host { mark: Option<String> },
    /// Finished by whoever answers.
    Question { id: QuestionId, questions: Vec<Question>, expires_at: Millis },
    /// The prompt is sent under the call's id, so sending it again resumes the subagent instead of repeating it.
    Task { session: SessionId, agent: String, title: String, prompt: String },
}

/// What a command was permitted, beyond what the sandbox always allows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// Further paths to write to. With `None`, only the network can be confined.
    pub writable: Option<Vec<String>>,
    /// Credentials to read, and folders of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<String>,
    /// The names of variables that would be withheld.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    pub network: bool,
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

/// The one result of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: CallStatus,
    /// What the model is told. Bounded, and never empty.
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Has all of the call's changes. `changes` then leaves out what git ignores, and `unlisted` more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<JournalId>,
    #[serde(skip_serializing_if = "is_zero")]
    pub unlisted: u64,
    /// The git branch that the call's changes are on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The call may have switched to that branch, and taken the earlier changes along.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub switched: bool,
    /// The commits that left git's stash while the call ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstashed: Vec<String>,
    /// The call may have changed files that are not recorded, so undo cannot take them back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untracked: bool,
    /// When a subagent made each of `changes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_at: Vec<Millis>,
    /// What a subagent spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend: Option<Spend>,
    /// Whether it passed, if the call was a check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<bool>,
    /// A host reports an effect outside the workspace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub effect: bool,
    /// The result as the host has it, to tell when the host's history has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<ContentId>,
    /// `changes` as a unified diff for people, cut if it is long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The whole diff, if `diff` was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_artifact: Option<ArtifactId>,
    /// The whole output, if `text` was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_artifact: Option<ArtifactId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many files or lines a search found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<u64>,
    /// The file that the model has now seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
    /// Instruction files that came with the result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// The session's new list of things to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub todos: Option<Vec<Todo>>,
    /// What a person chose, for each question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<Vec<String>>>,
}

pub(crate) fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Outcome {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), ..Self::default() }
    }
}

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    #[serde(default)]
    pub header: String,
    #[serde(default)]
    pub options: Vec<Choice>,
    #[serde(default)]
    pub multiple: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
}
