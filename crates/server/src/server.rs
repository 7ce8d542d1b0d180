//! Binds, serves and stops.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use sprag_engine::{Engine, Settings};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::door::{self, Door};
use crate::error::ApiError;
use crate::native;
use crate::state::App;

/// How long open requests get to finish once the engine has stopped.
const DRAIN_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {hostname}:{port}: {reason}; choose another --hostname or --port")]
    Bind { hostname: String, port: u16, reason: io::Error },
    #[error(
        "{0} can be reached from other machines, and whoever reaches it can run commands; set SPRAG_SERVER_PASSWORD, \
         or server.tokens in sprag.json, or listen on 127.0.0.1"
    )]
    Unprotected(String),
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    door: Door,
    engine: Engine,
}

impl Server {
    /// Port 0 takes any free port. `settings` give the bearer tokens.
    pub async fn bind(engine: Engine, settings: &Settings, hostname: &str, port: u16) -> Result<Self, ServeError> {
        let failed = |reason| ServeError::Bind { hostname: hostname.into(), port, reason };
        let host = hostname.trim_matches(['[', ']']);
        let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await.map_err(failed)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        let door = Door::new(engine.env(), settings, is_local.then_some(hostname));
        if !is_local && !door.needs_credential() {
            return Err(ServeError::Unprotected(hostname.into()));
        }
        let listener = TcpListener::bind(&*addresses).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, door, engine })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Resumes acknowledged work, and serves until `stop` completes.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let app = App { engine: self.engine.clone(), closing: CancellationToken::new() };
        let router = Router::new()
            .merge(native::routes())
            .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "not_found", "no such route; see /openapi.json"))
            .method_not_allowed_fallback(async || {
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "wrong method; see /openapi.json")
            })
            .layer(middleware::from_fn_with_state(Arc::new(self.door), door::admit))
            .with_state(app.clone());
        let serve = axum::serve(self.listener.tap_io(tune), router);
        let serving = tokio::spawn(serve.with_graceful_shutdown(app.closing.clone().cancelled_owned()).into_future());
        if let Err(error) = self.engine.recover().await {
            tracing::error!("cannot resume earlier work: {error}");
        }
        stop.await;
        self.engine.shutdown().await;
        app.closing.cancel();
        let _ = tokio::time::timeout(DRAIN_TIME, serving).await;
    }
}

/// Both settings are niceties, so a socket that refuses them is still served.
fn tune(socket: &mut TcpStream) {
    let _ = socket.set_nodelay(true);
    #[cfg(target_os = "linux")]
    {
        /// A client that takes no bytes for this long is dropped. It can come back with `Last-Event-ID`.
        const MAX_UNREAD_MS: u32 = 120_000;
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&*socket, MAX_UNREAD_MS);
    }
}
