//! Handles an editor's requests in order. Prompts run in tasks of their own, so they do not block later requests.

use std::collections::HashMap;
use std::future::ready;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthenticateResponse, CancelNotification, ClientCapabilities, ClientRequest,
    CloseSessionResponse, Implementation, InitializeResponse, ListSessionsRequest, ListSessionsResponse,
    LoadSessionResponse, McpCapabilities, NewSessionResponse, PromptCapabilities, PromptRequest, ResumeSessionResponse,
    SessionCapabilities, SessionCloseCapabilities, SessionId, SessionInfo, SessionListCapabilities,
    SessionResumeCapabilities, SetSessionConfigOptionResponse, SetSessionModeResponse,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error as RpcError, Lines, on_receive_notification, on_receive_request};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sprag_core::{Baseline, Mode, Problem, Screened, Summary, screen_rpc};
use sprag_engine::{Engine, Error, NewSession, Project, Query, SessionHandle};
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::choices::{self, Choices};
use crate::editor::EditorSession;
use crate::error::RequestError;
use crate::transcript::Transcript;
use crate::{login, mcp, turn};

/// Twice the largest message that the engine takes. A longer line ends the connection.
const MAX_LINE_BYTES: usize = 64 << 20;
/// How long cancelled turns may take to end, once the editor has gone.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves one editor until it closes `input` or `stop` completes. Its running turns are then cancelled, unless the
/// engine has been interrupted. A write to `output` must not block, or the sessions would wait for it.
pub async fn serve(
    engine: &Engine,
    input: impl AsyncRead + Send + 'static,
    output: impl Write + Send + 'static,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_LINE_BYTES)).map_err(|error| match error {
        LinesCodecError::Io(error) => error,
        LinesCodecError::MaxLineLengthExceeded => {
            io::Error::other(format!("a line is over {} MiB", MAX_LINE_BYTES >> 20))
        }
    });
    let output = Arc::new(Mutex::new(output));
    let send = move |line: String| {
        let mut output = output.lock();
        output.write_all((line + "\n").as_bytes()).and_then(|()| output.flush())
    };
    let refuse = send.clone();
    let lines = lines.try_filter_map(move |line| {
        ready(match screen_rpc(&line) {
            Screened::Pass(message) => Ok(Some(message.into_owned())),
            Screened::Refuse(error) => refuse(error).map(|()| None),
            Screened::Ignore => Ok(None),
        })
    });
    let sink = futures_util::sink::unfold((), move |(), line| ready(send(line)));
    let server = Server {
        engine: engine.clone(),
        sessions: Mutex::default(),
        turns: TaskTracker::new(),
        closing: CancellationToken::new(),
    };
    let served = Agent
        .v1()
        .on_receive_request(
            async |request: ClientRequest, responder, connection| server.handle(request, responder, connection).await,
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                server.cancel(&cancel.session_id);
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(Lines::new(sink, lines), async |connection: ConnectionTo<Client>| {
            tokio::select! {
                () = connection.incoming_closed() => {}
                () = stop => {}
            }
            server.close().await;
            Ok(())
        })
        .await;
    if served.is_err() {
        server.close().await;
    }
    let failed = |error| Problem::caused_by(format!("the connection to the editor failed: {error}"), error);
    served.map_err(failed).map_err(io::Error::other)
}

/// The state of the connection to one editor.
struct Server {
    engine: Engine,
    sessions: Mutex<HashMap<SessionId, SessionEntry>>,
    turns: TaskTracker,
    closing: CancellationToken,
}

#[derive(Clone)]
struct SessionEntry {
    editor: EditorSession,
    choices: Choices,
    /// Shared by all prompts sent since the last cancel.
    cancel: CancellationToken,
}

impl Server {
    async fn handle(
        &self,
        request: ClientRequest,
        responder: Responder,
        connection: ConnectionTo<Client>,
    ) -> Result<(), RpcError> {
        if let ClientRequest::PromptRequest(request) = request {
            return self.prompt(request, responder);
        }
        match self.response_to(request, connection).await {
            Ok((response, opened)) => {
                responder.respond(response)?;
                // An editor drops updates about a session whose id it has not been given yet.
                opened.iter().for_each(EditorSession::send_commands);
                Ok(())
            }
            Err(RequestError(error)) => responder.respond_with_error(error),
        }
    }

    fn prompt(&self, request: PromptRequest, responder: Responder) -> Result<(), RpcError> {
        let refreshed = |open: &mut SessionEntry| {
            open.choices.refresh(&open.editor);
            Ok(open.clone())
        };
        let SessionEntry { editor, choices, cancel } = match self.with_session(&request.session_id, refreshed) {
            Ok(open) => open,
            Err(RequestError(error)) => return responder.respond_with_error(error),
        };
        self.turns.spawn(async move {
            let result = turn::run(&editor, &choices, request.prompt, &cancel).await;
            // This fails only when the editor has gone.
            let _ = responder.respond_with_result(result.map_err(|it| it.0));
        });
        Ok(())
    }

