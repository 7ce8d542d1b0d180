//! Sends requests, over connections that are shared and kept alive.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, redirect};
use sprag_core::Reply;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use crate::chat::ChatDecoder;
use crate::draft::{Delta, Draft};
use crate::endpoint::Endpoint;
use crate::error::{Fault, ProviderError, root_cause};
use crate::messages::MessagesDecoder;
use crate::model::{Api, Served};
use crate::rejection::Rejection;
use crate::request::{Encoded, Request};
use crate::{script, stream};

const CONNECT_WAIT: Duration = Duration::from_secs(15);
/// How much of an error's body is read, and for how long.
const MAX_ERROR_BYTES: usize = 64 * 1024;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);

const REQUEST_ID_HEADERS: [&str; 4] = ["x-request-id", "request-id", "x-generation-id", "mistral-correlation-id"];

/// Clones share their connections.
#[derive(Clone, Debug, Default)]
pub struct Client {
    /// By whether they use TLS, and then by whether they stay on this machine.
    pools: Arc<[[OnceCell<reqwest::Client>; 2]; 2]>,
}

impl Client {
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes one attempt. Dropping the future closes its connection.
    ///
    /// The deltas of a channel add up to `Reply::written`. After an error they are void.
    pub async fn stream(
        &self,
        request: &Request,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let mut draft = Draft::new(on_delta);
        match &request.0 {
            Encoded::Script { path, step, .. } => Ok(script::play(path, *step, &mut draft).await?),
            Encoded::Http { served, body, forces_tool } => {
                let outcome = self.attempt(served, body.clone(), &mut draft).await;
                outcome.map_err(|fault| fault.explain(&served.endpoint, *forces_tool, draft.request_id))
            }
        }
    }

    async fn attempt(&self, served: &Served, body: Bytes, draft: &mut Draft<'_>) -> Result<Reply, Fault> {
        let endpoint = &served.endpoint;
        let post = self.pool(endpoint).await?.post(endpoint.url.clone()).headers(endpoint.headers.clone()).body(body);
        let sent = Instant::now();
        let patience = endpoint.silence.min(endpoint.progress);
        let response = timeout(patience, post.send()).await.map_err(|_| Fault::Silent(patience))?;
        let response = response.map_err(|error| {
            let unreachable = error.is_connect();
            let cause = root_cause(&error.without_url());
            if unreachable { Fault::Unreachable(cause) } else { Fault::Cut(Some(cause)) }
        })?;

        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        draft.identify(REQUEST_ID_HEADERS.into_iter().find_map(header).unwrap_or(""), "");
        let content_type = header(CONTENT_TYPE.as_str()).unwrap_or("");
        let is_document = content_type.starts_with("application/json") || content_type.starts_with("text/html");
        if !response.status().is_success() || is_document {
            return Err(rejection(response).await);
        }
        match served.quirks.api {
            Api::Chat => stream::read::<ChatDecoder>(response, endpoint, sent, draft).await,
            Api::Messages => stream::read::<MessagesDecoder>(response, endpoint, sent, draft).await,
        }
    }

    async fn pool(&self, endpoint: &Endpoint) -> Result<&reqwest::Client, Fault> {
        let (tls, local) = (endpoint.url.scheme() == "https", endpoint.is_on_this_machine());
        let build = || async move {
            // Loading the system's roots reads files for many milliseconds.
            let built = if tls {
                let task = tokio::task::spawn_blocking(move || build_pool(tls, local));
                task.await.map_err(|error| Fault::NoClient(error.to_string()))?
            } else {
                build_pool(tls, local)
            };
            built.map_err(|error| Fault::NoClient(root_cause(&error)))
        };
        self.pools[usize::from(tls)][usize::from(local)].get_or_try_init(build).await
    }
}

fn build_pool(tls: bool, local: bool) -> reqwest::Result<reqwest::Client> {
    // This fails only if the process has a provider already, which will do.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is far larger")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would carry the prompt, and any key outside `Authorization`, to a host that the user never named.
    let mut builder =
        reqwest::Client::builder().redirect(redirect::Policy::none()).tcp_nodelay(true).connect_timeout(CONNECT_WAIT);
    if !tls {
        builder = builder.tls_certs_only([]);
    }
    if local {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// Reads a response that is not a stream.
async fn rejection(mut response: Response) -> Fault {
    let mut body = Vec::new();
    let read = async {
        while let Ok(Some(chunk)) = response.chunk().await
            && body.len() < MAX_ERROR_BYTES
        {
            body.extend_from_slice(&chunk);
        }
    };
    // The status says enough if the body never ends.
    let _ = timeout(ERROR_BODY_WAIT, read).await;
    Rejection::of_response(response.status(), response.headers(), &String::from_utf8_lossy(&body))
        .map_or(Fault::NotAStream, |rejection| Fault::Rejected(Box::new(rejection)))
}
