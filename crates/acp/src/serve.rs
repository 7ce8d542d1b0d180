//! Takes an editor's requests, in order. Only a prompt goes on beside the next request.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ClientRequest, CloseSessionResponse, Implementation, InitializeResponse,
    ListSessionsRequest, ListSessionsResponse, LoadSessionResponse, McpCapabilities, NewSessionResponse,
    PromptCapabilities, PromptRequest, PromptResponse, ResumeSessionResponse, SessionCapabilities,
    SessionCloseCapabilities, SessionId, SessionInfo, SessionListCapabilities, SessionResumeCapabilities,
    SetSessionConfigOptionResponse, SetSessionModeResponse,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error as RpcError, Lines, on_receive_notification, on_receive_request};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sprag_core::{Baseline, Mode, Summary};
use sprag_engine::{Engine, Error, NewSession, Project, Query, SessionHandle};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::choices::{self, Choices};
use crate::fault::Fault;
use crate::thread::Thread;
use crate::transcript::Transcript;
use crate::{mcp, turn};

/// Twice the largest message that the engine takes. A longer line ends the connection.
const MAX_LINE_BYTES: usize = 64 << 20;
/// Updates queue in memory while the editor does not read, so after this long the connection ends.
const READ_WAIT: Duration = Duration::from_mins(5);
/// How long cancelled turns may take to end, once the editor has gone.
const CLOSE_WAIT: Duration = Duration::from_secs(20);

/// Serves one editor until it closes `input` or `stop` completes. Its running turns are then cancelled.
pub async fn serve(
    engine: &Engine,
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_LINE_BYTES)).map_err(|error| match error {
        LinesCodecError::Io(error) => error,
        LinesCodecError::MaxLineLengthExceeded => {
            io::Error::other(format!("a line is over {} MiB", MAX_LINE_BYTES >> 20))
        }
    });
    let sink = futures_util::sink::unfold(output, |mut output, line: String| async move {
        let write = async {
            output.write_all((line + "\n").as_bytes()).await?;
            output.flush().await
        };
        tokio::time::timeout(READ_WAIT, write).await?.map(|()| output)
    });
    let desk = Desk {
        engine: engine.clone(),
        open: Mutex::default(),
        turns: TaskTracker::new(),
        closing: CancellationToken::new(),
    };
    let served = Agent
        .v1()
        .on_receive_request(
            async |request: ClientRequest, responder, editor| desk.take(request, responder, editor).await,
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                desk.cancel(&cancel.session_id);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(Lines::new(sink, lines), async |editor: ConnectionTo<Client>| {
            tokio::select! {
                () = editor.incoming_closed() => {}
                () = stop => {}
            }
            desk.close().await;
            Ok(())
        })
        .await;
    if served.is_err() {
        desk.close().await;
    }
    served.map_err(|error| io::Error::other(format!("the connection to the editor failed: {error}")))
}

/// All that one editor has open.
struct Desk {
    engine: Engine,
    open: Mutex<HashMap<SessionId, Open>>,
    turns: TaskTracker,
    closing: CancellationToken,
}

#[derive(Clone)]
struct Open {
    thread: Thread,
    choices: Choices,
    /// Shared by the prompts since the last cancel.
    cancel: CancellationToken,
}

impl Desk {
    async fn take(&self, request: ClientRequest, to: Responder, editor: ConnectionTo<Client>) -> Result<(), RpcError> {
        if let ClientRequest::PromptRequest(request) = request {
            return self.prompt(request, to);
        }
        match self.answer(request, editor).await {
            Ok((response, opened)) => {
                to.respond(response)?;
                // An editor drops updates about a session whose id it has not been given yet.
                opened.iter().for_each(Thread::offer_commands);
                Ok(())
            }
            Err(Fault(error)) => to.respond_with_error(error),
        }
    }

    fn prompt(&self, request: PromptRequest, to: Responder) -> Result<(), RpcError> {
        let Open { thread, choices, cancel } = match self.with(&request.session_id, |open| Ok(open.clone())) {
            Ok(open) => open,
            Err(Fault(error)) => return to.respond_with_error(error),
        };
        self.turns.spawn(async move {
            let result = turn::run(&thread, &choices, request.prompt, &cancel).await;
            // This fails only when the editor has gone.
            let _ = to.respond_with_result(result.map(|stop| json!(PromptResponse::new(stop))).map_err(|it| it.0));
        });
        Ok(())
    }

