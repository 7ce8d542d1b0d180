//! One conversation with a server, from its handshake to its end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryFutureExt;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, PingRequest, ServerCapabilities, ServerResult,
    SubscriptionFilter,
};
use rmcp::service::{ClientCacheConfig, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use sprag_config::{McpTransport, ToolFilter};
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{self, McpError, StartError};
use crate::exchange::Continuation;
use crate::handler::Handler;
use crate::handshake::{self, Service};
use crate::process::Process;
use crate::tool::{self, Reply, Tool, Toolset};
use crate::transport::endpoint::Endpoint;
use crate::transport::stdio;
use crate::{Asker, Launch, LaunchEnv, listing, resource};

/// For the handshake, and again for each list.
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(30);
/// For what needs no work of the server: a ping, a cancel, closing.
pub(crate) const CONTROL_TIMEOUT: Duration = Duration::from_secs(2);
/// After a subscription to changes has broken off.
const RESUBSCRIBE_WAIT: Duration = Duration::from_secs(30);

pub struct Connection {
    pub(crate) name: String,
    pub(crate) timeout: Option<Duration>,
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) handler: Handler,
    filter: ToolFilter,
    /// Taken when it is closed.
    service: Mutex<Option<Service>>,
    process: Mutex<Option<Process>>,
    subscription: Mutex<Option<AbortOnDropHandle<()>>>,
    tools: tokio::sync::Mutex<Arc<Toolset>>,
    is_lost: AtomicBool,
}

/// Opening and closing.
impl Connection {
    pub(crate) async fn open(launch: &Launch, launch_env: &LaunchEnv) -> Result<Self, StartError> {
        let (handler, env) = (Handler::default(), &launch_env.env);
        let limit = launch.server.timeout.unwrap_or(DEFAULT_START_TIMEOUT);
        let (process, handshake) = match &launch.server.transport {
            McpTransport::Local { command, cwd, environment } => {
                let (program, arguments) = command.split_first().ok_or("it has no command".to_owned())?;
                let folder = Path::new(&launch.directory).join(cwd.as_deref().unwrap_or_default());
                let mut command = Command::new(program);
                command.args(arguments).current_dir(&folder).env_clear().envs(launch_env.child_env.iter().cloned());
                command.envs(environment.iter().map(|(name, value)| (name, value.expose())));
                let (process, stdout, stdin) = Process::spawn(&mut command).map_err(|error| {
                    format!(
                        "cannot run {program} in {}: {error}; check its \"command\" in the settings",
                        folder.display()
                    )
                })?;
                (Some(process), timeout(limit, handshake::local(&handler, stdio::pipes(stdout, stdin))).await)
            }
            McpTransport::Remote { url, headers } => {
                let endpoint = Endpoint::new(url, headers, env).await?;
                let endpoint = endpoint.with_login(&launch.name, launch.server.oauth.as_ref(), env)?;
                (None, timeout(limit, handshake::remote(&handler, &endpoint)).await)
            }
        };
        let service = match handshake.unwrap_or_else(|_| Err(error::too_slow(limit).into())) {
            Ok(service) => service,
            Err(denied @ StartError::Denied(_)) => return Err(denied),
            Err(error) => return Err(explain(process, error.to_string()).await.into()),
        };
        // A list is asked for only when it is wanted as it is now.
        service.peer().set_response_cache_config(ClientCacheConfig::disabled()).await;
        let connection = Self {
            name: launch.name.clone(),
            timeout: launch.server.timeout,
            filter: launch.server.tools.clone(),
            peer: service.peer().clone(),
            handler,
            service: Some(service).into(),
            process: process.into(),
            subscription: None.into(),
            tools: Default::default(),
            is_lost: false.into(),
        };
        connection.subscribe();
        match connection.list().await {
            Ok(tools) => Ok(Self { tools: Arc::new(tools).into(), ..connection }),
            Err(denied @ StartError::Denied(_)) => {
                connection.close().await;
                Err(denied)
            }
            Err(error) => Err(connection.fail(error.to_string()).await.into()),
        }
    }

    /// From revision 2026-07-28 on, a server announces changes only to those who have asked.
    fn subscribe(&self) {
        let announces = self.capabilities().tools.is_some_and(|tools| tools.list_changed == Some(true));
        if !announces || self.has_handshake() {
            return;
        }
        let (peer, changed, mut filter) =
            (self.peer.clone(), self.handler.tools_changed.clone(), SubscriptionFilter::new());
        filter.tools_list_changed = Some(true);
        let listen = async move {
            while !peer.is_transport_closed() {
                match peer.listen(filter.clone()).await {
                    Ok(mut subscription) => {
                        while let Ok(Some(_)) = subscription.next().await {
                            changed.store(true, Ordering::Relaxed);
                        }
                    }
                    Err(ServiceError::McpError(_)) => return,
                    Err(_) => {}
                }
                tokio::time::sleep(RESUBSCRIBE_WAIT).await;
                changed.store(true, Ordering::Relaxed);
            }
        };
        *self.subscription.lock() = Some(AbortOnDropHandle::new(tokio::spawn(listen)));
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.is_lost.load(Ordering::Relaxed) && !self.peer.is_transport_closed()
    }

