//! Sends requests, over connections that are shared and kept alive.

use std::error::Error;
use std::io;
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use sprag_config::{Environment, Secret, http_client, is_loopback};
use sprag_core::{Reply, root_cause};
use sprag_credentials::{Cache, Credential, CredentialError};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::chat::ChatDecoder;
use crate::endpoint::Endpoint;
use crate::error::ProviderError;
use crate::gemini::GeminiDecoder;
use crate::local_server::ServerKinds;
use crate::messages::MessagesDecoder;
use crate::model::HttpModel;
use crate::quirks::Api;
use crate::rejection::Rejection;
use crate::reply::{Delta, ReplyBuilder};
use crate::request::{Encoded, Request};
use crate::request_error::RequestError;
use crate::responses::ResponsesDecoder;
use crate::search::Findings;
use crate::{script, stream};

const CONNECT_WAIT: Duration = Duration::from_secs(15);
/// How much of an error's body is read, and for how long.
const MAX_ERROR_BYTES: usize = 64 * 1024;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);

/// A smaller request is never taken to have been reset for its size.
const LARGE_REQUEST_BYTES: usize = 256 << 10;
/// So many resets in a row are no accident.
const RESETS_FOR_REFUSAL: usize = 3;
/// A later reset is a gateway's timeout. Before it closes, nginx reads on for up to 30 s.
const REFUSAL_TIME: Duration = Duration::from_secs(45);

const REQUEST_ID_HEADERS: [&str; 7] = [
    "x-request-id",
    "request-id",
    "x-generation-id",
    "mistral-correlation-id",
    "x-amzn-requestid",
    "apim-request-id",
    "x-oai-request-id",
];

/// Clones share their connections.
#[derive(Clone, Default)]
pub struct Client {
    env: Arc<Environment>,
    /// By whether they use TLS, and then by whether they stay on this machine.
    pools: Arc<[[OnceCell<reqwest::Client>; 2]; 2]>,
    credentials: Arc<Cache>,
    pub(crate) server_kinds: Arc<ServerKinds>,
}

impl Client {
    /// `env` names the proxies, the certificates and the clouds' credentials.
    pub fn new(env: Environment) -> Self {
        Self { env: env.into(), ..Self::default() }
    }

    /// Makes one attempt. Dropping the future closes its connection.
    ///
    /// The deltas of a channel add up to `Reply::written`, unless a `<think>` tag lacks its partner or the
    /// model searches the web. After an error they are void.
    pub async fn stream(
        &self,
        request: &Request,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let mut reply = ReplyBuilder::new(on_delta);
        match &request.0 {
            Encoded::Script { path, step, .. } => Ok(script::play(path, *step, &mut reply).await?),
            Encoded::Http { http, body, allows_empty_reply, expects_unopened_tag } => {
                if *expects_unopened_tag {
                    reply.expect_unopened_think_tag();
                }
                reply.may_be_empty = *allows_empty_reply;
                reply.findings = http.search.map(Findings::new);
                let mut tokens = Vec::new();
                let outcome = self.attempt_authorized(http, body, &mut tokens, &mut reply).await;
                outcome.map_err(|error| error.explain(http, body, &tokens, &reply))
            }
        }
    }

