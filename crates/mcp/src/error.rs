//! What can go wrong with a server, in words for a person or a model.

use std::time::Duration;

use rmcp::model::{ErrorCode, ErrorData};
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use sprag_core::{root_cause, shortened};

use crate::transport::endpoint::HttpError;
use crate::transport::screen::PAST_LIMITS;
use crate::transport::streamable;

/// The server wants the user to visit a page first, in revision 2025-11-25.
const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32_042);
/// The library makes up these errors for a request that was running when its session ended. Only the text tells them
/// from a server's own.
const LOST_WITH_SESSION: [&str; 2] =
    ["streamable HTTP session was re-initialized before the response arrived", "Session expired (HTTP 404)"];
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

/// Why a handshake or a list has failed, in words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    /// For want of credentials.
    #[error("{0}")]
    Denied(String),
    /// The server speaks the protocol, and answered with an error.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl From<String> for StartError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

impl From<ClientInitializeError> for StartError {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } if is_denial(&error) => {
                Self::Denied(of_transport(&error))
            }
            ClientInitializeError::TransportError { error, .. } => Self::Failed(of_transport(&error)),
            ClientInitializeError::ConnectionClosed(_) => Self::Failed("it closed the connection".into()),
            ClientInitializeError::JsonRpcError(_) => Self::Refused(bounded(error)),
            other => Self::Failed(bounded(other)),
        }
    }
}

impl From<ServiceError> for StartError {
    fn from(error: ServiceError) -> Self {
        match &error {
            ServiceError::TransportSend(cause) if is_denial(cause) => Self::Denied(of_transport(cause)),
            _ => Self::Failed(of_request(&error)),
        }
    }
}

pub(crate) fn too_slow(waited: Duration) -> String {
    format!("it did not answer in {waited:?}; if it needs longer, raise its \"timeout\" in the settings")
}

/// Whether the server itself has said no, so that the outcome is known.
pub(crate) fn is_refusal(error: &ServiceError) -> bool {
    match error {
        ServiceError::McpError(error) => error.code != PAST_LIMITS && !LOST_WITH_SESSION.contains(&&*error.message),
        ServiceError::TransportSend(error) => is_denial(error),
        _ => false,
    }
}

fn is_denial(error: &DynamicTransportError) -> bool {
    matches!(error.error.downcast_ref(), Some(streamable::Error::Client(HttpError::Denied(_))))
}

pub(crate) fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => of_answer(error),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => "it closed the connection".into(),
        ServiceError::Timeout { timeout } => too_slow(*timeout),
        ServiceError::ResponseTooLarge { .. } => HttpError::TooLarge.to_string(),
        other => bounded(other),
    }
}

fn of_answer(error: &ErrorData) -> String {
    let data = error.data.as_ref().filter(|_| error.code == URL_ELICITATION_REQUIRED);
    let pages = data.and_then(|data| data["elicitations"].as_array()).into_iter().flatten();
    let pages = pages.filter_map(|it| Some(format!(" The user must first visit {}", it["url"].as_str()?)));
    bounded(format!("{}{}", error.message, pages.collect::<String>()))
}

fn of_transport(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<streamable::Error>() {
        Some(streamable::Error::Client(HttpError::Request(error))) => {
            format!("{}; check its \"url\" in the settings", bounded(root_cause(error)))
        }
        Some(streamable::Error::Client(error)) => bounded(error),
        Some(other) => bounded(other),
        None => "it closed the connection".into(),
    }
}

fn bounded(cause: impl ToString) -> String {
    shortened(&cause.to_string(), MAX_CAUSE_CHARS)
}
