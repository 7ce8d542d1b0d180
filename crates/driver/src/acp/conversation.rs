//! The requests that give one task to an agent.

use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    CancelNotification, Implementation, InitializeRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, ResumeSessionRequest,
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigValueId, SessionId,
    SetSessionConfigOptionRequest,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, JsonRpcRequest};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::end::End;
use super::transcript::Transcript;
use crate::{Task, structured};

/// For each request before the prompt.
const SETUP_WAIT: Duration = Duration::from_secs(60);
/// How long a cancelled turn may take to end, before the process is ended.
const CANCEL_WAIT: Duration = Duration::from_secs(10);
/// An agent's updates should come before its answer, but one that relays them from elsewhere can be late.
const LATE_UPDATE_WAIT: Duration = Duration::from_millis(200);

/// A message from the agent that is not a response.
pub(super) enum Incoming {
    Update(Value),
    Request(Box<(RequestPermissionRequest, Responder<RequestPermissionResponse>)>),
}

pub(super) struct Conversation<'a, 't, 'p> {
    pub(super) agent: ConnectionTo<Agent>,
    pub(super) incoming: mpsc::Receiver<Incoming>,
    pub(super) transcript: &'a mut Transcript<'t, 'p>,
    /// A child of the task's token.
    pub(super) cancel: &'a CancellationToken,
}

impl Conversation<'_, '_, '_> {
    pub(super) async fn run(mut self, task: &Task) -> End {
        let cancel = self.cancel;
        let session = match cancel.run_until_cancelled(self.open(task)).await {
            Some(Ok(session)) => session,
            Some(Err(end)) => return end,
            None => return End::Cancelled,
        };
        let text = task.schema.as_ref().map_or(task.prompt.clone(), |it| structured::in_prompt(&task.prompt, it));
        self.transcript.session = Some(session.clone());
        let sent = self.agent.send_request(PromptRequest::new(session.clone(), vec![text.into()]));
        let mut response = std::pin::pin!(sent.block_task());
        let Some(response) = cancel.run_until_cancelled(self.listen_until(&mut response)).await else {
            let _ = self.agent.send_notification(CancelNotification::new(session));
            let _ = timeout(CANCEL_WAIT, self.listen_until(response)).await;
            return End::Cancelled;
        };
        self.listen_until(sleep(LATE_UPDATE_WAIT)).await;
        response.map_or_else(End::from, |response| End::Stopped(response.stop_reason))
    }

    async fn open(&mut self, task: &Task) -> Result<SessionId, End> {
        let client = Implementation::new("sprag", env!("CARGO_PKG_VERSION"));
        let agent = self.call(InitializeRequest::new(ProtocolVersion::V1).client_info(client)).await?;
        if agent.protocol_version != ProtocolVersion::V1 {
            return Err(End::Unsupported("it does not speak version 1 of the protocol".into()));
        }
        let (can, directory) = (agent.agent_capabilities, &task.directory);
        let (session, mut options) = match task.session.clone().map(SessionId::from) {
            None => self.call(NewSessionRequest::new(directory)).await.map(|it| (it.session_id, it.config_options))?,
            Some(id) if can.session_capabilities.resume.is_some() => {
                (id.clone(), self.call(ResumeSessionRequest::new(id, directory)).await?.config_options)
            }
            Some(id) if can.load_session => {
                let loaded = self.call(LoadSessionRequest::new(id.clone(), directory)).await?;
                self.listen_until(sleep(LATE_UPDATE_WAIT)).await;
                (id, loaded.config_options)
            }
            Some(_) => return Err(End::Unsupported("it cannot continue a session; leave out --session".into())),
        };
        let choices = [("model", Category::Model, &task.model), ("effort", Category::ThoughtLevel, &task.effort)];
        for (what, category, value) in choices {
            let Some(value) = value else { continue };
            let fits = |option: &SessionConfigOption| option.category.as_ref() == Some(&category);
            let Some(option) = options.into_iter().flatten().find(fits) else {
                return Err(End::Unsupported(format!("it offers no choice of {what}; set that in its own settings")));
            };
            let value = SessionConfigValueId::from(value.clone());
            let request = SetSessionConfigOptionRequest::new(session.clone(), option.id, value);
            options = Some(self.call(request).await?.config_options);
        }
        Ok(session)
    }

    async fn call<R: JsonRpcRequest>(&mut self, request: R) -> Result<R::Response, End> {
        let silent =
            End::Unsupported(format!("it did not answer {} within {} s", request.method(), SETUP_WAIT.as_secs()));
        let response = self.agent.send_request(request).block_task();
        Ok(timeout(SETUP_WAIT, self.listen_until(response)).await.map_err(|_| silent)??)
    }

    /// Handles incoming messages until `end` is ready, including all that arrived before it.
    async fn listen_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            tokio::select! {
                biased;
                Some(incoming) = self.incoming.recv() => self.take(incoming),
                ended = &mut end => {
                    while let Ok(incoming) = self.incoming.try_recv() {
                        self.take(incoming);
                    }
                    return ended;
                }
            }
        }
    }

    fn take(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Update(notification) => {
                self.transcript.push(&notification);
                // An agent that never stops writing would otherwise keep the task running.
                if self.transcript.is_too_long() {
                    self.cancel.cancel();
                }
            }
            Incoming::Request(asked) => {
                let (request, responder) = *asked;
                let outcome = if self.cancel.is_cancelled() { None } else { self.transcript.decide(&request) };
                let outcome = outcome.map_or(RequestPermissionOutcome::Cancelled, RequestPermissionOutcome::Selected);
                // An agent that has gone fails the prompt.
                let _ = responder.respond(RequestPermissionResponse::new(outcome));
            }
        }
    }
}
