//! Gives errors OpenCode's shapes, on their way out.

use axum::Json;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use sprag_server::ApiError;

pub(crate) async fn reshape(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let mut response = next.run(request).await;
    let Some(ApiError { status, code, message, files }) = response.extensions_mut().remove() else { return response };
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    let body = match (code, &path[..]) {
        ("not_found", ["permission", id, ..] | ["session", _, "permissions", id]) => {
            json!({"_tag": "PermissionNotFoundError", "requestID": id, "message": message})
        }
        ("not_found", ["question", id, ..]) => {
            json!({"_tag": "QuestionNotFoundError", "requestID": id, "message": message})
        }
        ("not_found", ["mcp", name, _]) => json!({"_tag": "McpServerNotFoundError", "name": name, "message": message}),
        ("busy", ["session", id, ..]) => json!({"_tag": "SessionBusyError", "sessionID": id, "message": message}),
        ("not_found", _) => json!({"name": "NotFoundError", "data": {"message": message}}),
        ("settings" | "untrusted", _) => {
            let (path, issues) = (message.split(':').next(), [json!({"path": [], "message": message})]);
            json!({"name": "ConfigInvalidError", "data": {"path": path, "message": message, "issues": issues}})
        }
        ("conflict", _) => json!({"name": "RevertConflictError", "data": {"message": message, "files": files}}),
        _ if status.is_client_error() => json!({"name": "BadRequest", "data": {"message": message, "kind": "Payload"}}),
        _ => json!({"name": "UnknownError", "data": {"message": message}}),
    };
    (status, Json(body)).into_response()
}
