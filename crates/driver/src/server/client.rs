//! Requests to a server, and the ways in which they fail.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde_json::{Value, json};
use sprag_config::http_client;
use sprag_core::root_cause;
use sprag_engine::Environment;
use url::Url;

use crate::retry::{AttemptError, Cause, Evidence};
use crate::{MAX_MESSAGE_BYTES, Oversized};

const CONNECT_WAIT: Duration = Duration::from_secs(10);
/// For every request but the prompt and the stream. OpenCode loads a project on the first one that names it.
const REQUEST_WAIT: Duration = Duration::from_secs(60);
const HEALTH_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum RequestError {
    /// The request never left.
    #[error("cannot connect to the server: {}", root_cause(&**.0))]
    Unreachable(Arc<reqwest::Error>),
    /// The request may have arrived.
    #[error("lost the connection to the server: {}", root_cause(&**.0))]
    Lost(Arc<dyn Error + Send + Sync>),
    #[error("the server answered {0}: {1}")]
    Status(u16, String),
    #[error("the server's answer is {0}; check that it has OpenCode's routes")]
    Unreadable(String),
    #[error("the server's answer is {Oversized}")]
    TooLarge,
}

impl RequestError {
    pub(super) fn lost(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Lost(cause.into().into())
    }

    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Unreachable(_) | Self::Lost(_) | Self::Status(408 | 429 | 502..=504, _) => Cause::Transient,
            Self::Status(..) | Self::Unreadable(_) | Self::TooLarge => Cause::Permanent,
        }
    }
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() { Self::Unreachable(error.into()) } else { Self::lost(error) }
    }
}

/// For a request that comes before the prompt.
impl From<RequestError> for AttemptError {
    fn from(error: RequestError) -> Self {
        Self::new(error.cause(), Evidence::None, error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Product {
    OpenCode,
    /// Its routes are under `/api`.
    OpenCode2,
    /// It has OpenCode's routes, and takes a message id as an idempotency key.
    Sprag,
}

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
    login: Option<(String, String)>,
    /// The folder that requests are about.
    pub(super) directory: Option<String>,
    /// Known after `check_health`.
    pub(super) product: Product,
}

impl Client {
    pub(super) fn new(env: &Environment, base: &Url, login: Option<(String, String)>) -> Result<Self, AttemptError> {
        let unfit = |cause: String| AttemptError::refused(format!("cannot set up HTTP: {cause}"));
        // No connection is kept for reuse, so a failure never means only that one had gone stale.
        let builder = http_client(env, base).map_err(unfit)?.pool_max_idle_per_host(0).connect_timeout(CONNECT_WAIT);
        let http = builder.build().map_err(|error| unfit(error.to_string()))?;
        Ok(Self { http, base: base.clone(), login, directory: None, product: Product::OpenCode })
    }

    pub(super) fn is_sprag(&self) -> bool {
        self.product == Product::Sprag
    }

    pub(super) async fn check_health(&mut self) -> Result<(), RequestError> {
        if self.product != Product::OpenCode2 {
            let response = send(self.request(Method::GET, &["global", "health"], &[]).timeout(HEALTH_WAIT)).await?;
            let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
            // OpenCode 2 answers every path outside `/api` with its web page.
            if !header(header::CONTENT_TYPE).starts_with("text/html") {
                self.product = if header(header::SERVER) == "sprag" { Product::Sprag } else { Product::OpenCode };
                return Ok(());
            }
        }
        let second = Self { product: Product::OpenCode2, ..self.clone() };
        json_of(second.request(Method::GET, &["info"], &[]).timeout(HEALTH_WAIT)).await?;
        *self = second;
        Ok(())
    }

    pub(super) async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, RequestError> {
        json_of(self.request(Method::GET, path, query).timeout(REQUEST_WAIT)).await
    }

    pub(super) async fn list(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>, RequestError> {
        serde_json::from_value(self.get(path, query).await?).map_err(|_| RequestError::Unreadable("not a list".into()))
    }

    pub(super) async fn post(&self, path: &[&str], body: &Value) -> Result<Value, RequestError> {
        json_of(self.request(Method::POST, path, &[]).json(body).timeout(REQUEST_WAIT)).await
    }

    /// Answers when the turn has ended.
    pub(super) async fn prompt(&self, session: &str, body: &Value) -> Result<Value, RequestError> {
        json_of(self.request(Method::POST, &["session", session, "message"], &[]).json(body)).await
    }

    pub(super) async fn subscribe(&self) -> Result<Response, RequestError> {
        let path: &[&str] = if self.product == Product::OpenCode2 { &["event"] } else { &["global", "event"] };
        let request = self.request(Method::GET, path, &[]).header(header::ACCEPT, "text/event-stream");
        tokio::time::timeout(HEALTH_WAIT, send(request))
            .await
            .map_err(|_| RequestError::lost("no event stream came"))?
    }

    pub(super) async fn is_busy(&self, session: &str) -> Result<bool, RequestError> {
        let statuses = self.get(&["session", "status"], &[]).await?;
        Ok(statuses.get(session).is_some_and(|status| status["type"] != "idle"))
    }

    pub(super) async fn abort(&self, session: &str) -> Result<(), RequestError> {
        let verb = if self.product == Product::OpenCode2 { "interrupt" } else { "abort" };
        self.post(&["session", session, verb], &json!({})).await.map(drop)
    }

    /// It is no error if the thing has gone already.
    pub(super) async fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<(), RequestError> {
        match send(self.request(Method::DELETE, path, query).timeout(REQUEST_WAIT)).await {
            Ok(_) | Err(RequestError::Status(404, _)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        let (prefix, directory_key) = match self.product {
            Product::OpenCode2 => (Some("api"), "location[directory]"),
            Product::OpenCode | Product::Sprag => (None, "directory"),
        };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(prefix).extend(path);
        }
        for (name, value) in
            query.iter().copied().chain(self.directory.as_deref().map(|folder| (directory_key, folder)))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        let request = self.http.request(method, url);
        match &self.login {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response, RequestError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = body_of(response).await.unwrap_or_default();
    let error: Value = serde_json::from_slice(&body).unwrap_or_default();
    let why = match (status.as_u16(), error["data"]["message"].as_str().or(error["message"].as_str())) {
        (401, _) => "set SPRAG_SERVER_PASSWORD to its password".into(),
        (_, Some(message)) => message.into(),
        (_, None) if body.is_empty() => status.canonical_reason().unwrap_or_default().into(),
        (_, None) => String::from_utf8_lossy(&body),
    };
    Err(RequestError::Status(status.as_u16(), format!("{why:.1000}")))
}

async fn json_of(request: RequestBuilder) -> Result<Value, RequestError> {
    let response = send(request).await?;
    if response.status() == StatusCode::NO_CONTENT {
        return Ok(Value::Null);
    }
    let mut body = body_of(response).await?;
    sprag_core::repair_surrogates(&mut body);
    serde_json::from_slice(&body).map_err(|error| {
        // Behind a proxy, a cut can look like a short body.
        if error.is_eof() {
            RequestError::lost("its answer ended early")
        } else {
            RequestError::Unreadable("not JSON".into())
        }
    })
}

async fn body_of(mut response: Response) -> Result<Vec<u8>, RequestError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(RequestError::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    if sprag_core::has_too_many_values(&body) { Err(RequestError::TooLarge) } else { Ok(body) }
}