    /// Also returns the thread that the request has opened.
    async fn answer(
        &self,
        request: ClientRequest,
        editor: ConnectionTo<Client>,
    ) -> Result<(Value, Option<Thread>), Fault> {
        let response = match request {
            ClientRequest::InitializeRequest(_) => json!(introduction()),
            ClientRequest::NewSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.create(&request.cwd).await?;
                let Open { thread, choices, .. } = self.open(session, servers, editor).await?;
                let response = NewSessionResponse::new(thread.id()).modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(thread)));
            }
            ClientRequest::LoadSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.find(&request.session_id, &request.cwd).await?;
                let Open { thread, choices, .. } = self.open(session, servers, editor).await?;
                Transcript::new(&thread).replay().await?;
                let response = LoadSessionResponse::new().modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(thread)));
            }
            ClientRequest::ResumeSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.find(&request.session_id, &request.cwd).await?;
                let Open { thread, choices, .. } = self.open(session, servers, editor).await?;
                let response = ResumeSessionResponse::new().modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(thread)));
            }
            ClientRequest::CloseSessionRequest(request) => {
                if let Some(Open { thread, cancel, .. }) = self.open.lock().remove(&request.session_id) {
                    cancel.cancel();
                    self.turns.spawn(async move { thread.session.detach_mcp().await });
                }
                json!(CloseSessionResponse::new())
            }
            ClientRequest::ListSessionsRequest(request) => json!(self.list(request).await?),
            ClientRequest::SetSessionModeRequest(request) => self.with(&request.session_id, |open| {
                open.choices.set(&open.thread, choices::MODE, &request.mode_id.0)?;
                Ok(json!(SetSessionModeResponse::new()))
            })?,
            ClientRequest::SetSessionConfigOptionRequest(request) => self.with(&request.session_id, |open| {
                let value = request.value.as_value_id().ok_or_else(|| Fault::invalid("no option is a switch"))?;
                open.choices.set(&open.thread, &request.config_id.0, &value.0)?;
                Ok(json!(SetSessionConfigOptionResponse::new(open.choices.options())))
            })?,
            _ => return Err(Fault(RpcError::method_not_found())),
        };
        Ok((response, None))
    }

    fn with<T>(&self, id: &SessionId, act: impl FnOnce(&mut Open) -> Result<T, Fault>) -> Result<T, Fault> {
        let unknown = || Fault::invalid(format!("session {:.100} is not open; load it first", id.0));
        act(self.open.lock().get_mut(id).ok_or_else(unknown)?)
    }

    fn cancel(&self, id: &SessionId) {
        if let Some(open) = self.open.lock().get_mut(id) {
            std::mem::replace(&mut open.cancel, self.closing.child_token()).cancel();
        }
    }

    async fn close(&self) {
        self.closing.cancel();
        self.turns.close();
        let _ = tokio::time::timeout(CLOSE_WAIT, self.turns.wait()).await;
    }

    async fn project(&self, cwd: &Path) -> Result<Project, Fault> {
        if cwd.is_relative() {
            return Err(Fault::invalid(format!("cannot work in {}: give an absolute path", cwd.display())));
        }
        Ok(self.engine.open_project(cwd).await?)
    }

    async fn create(&self, cwd: &Path) -> Result<SessionHandle, Fault> {
        let project = self.project(cwd).await?;
        // Checked first, so that a missing key leaves no empty session behind.
        let agents_model = self.engine.library(&project.path)?.default_agent().model.clone();
        self.engine.choose_model(&project.path, agents_model)?;
        let new = NewSession { mode: Mode::Build, baseline: Baseline::Trusting, ..NewSession::default() };
        Ok(self.engine.create_session(&project.id, new).await?)
    }

    async fn find(&self, id: &SessionId, cwd: &Path) -> Result<SessionHandle, Fault> {
        let session = self.engine.session(&id.0.parse().map_err(|_| Error::NotFound("session"))?).await?;
        if self.project(cwd).await?.path != session.directory() {
            return Err(Fault::invalid(format!("session {id} works in {}; open it there", session.directory())));
        }
        Ok(session)
    }

    async fn open(
        &self,
        session: SessionHandle,
        servers: mcp::Servers,
        editor: ConnectionTo<Client>,
    ) -> Result<Open, Fault> {
        let thread = Thread { engine: self.engine.clone(), session, editor };
        let choices = Choices::of(&thread).await?;
        thread.session.attach_mcp(servers);
        let open = Open { thread, choices, cancel: self.closing.child_token() };
        // One that is open already keeps its choices, and its turn can still be cancelled.
        Ok(self.open.lock().entry(open.thread.id()).or_insert(open).clone())
    }

    async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse, Fault> {
        let directory = request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd).to_string_lossy().into_owned());
        let query = Query { directory, roots: true, before: request.cursor, ..Query::default() };
        let page = self.engine.sessions(query).await?;
        Ok(ListSessionsResponse::new(page.sessions.into_iter().map(info_of).collect()).next_cursor(page.next))
    }
}

fn info_of(Summary { id, directory, title, updated_at, .. }: Summary) -> SessionInfo {
    let updated_at = updated_at.timestamp().to_string();
    SessionInfo::new(id.to_string(), directory).title(Some(title).filter(|it| !it.is_empty())).updated_at(updated_at)
}

fn introduction() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("sprag", env!("CARGO_PKG_VERSION")).title("Sprag"))
}
