//! The transport of revision 2024-11-05: every message of the server comes on one stream, which first says where to post.

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Method, Url};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::EVENT_STREAM_MIME_TYPE;

use super::endpoint::{Endpoint, HttpError, is_event_stream, read_events, unexpected};
use super::streamable::{Error, json_headers};
use crate::error::StartError;

pub(crate) struct SseTransport {
    endpoint: Endpoint,
    post_to: Url,
    events: BoxedSseResponse,
}

pub(crate) fn stream_headers() -> HeaderMap {
    HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM_MIME_TYPE))])
}

impl SseTransport {
    /// `None` if the server does not speak this transport.
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Option<Self>, StartError> {
        let mut events = match endpoint.send(Method::GET, &endpoint.url, stream_headers(), None).await {
            Ok(response) if is_event_stream(&response) => read_events(response),
            Err(HttpError::Denied(why)) => return Err(StartError::Denied(why)),
            _ => return Ok(None),
        };
        while let Some(Ok(event)) = events.next().await {
            let (Some("endpoint"), Some(address)) = (event.event.as_deref(), &event.data) else { continue };
            // The credentials are meant for the address in the settings.
            let post_to = endpoint.url.join(address.trim()).ok().filter(|url| url.origin() == endpoint.url.origin());
            let elsewhere =
                || format!("it wants messages sent to {address:.200}, away from its \"url\" in the settings");
            return Ok(Some(Self { endpoint: endpoint.clone(), post_to: post_to.ok_or_else(elsewhere)?, events }));
        }
        Ok(None)
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let (endpoint, url) = (self.endpoint.clone(), self.post_to.clone());
        async move {
            let body = Some(serde_json::to_vec(&message)?.into());
            let response = endpoint.send(Method::POST, &url, json_headers(), body).await.map_err(Error::Client)?;
            if response.status().is_success() { Ok(()) } else { Err(Error::Client(unexpected(response).await)) }
        }
    }

    /// A stream that ends cannot be resumed. The next use of the server connects anew.
    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Ok(message) = serde_json::from_str(&event.data.unwrap_or_default()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
