//! What the native API answers.

use serde::Serialize;
use serde_json::Value;
use sprag_core::{CallState, Channel, Ending, Intent, Session, Step, Summary, Turn, UndoState, Version};
use utoipa::ToSchema;

use super::enums::{Author, CallStatus, Mode, Status};
use super::task_view::PendingQuestion;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    pub(super) healthy: bool,
    pub(super) version: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Project {
    pub(super) id: String,
    pub(super) path: String,
}

/// Times are milliseconds since the Unix epoch.
#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub struct SessionView {
    id: String,
    project_id: String,
    directory: String,
    title: String,
    /// Set on the session of a subagent.
    parent_id: Option<String>,
    /// Set on the session of a task.
    task_id: Option<String>,
    mode: Mode,
    model: Option<String>,
    status: Status,
    usage: Usage,
    /// Null if some of it is unknown.
    cost_usd: Option<f64>,
    last_event_seq: u64,
    created_at: u64,
    updated_at: u64,
}

impl From<Summary> for SessionView {
    fn from(summary: Summary) -> Self {
        Self {
            id: summary.id.to_string(),
            project_id: summary.project_id.to_string(),
            directory: summary.directory,
            title: summary.title,
            parent_id: summary.parent.as_ref().map(ToString::to_string),
            task_id: summary.task.map(|task| task.setup.id.to_string()),
            mode: summary.mode.into(),
            model: summary.model.map(Into::into),
            status: summary.status.into(),
            usage: summary.usage.into(),
            cost_usd: summary.cost_usd,
            last_event_seq: summary.last_event_seq,
            created_at: summary.created_at.0,
            updated_at: summary.updated_at.0,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct SessionPage {
    /// The most recently active first.
    pub(super) sessions: Vec<SessionView>,
    /// The cursor of the next page, if there is one.
    pub(super) next: Option<String>,
}

/// Token counts that do not overlap.
#[derive(Serialize, ToSchema)]
pub(super) struct Usage {
    input: u64,
    output: u64,
    reasoning: u64,
    cache_read: u64,
    cache_write: u64,
}

impl From<sprag_core::Usage> for Usage {
    fn from(sprag_core::Usage { input, output, reasoning, cache_read, cache_write }: sprag_core::Usage) -> Self {
        Self { input, output, reasoning, cache_read, cache_write }
    }
}

/// A session as of `session.last_event_seq`.
#[derive(Serialize, ToSchema)]
pub struct Snapshot {
    session: SessionView,
    /// Without the turns that have been undone.
    messages: Vec<Message>,
    /// Those of its subagents too.
    pending_permissions: Vec<PermissionRequest>,
    pending_question: Option<PendingQuestion>,
    /// Set while the running turn waits for its provider.
    waiting: Option<Waiting>,
}

#[derive(Serialize, ToSchema)]
struct Waiting {
    /// Of the last attempt.
    failure: Failure,
    /// When the next attempt is due. Once that has passed, it is on its way or in line behind other sessions'.
    until: u64,
}

impl Snapshot {
    pub fn of(session: &Session) -> Self {
        let turns = session.turns.iter().filter(|turn| turn.undo_state == UndoState::InEffect);
        let messages = turns.flat_map(|turn| {
            std::iter::once(Message::user(turn)).chain(turn.steps.iter().map(|step| Message::assistant(turn, step)))
        });
        Self { messages: messages.collect(), ..Self::without_messages(session) }
    }

    pub(super) fn without_messages(session: &Session) -> Self {
        let retry = session.current_turn().and_then(Turn::waiting);
        Self {
            session: session.summary().into(),
            messages: Vec::new(),
            pending_question: PendingQuestion::of(session),
            pending_permissions: session.asks().into_iter().map(PermissionRequest::of).collect(),
            waiting: retry.map(|retry| Waiting { failure: retry.failure.clone().into(), until: retry.until.0 }),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message {
    User {
        id: String,
        text: String,
        mode: Mode,
        state: TurnState,
        failure: Option<Failure>,
        /// The answer, if the message had a schema.
        structured: Option<Value>,
        /// What an advisory contract still lacked.
        warning: Option<String>,
        created_at: u64,
    },
    /// One for each model call.
    Assistant {
        id: String,
        reply_to: String,
        author: Author,
        cost_usd: Option<f64>,
        text: String,
        reasoning: String,
        calls: Vec<Call>,
        model: String,
        model_version: Option<String>,
        request_id: Option<String>,
        usage: Option<Usage>,
        created_at: u64,
    },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum TurnState {
    Queued,
    Running,
    Held,
    Answered,
    Cancelled,
    Superseded,
    Steered,
    Declined,
    Failed,
}

impl TurnState {
    pub(super) fn of(ending: Ending) -> (Self, Option<Failure>) {
        match ending {
            Ending::Answered => (Self::Answered, None),
            Ending::Cancelled => (Self::Cancelled, None),
            Ending::Steered => (Self::Steered, None),
            Ending::Declined => (Self::Declined, None),
            Ending::Superseded => (Self::Superseded, None),
            Ending::Failed(failure) => (Self::Failed, Some(failure.into())),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Failure {
    #[schema(value_type = String)]
    cause: sprag_core::Cause,
    message: String,
    retryable: bool,
    status: Option<u16>,
    request_id: Option<String>,
    /// `{dimension, limit, used}`, with the cause `limit`.
    #[schema(value_type = Option<Object>)]
    breach: Option<sprag_core::Breach>,
}

impl From<sprag_core::Failure> for Failure {
    fn from(
        sprag_core::Failure { cause, message, retryable, status, request_id, breach, .. }: sprag_core::Failure,
    ) -> Self {
        Self { cause, message, retryable, status, request_id, breach }
    }
}

impl Message {
    fn user(turn: &Turn) -> Self {
        let (state, failure) = match turn.ending.clone() {
            None if turn.held => (TurnState::Held, None),
            None if turn.is_started() => (TurnState::Running, None),
            None => (TurnState::Queued, None),
            Some(ending) => TurnState::of(ending),
        };
        let (id, text, mode) = (turn.id().to_string(), turn.message.text.clone(), turn.message.mode.into());
        Self::User {
            id,
            text,
            mode,
            state,
            failure,
            structured: turn.structured.clone(),
            warning: turn.warning(),
            created_at: turn.accepted_at.0,
        }
    }

    fn assistant(turn: &Turn, step: &Step) -> Self {
        let reply = step.reply.as_ref();
        Self::Assistant {
            id: step.id.to_string(),
            reply_to: turn.id().to_string(),
            author: step.author.into(),
            cost_usd: step.cost_usd,
            text: step.written(Channel::Text),
            reasoning: step.written(Channel::Reasoning),
            calls: step.calls.iter().map(Call::of).collect(),
            model: step.model.to_string(),
            model_version: reply.and_then(|reply| reply.model_version.clone()),
            request_id: reply.and_then(|reply| reply.request_id.clone()),
            usage: reply.map(|reply| reply.usage.into()),
            created_at: step.started_at.0,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Call {
    id: String,
    tool: String,
    /// What it is about, for people: its path, pattern or command.
    title: Option<String>,
    /// An object, or the model's own text if that is not JSON.
    input: Value,
    #[schema(value_type = String, pattern = "^(proposed|asking|allowed|started|finished)$")]
    state: &'static str,
    result: Option<CallResult>,
    started_at: Option<u64>,
    finished_at: Option<u64>,
    /// Set once it has started a subagent.
    subagent_session_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct CallResult {
    status: CallStatus,
    /// What the model was told.
    text: String,
    exit_code: Option<i32>,
    files: Vec<ChangedFile>,
    diff: Option<String>,
    /// The artifact with more of the output, if `text` was cut.
    output_artifact: Option<String>,
    /// The artifact with the whole diff, if `diff` was cut.
    patch_artifact: Option<String>,
}

fn input_of(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}

impl Call {
    pub(super) fn of(call: &sprag_core::Call) -> Self {
        let state = match call.state {
            CallState::Proposed => "proposed",
            CallState::Asking(_) => "asking",
            CallState::Allowed(_) => "allowed",
            CallState::Started => "started",
            CallState::Finished(_) => "finished",
        };
        let result = call.outcome().map(|outcome| CallResult {
            status: outcome.status.into(),
            text: outcome.text.clone(),
            exit_code: outcome.exit().code,
            files: ChangedFile::all(&outcome.files.changes),
            diff: outcome.files.diff.clone(),
            output_artifact: outcome.output_artifact.as_ref().map(ToString::to_string),
            patch_artifact: outcome.files.patch_artifact.as_ref().map(ToString::to_string),
        });
        let subagent = if let Some(Intent::Task { session, .. }) = &call.intent { Some(session) } else { None };
        Self {
            id: call.id.to_string(),
            tool: call.tool.clone(),
            title: sprag_tools::title_of(&call.tool, &call.arguments),
            input: input_of(&call.arguments),
            state,
            result,
            started_at: call.started_at.map(|at| at.0),
            finished_at: call.finished_at.map(|at| at.0),
            subagent_session_id: subagent.map(ToString::to_string),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChangedFile {
    path: String,
    #[schema(value_type = String, pattern = "^(created|changed|deleted)$")]
    change: &'static str,
    /// BLAKE3, in hex.
    before_hash: Option<String>,
    after_hash: Option<String>,
}

impl ChangedFile {
    pub(super) fn all(changes: &[sprag_core::Change]) -> Vec<Self> {
        let hash = |version: &Version| match version {
            Version::File { content, .. } => Some(content.0.clone()),
            _ => None,
        };
        let file = |change: &sprag_core::Change| Self {
            path: change.path.clone(),
            change: change.verb(),
            before_hash: hash(&change.before),
            after_hash: hash(&change.after),
        };
        changes.iter().map(file).collect()
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct PermissionRequest {
    id: String,
    call_id: String,
    tool: String,
    input: Value,
    input_hash: String,
    needs: Vec<Need>,
    /// An approval is stale once one of these differs from its `before_hash`.
    files: Vec<ChangedFile>,
    diff: Option<String>,
    expires_at: u64,
}

#[derive(Serialize, ToSchema)]
struct Need {
    permission: String,
    /// The paths or commands.
    subjects: Vec<String>,
    /// The patterns that `allow_rule` allows for the rest of the session.
    remember: Vec<String>,
}

impl PermissionRequest {
    pub(super) fn of(sprag_core::Ask { tool, arguments, request, .. }: sprag_core::Ask) -> Self {
        let need = |need: &sprag_core::Need| Need {
            permission: need.permission.clone(),
            subjects: need.subjects.iter().map(|subject| subject.spelling.text.clone()).collect(),
            remember: need.remember.clone(),
        };
        Self {
            id: request.id.to_string(),
            call_id: request.call.to_string(),
            tool,
            input: input_of(&arguments),
            input_hash: request.input_hash.0.clone(),
            needs: request.needs.iter().map(need).collect(),
            files: ChangedFile::all(&request.changes),
            diff: request.diff.clone(),
            expires_at: request.expires_at.0,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Accepted {
    /// The message's id.
    pub(super) id: String,
    pub(super) session: SessionView,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Rewound {
    /// The turn that was taken back or restored.
    pub(super) message_id: String,
    pub(super) files: Vec<ChangedFile>,
    /// How many more files it changed, git's own among them.
    pub(super) unlisted: u64,
    /// Some of the turn's changes were left, as the next four fields say.
    pub(super) partial: bool,
    /// The turn ran commands whose changes could not be tracked, and those were left as they are.
    pub(super) untracked: bool,
    /// Files that the turn created, but that were too large to keep for a redo, and so were left.
    pub(super) left: Vec<String>,
    /// Files that were left because somebody else may have made their changes.
    pub(super) unattributed: Vec<String>,
    /// Files that git ignores, and that were left because they have been changed again since.
    pub(super) changed_since: Vec<String>,
    /// Build and dependency folders that the turn wrote to, and repositories that it made. Undo never touches those.
    pub(super) skipped: Vec<String>,
    /// What was left and why, as sentences for a person.
    pub(super) omissions: Vec<String>,
    pub(super) session: SessionView,
}
