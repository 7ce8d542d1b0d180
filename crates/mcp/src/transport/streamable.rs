//! Streamable HTTP. The protocol library's own client would parse a body unscreened, and knows nothing of log-ins.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};

use super::endpoint::{Endpoint, HttpError, is_event_stream, read_body, read_events, unexpected};
use super::screen::screened;

pub(crate) type Error = StreamableHttpError<HttpError>;
type Headers = HashMap<HeaderName, HeaderValue>;

pub(crate) fn transport(endpoint: &Endpoint) -> StreamableHttpClientTransport<Endpoint> {
    let config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str());
    StreamableHttpClientTransport::with_client(endpoint.clone(), config)
}

/// For a message in JSON, whose answer may be JSON or a stream.
pub(crate) fn json_headers() -> HeaderMap {
    let pairs = [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, JSON_MIME_TYPE)];
    pairs.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
}

impl Endpoint {
    async fn send_in_session(
        &self,
        method: Method,
        session: Option<Arc<str>>,
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response, Error> {
        if let Some(session) = session.as_deref().and_then(|session| HeaderValue::try_from(session).ok()) {
            headers.insert("mcp-session-id", session);
        }
        let response = self.send(method, &self.url, headers, body.map(Into::into)).await.map_err(Error::Client)?;
        let has_expired = response.status() == StatusCode::NOT_FOUND && session.is_some();
        if has_expired { Err(Error::SessionExpired) } else { Ok(response) }
    }
}

impl StreamableHttpClient for Endpoint {
    type Error = HttpError;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        protocol_headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let mut headers = json_headers();
        headers.extend(protocol_headers);
        let response =
            self.send_in_session(Method::POST, session, headers, Some(serde_json::to_vec(&message)?)).await?;
        let (status, is_request) = (response.status(), matches!(message, JsonRpcMessage::Request(_)));
        let session = response.headers().get(HEADER_SESSION_ID).and_then(|it| it.to_str().ok()).map(String::from);
        let is_empty = matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT);
        // Some older servers accept any method that they do not know, and never answer it.
        if is_empty
            && matches!(&message, JsonRpcMessage::Request(it) if matches!(it.request, ClientRequest::DiscoverRequest(_)))
        {
            return Err(Error::Client(HttpError::unexpected(status, "")));
        }
        if is_empty || (status.is_success() && !is_request) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(read_events(response), session));
        }
        let body = read_body(response).await.map_err(Error::Client)?;
        match serde_json::from_str(&screened(&body)) {
            Ok(answer @ JsonRpcMessage::Response(_)) if status.is_success() => {
                Ok(StreamableHttpPostResponse::Json(answer, session))
            }
            Ok(JsonRpcMessage::Error(error)) if error.id.is_some() => {
                Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), session))
            }
            _ => Err(Error::Client(HttpError::unexpected(status, &body))),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send_in_session(Method::DELETE, Some(session), headers.into_iter().collect(), None).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        protocol_headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let mut headers = super::sse::stream_headers();
        headers.extend(protocol_headers);
        if let Some(id) = last_event.and_then(|id| HeaderValue::try_from(id).ok()) {
            headers.insert("last-event-id", id);
        }
        match self.send_in_session(Method::GET, session, headers, None).await {
            Ok(response) if is_event_stream(&response) => Ok(read_events(response)),
            Ok(response) if response.status() == StatusCode::METHOD_NOT_ALLOWED => Err(Error::ServerDoesNotSupportSse),
            Ok(response) => Err(Error::Client(unexpected(response).await)),
            // After this kind of error, the library stops reconnecting.
            Err(Error::Client(HttpError::Denied(why))) => Err(Error::AuthRequired(AuthRequiredError::new(why))),
            Err(error) => Err(error),
        }
    }
}