    /// A credential may be withdrawn before its time. So if it is refused, and its source has another, that is tried.
    ///
    /// `tokens` gets the secrets of those that were sent.
    async fn attempt_authorized(
        &self,
        http: &HttpModel,
        body: &Bytes,
        tokens: &mut Vec<Secret>,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<Reply, RequestError> {
        let Some(source) = &http.endpoint.source else {
            return self.attempt_minding_size(http, None, body, reply).await;
        };
        // Boxed, so that every other provider's request does not carry the room for it.
        let fetch = |rejected| Box::pin(self.credentials.get(source, &self.env, rejected));
        let first = fetch(None).await.map_err(|cause| no_credential(&http.endpoint, cause))?;
        tokens.extend(first.secrets());
        let outcome = self.attempt_minding_size(http, Some(&first), body, reply).await;
        if !matches!(&outcome, Err(RequestError::Rejected(it)) if it.refuses_credential() && reply.bytes() == 0) {
            return outcome;
        }
        let second = fetch(Some(&first)).await.map_err(|cause| no_credential(&http.endpoint, cause))?;
        if second.secrets() == first.secrets() {
            return outcome;
        }
        tokens.extend(second.secrets());
        self.attempt_minding_size(http, Some(&second), body, reply).await
    }

    /// A server that refuses a body for its size may close without reading it, and its 413 is then lost in the reset.
    /// One that is down may reset too, but it does that to a small request as well.
    async fn attempt_minding_size(
        &self,
        http: &HttpModel,
        credential: Option<&Credential>,
        body: &Bytes,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<Reply, RequestError> {
        for _ in 0..RESETS_FOR_REFUSAL {
            let headers = headers(&http.endpoint, credential, body).await?;
            let outcome = self.attempt(http, headers, body.clone(), reply).await;
            let is_suspect = matches!(outcome, Err(RequestError::Reset(_))) && body.len() > LARGE_REQUEST_BYTES;
            if !is_suspect || !self.is_answering(&http.endpoint, credential).await {
                return outcome;
            }
        }
        Err(RequestError::ResetWhenLarge(body.len()))
    }

    /// Sends a request that asks for nothing, and so costs nothing.
    async fn is_answering(&self, endpoint: &Endpoint, credential: Option<&Credential>) -> bool {
        let Ok(pool) = self.pool(endpoint).await else { return false };
        let Ok(headers) = headers(endpoint, credential, b"{}").await else { return false };
        let post = pool.post(endpoint.url.clone()).headers(headers).body("{}");
        let response = post.timeout(CONNECT_WAIT).send().await;
        response.is_ok_and(|response| !matches!(response.status().as_u16(), 408 | 429 | 502..))
    }

    async fn attempt(
        &self,
        http: &HttpModel,
        headers: HeaderMap,
        body: Bytes,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<Reply, RequestError> {
        let endpoint = &http.endpoint;
        let post = self.pool(endpoint).await?.post(endpoint.url.clone()).headers(headers).body(body);
        let sent = Instant::now();
        let timeout = endpoint.chunk_timeout.min(endpoint.progress_timeout);
        let response = tokio::time::timeout(timeout, post.send()).await.map_err(|_| RequestError::Silent(timeout))?;
        let response = response.map_err(|error| {
            let (unreachable, is_reset) = (error.is_connect(), is_reset(&error) && sent.elapsed() < REFUSAL_TIME);
            let cause = if unreachable && error.is_timeout() {
                format!("no connection within {CONNECT_WAIT:?}")
            } else {
                root_cause(&error.without_url())
            };
            if unreachable {
                RequestError::Unreachable(cause)
            } else if is_reset {
                RequestError::Reset(cause)
            } else {
                RequestError::Interrupted(Some(cause))
            }
        })?;

        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        reply.identify(REQUEST_ID_HEADERS.into_iter().find_map(header).unwrap_or(""), "");
        let content_type = header(CONTENT_TYPE.as_str()).unwrap_or("");
        let is_document = content_type.starts_with("application/json") || content_type.starts_with("text/html");
        if !response.status().is_success() || is_document {
            return Err(rejection(response).await);
        }
        match http.quirks.api {
            Api::Chat => stream::read::<ChatDecoder>(response, endpoint, sent, reply).await,
            Api::Responses => stream::read::<ResponsesDecoder>(response, endpoint, sent, reply).await,
            Api::Gemini => stream::read::<GeminiDecoder>(response, endpoint, sent, reply).await,
            Api::Messages => stream::read::<MessagesDecoder>(response, endpoint, sent, reply).await,
        }
    }

    pub(crate) async fn pool(&self, endpoint: &Endpoint) -> Result<&reqwest::Client, RequestError> {
        let (tls, local) = (endpoint.url.scheme() == "https", is_loopback(&endpoint.url));
        let start = || async move {
            let (env, url) = (self.env.clone(), endpoint.url.clone());
            let build = move || {
                let builder = http_client(&env, &url)?.tcp_nodelay(true).connect_timeout(CONNECT_WAIT);
                builder.build().map_err(|error| root_cause(&error))
            };
            // Loading the roots reads files for many milliseconds.
            if tls { tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())? } else { build() }
        };
        self.pools[usize::from(tls)][usize::from(local)].get_or_try_init(start).await.map_err(RequestError::NoClient)
    }
}

async fn headers(endpoint: &Endpoint, credential: Option<&Credential>, body: &[u8]) -> Result<HeaderMap, RequestError> {
    let Some(credential) = credential else { return Ok(endpoint.headers.clone()) };
    credential.authorize(&endpoint.url, endpoint.headers.clone(), body).await.map_err(|it| no_credential(endpoint, it))
}

fn no_credential(endpoint: &Endpoint, cause: CredentialError) -> RequestError {
    RequestError::NoCredential { origin: endpoint.source.as_ref().map(ToString::to_string).unwrap_or_default(), cause }
}

fn is_reset(error: &reqwest::Error) -> bool {
    let mut causes = successors(error.source(), |cause| (*cause).source()).filter_map(|cause| cause.downcast_ref());
    causes.any(|cause: &io::Error| matches!(cause.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe))
}

/// Reads a response that is not a stream.
async fn rejection(mut response: Response) -> RequestError {
    let mut body = Vec::new();
    let read = async {
        while let Ok(Some(chunk)) = response.chunk().await
            && body.len() < MAX_ERROR_BYTES
        {
            body.extend_from_slice(&chunk);
        }
    };
    // The status says enough if the body never ends.
    let _ = tokio::time::timeout(ERROR_BODY_WAIT, read).await;
    body.truncate(MAX_ERROR_BYTES);
    Rejection::of_response(response.status(), response.headers(), &String::from_utf8_lossy(&body))
        .map_or(RequestError::NotAStream, |rejection| RequestError::Rejected(Box::new(rejection)))
}
