//! Errors as the native API sends them.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use sprag_engine::Error;
use utoipa::ToSchema;

pub type JsonResult<T = serde_json::Value> = Result<Json<T>, ApiError>;

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// Stable, for programs.
    #[schema(value_type = String)]
    pub code: &'static str,
    /// For people: the cause and the next step.
    pub message: String,
    /// The files that are in the way, with `conflict` and `stale`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), files: Vec::new() }
    }

    pub fn invalid(message: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", format!("{:.500}", message.to_string()))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid"),
            Error::Denied(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::Settings(_) => (StatusCode::BAD_REQUEST, "settings"),
            Error::Untrusted(_) => (StatusCode::FORBIDDEN, "untrusted"),
            Error::Setup(_) => (StatusCode::BAD_REQUEST, "setup"),
            Error::QueueFull(_) | Error::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Error::IdReused(_) => (StatusCode::CONFLICT, "id_reused"),
            Error::Busy => (StatusCode::CONFLICT, "busy"),
            Error::NothingTo(_) => (StatusCode::CONFLICT, "nothing_to_do"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Error::Stale(_) => (StatusCode::CONFLICT, "stale"),
            Error::Expired => (StatusCode::CONFLICT, "expired"),
            Error::AlreadyAnswered => (StatusCode::CONFLICT, "already_answered"),
            Error::Interrupted(_) => (StatusCode::SERVICE_UNAVAILABLE, "interrupted"),
            Error::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "storage"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        if status.is_server_error() {
            tracing::error!("{error}");
        }
        let message = error.to_string();
        let files = match error {
            Error::Conflict(refusal) => refusal.files,
            Error::Stale(files) => files,
            _ => Vec::new(),
        };
        Self { status, code, message, files }
    }
}

impl From<sprag_tasks::Error> for ApiError {
    fn from(error: sprag_tasks::Error) -> Self {
        use sprag_tasks::Error::{Engine, IdReused, InBatch, Invalid, NotFound, Refused};
        match error {
            Engine(error) => error.into(),
            InBatch { place, cause } => {
                let cause = Self::from(*cause);
                Self { message: format!("tasks[{place}]: {}. No task was added", cause.message), ..cause }
            }
            NotFound(_) => Error::NotFound("task").into(),
            Invalid(why) => Self::invalid(why),
            IdReused(_) => Self::new(StatusCode::CONFLICT, "id_reused", error.to_string()),
            Refused(why) => Self::new(StatusCode::CONFLICT, "refused", why),
            error => {
                let message = sprag_core::describe(&error);
                tracing::error!("{message}");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // An adapter finds the error among the extensions, and writes the body in its own format.
        (self.status, Extension(self.clone()), Json(self)).into_response()
    }
}
