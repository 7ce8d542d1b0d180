//! Which MCP servers a turn has: its folder's, and those that a front end attached to its session.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use sprag_config::{McpServer, Secrets, Settings};
use sprag_core::{Mask, SessionId};
use sprag_mcp::{Launch, LaunchEnv, Pool, Server};
use sprag_providers::Catalog;

use crate::handle::Scope;
use crate::mcp_switches::{Switch, Switches};
use crate::{Engine, Error, SessionHandle};

type Servers = BTreeMap<String, McpServer>;

#[derive(Default)]
pub(crate) struct Mcp {
    pub(crate) pool: Pool,
    attached: Mutex<HashMap<SessionId, Servers>>,
    switches: Switches,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpStatus {
    /// With the names of its tools.
    Connected(Vec<String>),
    Disabled,
    /// With the cause.
    Failed(String),
}

impl Engine {
    /// Starts a folder's servers, unless they are running, and says how each is.
    pub async fn mcp_status(&self, directory: &str) -> Result<BTreeMap<String, McpStatus>, Error> {
        self.mcp_status_for(directory, None).await
    }

    /// The same, with what one principal has [switched](Self::switch_mcp).
    pub async fn mcp_status_for(
        &self,
        directory: &str,
        principal: Option<String>,
    ) -> Result<BTreeMap<String, McpStatus>, Error> {
        let settings = self.mcp_settings(directory, principal)?;
        let Some((servers, mask)) = self.hold_folders_mcp(directory, &settings) else { return Ok(BTreeMap::new()) };
        let found = join_all(servers.iter().map(|server| status_of(server, &mask))).await;
        let mut statuses: BTreeMap<_, _> = settings.mcp.into_keys().map(|name| (name, McpStatus::Disabled)).collect();
        statuses.extend(servers.iter().map(|server| server.name().to_owned()).zip(found));
        Ok(statuses)
    }

    /// Switches a server on or off for one principal's sessions in a folder, from their next turn on.
    ///
    /// A server that has failed is tried again at its next use.
    pub async fn switch_mcp(
        &self,
        directory: &str,
        principal: Option<String>,
        name: &str,
        is_on: bool,
    ) -> Result<(), Error> {
        let server = self.settings(directory)?.mcp.remove(name).ok_or(Error::NotFound("MCP server"))?;
        // Trust does not cover a project's server while it is off, so nobody has agreed to its command.
        if is_on && !server.enabled && self.env().trust_variable().is_none() {
            let users = Settings::load_users(directory.as_ref(), self.env())?.mcp.remove(name);
            if users.is_none_or(|users| McpServer { enabled: false, ..users } != server) {
                return Err(Error::Denied(format!(
                    "the project sets up the server {name} and leaves it off; enable it there, and run `sprag trust`"
                )));
            }
        }
        // Principals share a server's process, so none ends it for the others.
        let ends_process = !is_on && principal.is_none();
        let switch = if is_on { Switch::On(server.into()) } else { Switch::Off };
        self.0.mcp.switches.set(Scope { directory: directory.into(), principal }, name, switch);
        self.0.mcp.pool.end_unused(directory, name, ends_process).await;
        Ok(())
    }

    /// The folder's settings, with what one principal has switched.
    pub(crate) fn mcp_settings(&self, directory: &str, principal: Option<String>) -> Result<Settings, Error> {
        let mut settings = self.settings(directory)?;
        self.0.mcp.switches.apply_to(&mut settings, &Scope { directory: directory.into(), principal });
        Ok(settings)
    }

    /// The folder's own servers, and the mask for what they say. `None` if the settings name none.
    pub(crate) fn hold_folders_mcp(&self, directory: &str, settings: &Settings) -> Option<(Vec<Arc<Server>>, Mask)> {
        if settings.mcp.is_empty() {
            return None;
        }
        let secrets = crate::secrets::gather(&Catalog::new(settings, self.env()), settings, self.env());
        Some((self.hold_mcp(directory, settings, &secrets, |_| None), secrets.mask(directory.as_ref())))
    }

    fn hold_mcp(
        &self,
        directory: &str,
        settings: &Settings,
        secrets: &Secrets,
        session_of: impl Fn(&str) -> Option<SessionId>,
    ) -> Vec<Arc<Server>> {
        let launch_env = || LaunchEnv { env: self.env().clone(), child_env: secrets.user_env() };
        let hold = |(name, server): (&String, &McpServer)| {
            let (server, session) = (server.clone(), session_of(name));
            self.0
                .mcp
                .pool
                .hold(Launch { name: name.clone(), server, directory: directory.into(), session }, launch_env)
        };
        settings.mcp.iter().filter(|(_, server)| server.enabled).map(hold).collect()
    }
}

async fn status_of(server: &Server, mask: &Mask) -> McpStatus {
    match server.connect().await {
        Ok(connection) => McpStatus::Connected(
            connection
                .tools()
                .await
                .values()
                .filter(|tool| !tool.is_on_demand)
                .map(|tool| tool.spec.name.clone())
                .collect(),
        ),
        Err(error) => {
            let mut cause = error.to_string();
            mask.hide(&mut cause);
            McpStatus::Failed(cause)
        }
    }
}

impl SessionHandle {
    /// Gives this session and its subagents servers of their own from the next turn on, in place of any attached before.
    ///
    /// They outrank the folder's servers of the same name. They may hold secrets, so they are kept in memory only.
    pub fn attach_mcp(&self, servers: BTreeMap<String, McpServer>) {
        let mut attached = self.engine.0.mcp.attached.lock();
        if servers.is_empty() {
            attached.remove(self.id());
        } else {
            attached.insert(self.id().clone(), servers);
        }
    }

    /// Forgets the attached servers, and ends them.
    pub async fn detach_mcp(&self) {
        self.attach_mcp(Servers::new());
        self.engine.0.mcp.pool.release(self.id()).await;
    }
}

/// The servers that are attached to a session, or to the one at the top of its lineage.
pub(crate) struct Attached {
    root: SessionId,
    servers: Servers,
}

impl Attached {
    pub(crate) async fn to(session: &SessionHandle) -> Result<Self, Error> {
        let root = match session.log().lock().await {
            // A task's command is expanded before its session exists.
            Err(Error::NotFound(_)) => session.id().clone(),
            folded => folded?.root().clone(),
        };
        let servers = session.engine.0.mcp.attached.lock().get(&root).cloned().unwrap_or_default();
        Ok(Self { root, servers })
    }

    pub(crate) fn added_to(&self, session: &SessionHandle, mut settings: Settings) -> Settings {
        session.engine.0.mcp.switches.apply_to(&mut settings, &session.scope);
        settings.mcp.extend(self.servers.clone());
        settings.mcp.retain(|name, _| settings.policies.allow_server(name));
        settings
    }

    /// All the servers of `settings`, which do not go idle while the result is kept.
    pub(crate) fn hold(&self, session: &SessionHandle, settings: &Settings, secrets: &Secrets) -> Vec<Arc<Server>> {
        let session_of = |name: &str| self.servers.contains_key(name).then(|| self.root.clone());
        session.engine.hold_mcp(session.directory(), settings, secrets, session_of)
    }
}