    /// Returns the response, and the session if the request opened one.
    async fn response_to(
        &self,
        request: ClientRequest,
        connection: ConnectionTo<Client>,
    ) -> Result<(Value, Option<EditorSession>), RequestError> {
        let response = match request {
            ClientRequest::InitializeRequest(request) => json!(initialize_response(&request.client_capabilities)),
            ClientRequest::AuthenticateRequest(request) => {
                login::authenticate(&request.method_id.0)?;
                self.sessions.lock().values_mut().for_each(|open| open.choices.refresh(&open.editor));
                json!(AuthenticateResponse::new())
            }
            ClientRequest::NewSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.create(&request.cwd).await?;
                let SessionEntry { editor, choices, .. } = self.open(session, servers, connection).await?;
                let response = NewSessionResponse::new(editor.session_id()).modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(editor)));
            }
            ClientRequest::LoadSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.find(&request.session_id, &request.cwd).await?;
                let SessionEntry { editor, choices, .. } = self.open(session, servers, connection).await?;
                Transcript::new(&editor).replay().await?;
                let response = LoadSessionResponse::new().modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(editor)));
            }
            ClientRequest::ResumeSessionRequest(request) => {
                let servers = mcp::servers_of(request.mcp_servers)?;
                let session = self.find(&request.session_id, &request.cwd).await?;
                let SessionEntry { editor, choices, .. } = self.open(session, servers, connection).await?;
                let response = ResumeSessionResponse::new().modes(choices.modes());
                return Ok((json!(response.config_options(choices.options())), Some(editor)));
            }
            ClientRequest::CloseSessionRequest(request) => {
                if let Some(SessionEntry { editor, cancel, .. }) = self.sessions.lock().remove(&request.session_id) {
                    cancel.cancel();
                    self.turns.spawn(async move { editor.session.detach_mcp().await });
                }
                json!(CloseSessionResponse::new())
            }
            ClientRequest::ListSessionsRequest(request) => json!(self.list(request).await?),
            ClientRequest::SetSessionModeRequest(request) => self.with_session(&request.session_id, |open| {
                open.choices.set(&open.editor, choices::MODE, &request.mode_id.0)?;
                Ok(json!(SetSessionModeResponse::new()))
            })?,
            ClientRequest::SetSessionConfigOptionRequest(request) => {
                self.with_session(&request.session_id, |open| {
                    let value =
                        request.value.as_value_id().ok_or_else(|| RequestError::invalid("no option is a switch"))?;
                    open.choices.set(&open.editor, &request.config_id.0, &value.0)?;
                    Ok(json!(SetSessionConfigOptionResponse::new(open.choices.options())))
                })?
            }
            _ => return Err(RequestError(RpcError::method_not_found())),
        };
        Ok((response, None))
    }

    fn with_session<T>(
        &self,
        id: &SessionId,
        act: impl FnOnce(&mut SessionEntry) -> Result<T, RequestError>,
    ) -> Result<T, RequestError> {
        let unknown = || RequestError::invalid(format!("session {:.100} is not open; load it first", id.0));
        act(self.sessions.lock().get_mut(id).ok_or_else(unknown)?)
    }

    fn cancel(&self, id: &SessionId) {
        if let Some(open) = self.sessions.lock().get_mut(id) {
            std::mem::replace(&mut open.cancel, self.closing.child_token()).cancel();
        }
    }

    async fn close(&self) {
        self.closing.cancel();
        self.turns.close();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.turns.wait()).await;
    }

    async fn project(&self, cwd: &Path) -> Result<Project, RequestError> {
        if cwd.is_relative() {
            return Err(RequestError::invalid(format!("cannot work in {}: give an absolute path", cwd.display())));
        }
        Ok(self.engine.open_project(cwd).await?)
    }

    async fn create(&self, cwd: &Path) -> Result<SessionHandle, RequestError> {
        let project = self.project(cwd).await?;
        // Checked first, so that a missing key leaves no empty session behind.
        let agents_model = self.engine.library(&project.path)?.default_agent().model.clone();
        login::check_model(&self.engine, &project.path, agents_model)?;
        let new = NewSession { mode: Mode::Build, baseline: Baseline::Trusting, ..NewSession::default() };
        Ok(self.engine.create_session(&project.id, new).await?)
    }

    async fn find(&self, id: &SessionId, cwd: &Path) -> Result<SessionHandle, RequestError> {
        let session = self.engine.session(&id.0.parse().map_err(|_| Error::NotFound("session"))?).await?;
        if self.project(cwd).await?.path != session.directory() {
            return Err(RequestError::invalid(format!("session {id} works in {}; open it there", session.directory())));
        }
        Ok(session)
    }

    async fn open(
        &self,
        session: SessionHandle,
        servers: mcp::Servers,
        connection: ConnectionTo<Client>,
    ) -> Result<SessionEntry, RequestError> {
        let editor = EditorSession { engine: self.engine.clone(), session, connection };
        let choices = Choices::of(&editor).await?;
        editor.session.attach_mcp(servers);
        let open = SessionEntry { editor, choices, cancel: self.closing.child_token() };
        // A session that is already open keeps its entry, so its choices stay and its turn can still be cancelled.
        Ok(self.sessions.lock().entry(open.editor.session_id()).or_insert(open).clone())
    }

    async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse, RequestError> {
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

fn initialize_response(client: &ClientCapabilities) -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .resume(SessionResumeCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(sessions);
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .auth_methods(vec![login::method(client)])
        .agent_info(Implementation::new("sprag", env!("CARGO_PKG_VERSION")).title("Sprag"))
}
