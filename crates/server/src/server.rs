//! Binds, serves and stops.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::http::{Method, StatusCode, Uri};
use axum::serve::IncomingStream;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use sprag_engine::{Engine, Settings};
use tokio::net::{TcpListener, TcpStream};

use crate::door::{self, Door};
use crate::peer::Peer;
use crate::state::App;
use crate::{native, opencode};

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
    #[error(transparent)]
    Settings(#[from] sprag_engine::Error),
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    door: Door,
    app: App,
}

impl Server {
    /// Port 0 takes any free port. `directory` gives the bearer tokens, and is for requests that name none.
    pub async fn bind(engine: Engine, directory: &Path, hostname: &str, port: u16) -> Result<Self, ServeError> {
        let failed = |reason| ServeError::Bind { hostname: hostname.into(), port, reason };
        let host = hostname.trim_matches(['[', ']']);
        let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await.map_err(failed)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        // The tokens are the user's, so a folder that waits for trust need not keep the server from starting.
        let settings = Settings::load_or_users(directory, engine.env()).map_err(sprag_engine::Error::from)?;
        let door = Door::new(engine.env(), &settings, is_local.then_some(hostname));
        if !is_local && !door.needs_credential() {
            return Err(ServeError::Unprotected(hostname.into()));
        }
        let listener = TcpListener::bind(&*addresses).await.map_err(failed)?;
        let app = App::new(engine, directory.into());
        app.warn_once(&directory.to_string_lossy());
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, door, app })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Resumes acknowledged work, and serves until `stop` completes.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let app = self.app;
        let router = Router::new()
            .merge(native::routes())
            .merge(opencode::routes())
            .fallback(no_route)
            .method_not_allowed_fallback(no_route)
            .layer(middleware::from_fn_with_state(Arc::new(self.door), door::admit))
            .with_state(app.clone());
        let serve = axum::serve(self.listener, router.into_make_service_with_connect_info::<Peer>());
        let serving = tokio::spawn(serve.with_graceful_shutdown(app.closing.clone().cancelled_owned()).into_future());
        match app.engine.recover().await {
            Ok(recovered) => app.audience.expect_reconnects(&recovered),
            Err(error) => tracing::error!("cannot resume earlier work: {error}"),
        }
        stop.await;
        app.engine.shutdown().await;
        app.closing.cancel();
        let _ = tokio::time::timeout(DRAIN_TIME, serving).await;
    }
}

/// In both front ends' shapes, since it cannot be told whose route was meant.
async fn no_route(method: Method, uri: Uri) -> (StatusCode, Json<Value>) {
    let message = format!("Sprag does not offer {method} {:.200}", uri.path());
    let body = json!({"code": "not_found", "message": message, "name": "NotFoundError", "data": {"message": message}});
    (StatusCode::NOT_FOUND, Json(body))
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        tune(stream.io());
        Self::of(stream.io())
    }
}

/// Both settings are niceties, so a socket that refuses them is still served.
fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    #[cfg(target_os = "linux")]
    {
        /// A client that takes no bytes for this long is dropped. It can come back with `Last-Event-ID`.
        const MAX_UNREAD_MS: u32 = 120_000;
        let _ = rustix::net::sockopt::set_tcp_user_timeout(socket, MAX_UNREAD_MS);
    }
}
