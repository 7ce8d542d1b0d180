//! What is needed to start a server or connect to it.

use sprag_config::{Environment, McpServer};
use sprag_core::SessionId;

/// Equal launches share one server.
#[derive(Clone, PartialEq, Eq)]
pub struct Launch {
    pub name: String,
    pub server: McpServer,
    pub directory: String,
    /// The one session that it belongs to, if it is not the folder's.
    pub session: Option<SessionId>,
}

pub struct LaunchEnv {
    /// For proxies and certificates.
    pub env: Environment,
    /// The environment of a local server, before its own variables.
    pub child_env: Vec<(String, String)>,
}
