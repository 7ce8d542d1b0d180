//! Translates the engine's errors and failures into JSON-RPC errors and stop reasons.

use agent_client_protocol::v1::schema::StopReason;
use agent_client_protocol::{Error as RpcError, ErrorCode};
use serde_json::json;
use sprag_core::{Cause, Dimension, Failure};
use sprag_engine::Error;

/// Why a request is answered with an error. Editors show its message.
pub(crate) struct RequestError(pub(crate) RpcError);

impl RequestError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self(RpcError::new(ErrorCode::INVALID_PARAMS, message))
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NotFound(_) => ErrorCode::RESOURCE_NOT_FOUND,
            Error::Invalid(_) => ErrorCode::INVALID_PARAMS,
            _ => ErrorCode::INTERNAL_ERROR,
        };
        Self(RpcError::new(code, error.to_string()))
    }
}

impl From<&Failure> for RequestError {
    fn from(Failure { cause, message, retryable, status, retry_after_ms, .. }: &Failure) -> Self {
        let code = if *cause == Cause::Auth { ErrorCode::AUTH_REQUIRED } else { ErrorCode::INTERNAL_ERROR };
        let mut data = json!({"cause": cause, "retryable": retryable, "status": status});
        if let Some(wait) = retry_after_ms {
            data["retry_after_ms"] = json!(wait);
        }
        Self(RpcError::new(code, message).data(data))
    }
}

/// `None` if the protocol has no stop reason for the failure, which must then be sent as an error.
pub(crate) fn stop_reason(failure: &Failure) -> Option<StopReason> {
    match (failure.cause, failure.breach.as_ref().map(|breach| breach.dimension)) {
        (Cause::Refusal, _) => Some(StopReason::Refusal),
        (Cause::OutputLimit, _) | (Cause::Limit, Some(Dimension::Tokens)) => Some(StopReason::MaxTokens),
        (Cause::Limit, Some(Dimension::Steps)) => Some(StopReason::MaxTurnRequests),
        _ => None,
    }
}
