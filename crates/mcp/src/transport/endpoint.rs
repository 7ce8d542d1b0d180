//! Sends requests to a remote server with its credentials, and reads the answers within limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, future};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode, Url};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::EVENT_STREAM_MIME_TYPE;
use sprag_config::{Environment, McpOAuth, Secret};
use sprag_core::shortened;
use sse_stream::{Sse, SseStream};
use tokio_util::bytes::Bytes;

use super::screen::{MAX_MESSAGE_BYTES, screened};
use crate::oauth::Tokens;

const MAX_EXCERPT_CHARS: usize = 500;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    /// The server has not acted, for want of credentials. The text says what to do.
    #[error("{0}")]
    Denied(String),
    #[error("it answered HTTP {status}: {body}; check its \"url\" and \"headers\" in the settings")]
    Unexpected { status: StatusCode, body: String },
    #[error("its answer is over {} MiB; ask for less", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    client: Client,
    headers: HeaderMap,
    tokens: Option<Arc<Tokens>>,
}

impl Endpoint {
    /// It sends only the headers of the settings. The error is the cause, in words.
    pub(crate) async fn new(url: &str, headers: &BTreeMap<String, Secret>, env: &Environment) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its \"url\" in the settings is not an http or https address")?;
        let header = |(name, value): (&String, &Secret)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
            let (name, mut value) =
                header.ok_or_else(|| format!("its header {name:?} in the settings is not valid"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let headers = headers.iter().map(header).collect::<Result<_, String>>()?;
        Ok(Self { client: crate::oauth::client_for(&url, env).await?, url, headers, tokens: None })
    }

    /// Whether the settings bring credentials of their own, which a log-in's token would have to replace.
    pub(crate) fn has_authorization(&self) -> bool {
        self.headers.contains_key(AUTHORIZATION)
    }

    /// Adds the token of the user's log-in at this address, whenever there is one.
    pub(crate) fn with_login(self, name: &str, oauth: Option<&McpOAuth>, env: &Environment) -> Result<Self, String> {
        let tokens = oauth.filter(|_| !self.has_authorization()).map(|oauth| Tokens::new(name, &self.url, oauth, env));
        Ok(Self { tokens: tokens.transpose().map_err(|error| error.to_string())?.map(Arc::new), ..self })
    }

    /// `url` must have the server's origin. The request is sent a second time only after a 401, with a refreshed token:
    /// a server checks the token before it acts.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, HttpError> {
        let attempt = |token| self.send_once(method.clone(), url, headers.clone(), body.clone(), token);
        let token = match &self.tokens {
            Some(tokens) => tokens.current().await.map_err(HttpError::Denied)?,
            None => None,
        };
        let mut response = attempt(token.clone()).await?;
        if let (StatusCode::UNAUTHORIZED, Some(tokens), Some(rejected)) = (response.status(), &self.tokens, token)
            && let Some(token) = tokens.refreshed(rejected).await.map_err(HttpError::Denied)?
        {
            response = attempt(Some(token)).await?;
        }
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(HttpError::Denied(self.denial(response).await)),
            _ => Ok(response),
        }
    }

    pub(crate) async fn send_once(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
        token: Option<String>,
    ) -> reqwest::Result<Response> {
        let mut request = self.client.request(method, url.clone()).headers(self.headers.clone()).headers(headers);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.body(body);
        }
        request.send().await
    }

    async fn denial(&self, response: Response) -> String {
        let status = response.status();
        match (&self.tokens, challenge_of(&response)) {
            (Some(tokens), _) if status == StatusCode::UNAUTHORIZED => tokens.needs_login(),
            (Some(tokens), Some(challenge)) if let Some(advice) = tokens.note_missing_scope(&challenge).await => advice,
            _ => {
                let (body, has_login) =
                    (excerpt(&read_body(response).await.unwrap_or_default()), self.tokens.is_some());
                let advice = if has_login { "check its credentials" } else { "put a valid token in its \"headers\"" };
                format!("it wants other credentials; {advice} in the settings. It answered HTTP {status}: {body}")
            }
        }
    }
}

/// All that the server says in `WWW-Authenticate`.
pub(crate) fn challenge_of(response: &Response) -> Option<String> {
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    Some(values.collect::<Vec<_>>().join(", ")).filter(|challenge| !challenge.is_empty())
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    response.status().is_success() && kind.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE)
}

pub(crate) async fn read_body(mut response: Response) -> Result<String, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(HttpError::TooLarge);
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

pub(crate) async fn unexpected(response: Response) -> HttpError {
    let status = response.status();
    read_body(response).await.map_or_else(|error| error, |body| HttpError::unexpected(status, &body))
}

impl HttpError {
    pub(crate) fn unexpected(status: StatusCode, body: &str) -> Self {
        Self::Unexpected { status, body: excerpt(body) }
    }
}

/// For an error's message.
fn excerpt(body: &str) -> String {
    let is_page = body.trim_start().starts_with('<');
    if is_page { "a web page".into() } else { shortened(body.trim(), MAX_EXCERPT_CHARS) }
}

/// The stream may last for days, so the limit is on each event.
pub(crate) fn read_events(response: Response) -> BoxedSseResponse {
    let (mut event_bytes, mut previous) = (0, b'\n');
    let bounded = response.bytes_stream().map_err(HttpError::Request).and_then(move |chunk| {
        for byte in chunk.iter().copied().filter(|byte| *byte != b'\r') {
            event_bytes = if (previous, byte) == (b'\n', b'\n') { 0 } else { event_bytes + 1 };
            previous = byte;
        }
        future::ready(if event_bytes > MAX_MESSAGE_BYTES { Err(HttpError::TooLarge) } else { Ok(chunk) })
    });
    let screen = |mut event: Sse| {
        event.data = event.data.map(|data| screened(&data).into_owned());
        event
    };
    SseStream::from_bytes_stream(bounded).map_ok(screen).boxed()
}