    pub(crate) async fn close(&self) {
        self.disconnect().await;
        let process = self.process.lock().take();
        if let Some(process) = process {
            process.end().await;
        }
    }

    pub(crate) async fn fail(&self, cause: String) -> String {
        self.disconnect().await;
        let process = self.process.lock().take();
        explain(process, cause).await
    }

    async fn disconnect(&self) {
        self.is_lost.store(true, Ordering::Relaxed);
        *self.subscription.lock() = None;
        let service = self.service.lock().take();
        if let Some(mut service) = service {
            let _ = service.close_with_timeout(CONTROL_TIMEOUT).await;
        }
    }

    /// Tells a slow call from a server that has died or stopped answering, which the next use replaces.
    pub(crate) async fn check_alive(&self, cause: String) -> String {
        let ping = async {
            if self.has_handshake() {
                self.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await.map(drop)
            } else {
                // Revision 2026-07-28 has no ping.
                self.peer.list_tools(None).await.map(drop)
            }
        };
        match timeout(CONTROL_TIMEOUT, ping).await {
            Ok(Ok(()) | Err(ServiceError::McpError(_))) => cause,
            Ok(Err(ServiceError::TransportClosed)) => self.fail(cause).await,
            // It may be busy with another session's call, so it ends only when that one has let go of it.
            _ => {
                self.is_lost.store(true, Ordering::Relaxed);
                cause
            }
        }
    }

    fn has_handshake(&self) -> bool {
        self.peer.peer_info().is_none_or(|info| info.protocol_version.has_initialize())
    }

    pub(crate) fn capabilities(&self) -> ServerCapabilities {
        self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default()
    }

    pub(crate) fn list_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_START_TIMEOUT)
    }

    pub(crate) fn unavailable(&self, cause: StartError) -> McpError {
        McpError::Unavailable { server: self.name.clone(), cause: cause.to_string() }
    }
}

/// Tools.
impl Connection {
    /// Asks again if the server has announced a change. If that fails, the last list stands.
    pub async fn tools(&self) -> Arc<Toolset> {
        let mut tools = self.tools.lock().await;
        if self.handler.tools_changed.swap(false, Ordering::Relaxed) {
            match self.list().await {
                Ok(listed) => *tools = Arc::new(listed),
                Err(_) => tracing::warn!(server = self.name, "an MCP server changed its tools, and did not list them"),
            }
        }
        tools.clone()
    }

    pub(crate) fn known_tools(&self) -> Option<Arc<Toolset>> {
        self.tools.try_lock().ok().map(|tools| tools.clone())
    }

    async fn list(&self) -> Result<Toolset, StartError> {
        let (tools, resources) = tokio::join!(biased; self.list_own_tools(), self.resource_tool());
        Ok(tool::toolset(&self.name, tools?, resources.filter(|_| self.filter.keeps(resource::TOOL))))
    }

    async fn list_own_tools(&self) -> Result<Vec<rmcp::model::Tool>, StartError> {
        if self.capabilities().tools.is_none() {
            return Ok(Vec::new());
        }
        let page = |at| self.peer.list_tools(at).map_ok(|page| (page.tools, page.next_cursor));
        let mut tools = listing::list(self.list_timeout(), page).await?.whole("tools")?;
        tools.retain(|tool| self.filter.keeps(&tool.name));
        Ok(tools)
    }

    /// Never repeats a call that the server may have run.
    pub async fn call(
        &self,
        tool: &Tool,
        arguments: Map<String, Value>,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<Reply, McpError> {
        let Some(own_name) = &tool.own_name else { return self.use_resources(&arguments, asker, cancel).await };
        let request = |Continuation { responses, state }| {
            let mut params = CallToolRequestParams::new(own_name.clone()).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            ClientRequest::CallToolRequest(CallToolRequest::new(params))
        };
        match self.exchange(request, asker, cancel).await? {
            ServerResult::CallToolResult(result) => Ok(tool::reply(result)),
            _ => Err(self.unanswered("its answer is not a tool's result")),
        }
    }
}

async fn explain(process: Option<Process>, cause: String) -> String {
    match process {
        Some(process) => process.explain(cause).await,
        None => cause,
    }
}
