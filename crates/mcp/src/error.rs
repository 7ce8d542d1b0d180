//! What can go wrong with a server, in words for a person or a model.

use std::time::Duration;

use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use sprag_core::root_cause;

/// A server's own words are cut to this many characters.
const MAX_CAUSE_CHARS: usize = 2000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum McpError {
    /// No call was sent.
    #[error("the MCP server {server} is not available: {cause}")]
    Unavailable { server: String, cause: String },
    /// The server answered with an error.
    #[error("the MCP server {server} refused the call: {cause}")]
    Refused { server: String, cause: String },
    /// The call was sent, and may have had its effect.
    #[error("the MCP server {server} gave no result: {cause}")]
    Unanswered { server: String, cause: String },
    #[error("the call was cancelled, and the MCP server {server} was told so")]
    Cancelled { server: String },
}

pub(crate) fn too_slow(waited: Duration) -> String {
    format!("it did not answer in {waited:?}; if it needs longer, raise its \"timeout\" in the settings")
}

pub(crate) fn of_handshake(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
        other => bounded(other),
    }
}

pub(crate) fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => bounded(&error.message),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => "it closed the connection".into(),
        ServiceError::Timeout { timeout } => too_slow(*timeout),
        ServiceError::ResponseTooLarge { max_line_length } => {
            format!("its answer is over {} MiB; ask for less", max_line_length >> 20)
        }
        other => bounded(other),
    }
}

fn of_transport(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it wants other credentials; put a valid token in its \"headers\" in the settings".into()
        }
        Some(StreamableHttpError::Client(error)) => {
            format!("{}; check its \"url\" in the settings", bounded(root_cause(error)))
        }
        Some(StreamableHttpError::UnexpectedContentType(_)) => {
            "its answer is not MCP over streamable HTTP; check its \"url\" in the settings".into()
        }
        Some(StreamableHttpError::UnexpectedServerResponse(answer)) => {
            format!("it answered {}; check its \"url\" and \"headers\" in the settings", bounded(answer))
        }
        Some(other) => bounded(other),
        None => "it closed the connection".into(),
    }
}

fn bounded(cause: impl ToString) -> String {
    cause.to_string().chars().take(MAX_CAUSE_CHARS).collect()
}
