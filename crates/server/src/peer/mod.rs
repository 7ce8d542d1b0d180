//! Finds out who is at the other end of a connection on loopback, for a server that has no password.

mod connection;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "only its parsing can be tested here"))]
mod lsof;
#[cfg(target_os = "linux")]
mod socket;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::{OnceCell, Semaphore};

use self::connection::{Connection, PeerError};
#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::lsof as system;

/// The engine uses the same threads, so a flood of connections must not take them all.
static LOOKUPS: Semaphore = Semaphore::const_new(4);

/// The client of one connection. It is looked up at the first request that needs it, and only once.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    connection: Result<Connection, PeerError>,
    outcome: Arc<OnceCell<Result<(), PeerError>>>,
}

impl Peer {
    pub(crate) fn of(socket: &TcpStream) -> Self {
        // An IPv6 socket spells an IPv4 address as `::ffff:127.0.0.1`.
        let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        let describe = || -> io::Result<_> {
            let inode = rustix::fs::fstat(socket)?.st_ino;
            Ok(Connection { server: plain(socket.local_addr()?), client: plain(socket.peer_addr()?), inode })
        };
        Self { connection: describe().map_err(PeerError::from), outcome: Arc::default() }
    }

    /// Succeeds only for a process of this user that is in no more sandboxes than the server.
    pub(crate) async fn check(&self) -> Result<(), PeerError> {
        let look_up = async || {
            let connection = self.connection.clone()?;
            let permit = LOOKUPS.acquire().await;
            let lookup = tokio::task::spawn_blocking(move || {
                // Held here, because the lookup goes on even if the client leaves.
                let _permit = permit;
                system::check(connection)
            });
            lookup.await.map_err(io::Error::other)?
        };
        self.outcome.get_or_init(look_up).await.clone()
    }
}
