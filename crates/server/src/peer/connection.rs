//! What a lookup is given, and how it can fail.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PeerError {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "`lsof` shows only one's own processes"))]
    #[error("the client belongs to another user")]
    OtherUser,
    #[error("the client is in a sandbox")]
    Sandboxed,
    #[error("the client's process cannot be found, as when it comes through a tunnel or from a container")]
    NotFound,
    #[error("the client cannot be looked up ({0})")]
    Failed(Arc<io::Error>),
}

impl From<io::Error> for PeerError {
    fn from(error: io::Error) -> Self {
        Self::Failed(Arc::new(error))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Connection {
    pub(super) server: SocketAddr,
    pub(super) client: SocketAddr,
    /// Of the server's socket.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux finds sockets by it"))]
    pub(super) inode: u64,
}
