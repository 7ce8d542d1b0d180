//! The life of a tool call: proposed, asking, allowed, started, finished.

use serde::{Deserialize, Serialize};

use crate::{Ask, CallId, Change, ContentId, Millis, Outcome, QuestionId, Reply, Request, Retry, SessionId, StepId};

/// What a tool can do, which decides how it is permitted and ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Edit,
    Execute,
    Network,
    /// Hands work to a subagent, whose own calls are judged one by one.
    Delegate,
    /// Touches nothing outside the session.
    #[serde(rename = "talk")]
    Internal,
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
    /// The pending permission requests of its subagent.
    pub relayed: Vec<Ask>,
    /// What its subagent waits for, if that is a provider.
    pub relayed_wait: Option<Box<Retry>>,
    /// What its MCP server has asked the user while it ran, oldest first.
    pub elicitations: Vec<Elicitation>,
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
    /// The calls that a step's reply proposes.
    pub(crate) fn all_in(step: &StepId, reply: &Reply) -> impl Iterator<Item = Self> {
        reply.proposals().enumerate().map(move |(ordinal, proposal)| Self {
            id: CallId::of(step, ordinal),
            tool: proposal.tool.clone(),
            arguments: proposal.arguments.clone(),
            state: CallState::Proposed,
            intent: None,
            relayed: Vec::new(),
            relayed_wait: None,
            elicitations: Vec::new(),
            started_at: None,
            finished_at: None,
        })
    }

    /// The intent of a call that has started and not finished.
    pub fn running(&self) -> Option<&Intent> {
        self.intent.as_ref().filter(|_| self.state == CallState::Started)
    }

    /// Whether it may have effects that the workspace's files do not show.
    pub fn may_act_outside(&self) -> bool {
        matches!(self.intent, Some(Intent::Command { .. } | Intent::External))
    }

    /// The session of the subagent that it has started.
    pub fn subagent(&self) -> Option<&SessionId> {
        if let Some(Intent::Task { session, .. }) = &self.intent { Some(session) } else { None }
    }

    /// The permission requests that it waits for: its own, in `session`, or its subagent's.
    pub(crate) fn asks(&self, session: &SessionId) -> Vec<Ask> {
        let CallState::Asking(request) = &self.state else { return self.relayed.clone() };
        let (session, tool, arguments) = (session.clone(), self.tool.clone(), self.arguments.clone());
        vec![Ask { session, tool, arguments, request: (**request).clone() }]
    }

    /// The questions that wait for an answer: the `question` tool's, or an MCP server's.
    pub fn open_questions(&self) -> Option<(&QuestionId, &[Question])> {
        match self.running()? {
            Intent::Question { id, questions, .. } => Some((id, questions)),
            _ => self.open_elicitation().map(|asked| (&asked.id, &asked.questions[..])),
        }
    }

    pub fn elicitation(&self, id: &QuestionId) -> Option<&Elicitation> {
        self.elicitations.iter().rfind(|asked| asked.id == *id)
    }

    /// Unlike the `question` tool, a call goes on running while this waits.
    pub fn open_elicitation(&self) -> Option<&Elicitation> {
        self.elicitations.last().filter(|asked| asked.answer.is_none() && self.running().is_some())
    }

    /// The id and expiry of the question that the call waits on, if it is a call of the `question` tool.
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
            outcome.files.changed_at.iter().copied().chain(at_end).zip(&outcome.files.changes)
        })
    }

    /// A hash of the tool and the arguments, whatever the spacing and key order of its arguments.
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
    /// After a crash, its supervisor is asked for the result.
    Command {
        /// The id of the snapshot that was taken before the command, if the tree has to be compared afterwards.
        mark: Option<String>,
        /// `None` in format 1, where all that changed while a command ran counts as its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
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
        /// The id that it gets if it becomes a job. Without one, it never does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        job: Option<u32>,
        #[serde(flatten)]
        grants: Grants,
    },
    /// Sent once, like `External`. Each redirect is judged by the rules and by these.
    Fetch { approved: Vec<crate::Need>, remembered: Vec<crate::Rule> },
    /// The result depends on nothing outside the session.
    #[serde(rename = "talk")]
    Internal,
    /// A call to another program, whose effect cannot be looked up later. Only the run that recorded it may send it.
    #[serde(rename = "outside")]
    External,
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
    /// It can write nothing at all, whatever `writable` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

/// An MCP server's questions to the user, in the middle of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Elicitation {
    pub id: QuestionId,
    pub questions: Vec<Question>,
    pub answer: Option<ElicitationAnswer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum ElicitationAnswer {
    /// The chosen labels, or any text, for each question.
    Answered { answers: Vec<Vec<String>> },
    /// The user refused, or there is no user.
    Declined,
    /// Nobody answered in time, or the server no longer wants to know.
    Withdrawn,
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
