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
use sprag_core::Summary;
use sprag_engine::{Engine, Origin, Settings};
use tokio::net::{TcpListener, TcpStream};

use crate::auth::{self, Auth};
use crate::peer::Peer;
use crate::state::App;
use crate::{compression, native, page};

/// How long open requests get to finish once the engine has stopped.
const DRAIN_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {hostname}:{port}: {cause}; choose another --hostname or --port")]
    Bind { hostname: String, port: u16, cause: io::Error },
    #[error(
        "{0} can be reached from other machines, and whoever reaches it can run commands; set SPRAG_SERVER_PASSWORD, \
         or server.tokens in sprag.json, or listen on 127.0.0.1"
    )]
    Unprotected(String),
    #[error(transparent)]
    Settings(#[from] sprag_engine::Error),
}

/// Routes that are served beside the native API, behind the same authentication.
pub trait Adapter: Sync {
    fn routes(&self) -> Router;

    /// Called once at start-up, with the sessions whose interrupted turns were resumed or held.
    fn on_recovery(&self, _sessions: &[Summary]) {}
}

/// Who is served if no credential is configured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clients {
    /// Only browsers that have signed in by a link.
    SignedIn,
    /// The user's own processes too, which needs a loopback address.
    Local,
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    auth: Auth,
    app: App,
}

impl Server {
    /// Port 0 takes any free port. `directory` gives the bearer tokens, and is for requests that name none.
    pub async fn bind(
        engine: Engine,
        directory: &Path,
        hostname: &str,
        port: u16,
        clients: Clients,
    ) -> Result<Self, ServeError> {
        let failed = |cause| ServeError::Bind { hostname: hostname.into(), port, cause };
        let host = hostname.trim_matches(['[', ']']);
        let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await.map_err(failed)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        // The tokens are the user's, so a folder that waits for trust need not keep the server from starting.
        let settings = Settings::load_or_users(directory, engine.env()).map_err(sprag_engine::Error::from)?;
        let auth = Auth::new(&engine, &settings, is_local.then_some(hostname), clients);
        if !is_local && !auth.needs_credential() {
            return Err(ServeError::Unprotected(hostname.into()));
        }
        let listener = TcpListener::bind(&*addresses).await.map_err(failed)?;
        let app = App::new(engine, directory);
        app.warn_once(&directory.to_string_lossy());
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, auth, app })
    }

    /// Admits these web pages, besides those in `server.cors`.
    pub fn admit(&mut self, origins: impl IntoIterator<Item = Origin>) {
        self.auth.origins.extend(origins);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn app(&self) -> &App {
        &self.app
    }

    /// Resumes acknowledged work, and serves until `stop` completes.
    pub async fn run(self, adapters: &[&dyn Adapter], stop: impl Future<Output = ()>) {
        let app = self.app;
        let router = adapters
            .iter()
            .map(|adapter| adapter.routes())
            .fold(native::routes().with_state(app.clone()).merge(page::routes()), Router::merge)
            .fallback(no_route)
            .method_not_allowed_fallback(no_route)
            .layer(middleware::from_fn(compression::compress))
            .layer(middleware::from_fn_with_state(Arc::new(self.auth), auth::authenticate));
        let serve = axum::serve(self.listener, router.into_make_service_with_connect_info::<Peer>());
        let serving = tokio::spawn(serve.with_graceful_shutdown(app.closing.clone().cancelled_owned()).into_future());
        match app.engine.recover().await {
            Ok(recovered) => adapters.iter().for_each(|adapter| adapter.on_recovery(&recovered)),
            Err(error) => tracing::error!("cannot resume earlier work: {error}"),
        }
        stop.await;
        app.engine.shutdown().await;
        app.closing.cancel();
        let _ = tokio::time::timeout(DRAIN_TIME, serving).await;
    }
}

/// The body has the fields of both the native API's errors and OpenCode's, since the client could be either's.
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

/// Neither option is essential, so a socket that refuses them is still served.
fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    #[cfg(target_os = "linux")]
    {
        /// A client that takes no bytes for this long is dropped. It can come back with `Last-Event-ID`.
        const MAX_UNREAD_MS: u32 = 120_000;
        let _ = rustix::net::sockopt::set_tcp_user_timeout(socket, MAX_UNREAD_MS);
    }
}
