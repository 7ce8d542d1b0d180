//! Gives errors OpenCode 2's shapes, on their way out.

use axum::Json;
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use sprag_server::ApiError;

pub(crate) const MESSAGE: &str = "message";
pub(crate) const REQUEST: &str = "pending permission request";
pub(crate) const FORM: &str = "pending form";
pub(crate) const SHELL: &str = "shell command";
pub(crate) const MCP_SERVER: &str = "MCP server";

/// For anything but a session. A client that is told that its session is missing closes it.
pub(crate) fn missing(what: &'static str) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, what, format!("there is no such {what}"))
}

pub(crate) async fn no_route(method: Method, uri: Uri) -> impl IntoResponse {
    let message = format!("Sprag does not offer {method} {:.200}", uri.path());
    (StatusCode::NOT_FOUND, Json(json!({"_tag": "RouteNotFoundError", "code": "not_found", "message": message})))
}

/// Clients drop the message of a status that they do not expect of a route, so most refusals become a 400.
pub(crate) async fn reshape(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let mut response = next.run(request).await;
    let Some(ApiError { status, code, message, .. }) = response.extensions_mut().remove() else { return response };
    let path: Vec<_> = uri.path().split('/').skip(2).skip_while(|segment| *segment == "experimental").collect();
    let (status, mut body) = match (code, &path[..]) {
        (MESSAGE, ["session", id, .., last]) => {
            (status, json!({"_tag": "MessageNotFoundError", "sessionID": id, "messageID": last}))
        }
        (REQUEST, [_, _, _, id, ..]) => (status, json!({"_tag": "PermissionNotFoundError", "requestID": id})),
        (FORM, [_, _, _, id, ..]) => (status, json!({"_tag": "FormNotFoundError", "id": id})),
        (SHELL, [_, id, ..]) => (status, json!({"_tag": "ShellNotFoundError", "id": id})),
        (MCP_SERVER, [_, name, ..]) => (status, json!({"_tag": "McpServerNotFoundError", "server": name})),
        ("not_found", ["session", rest @ ..]) => {
            (status, json!({"_tag": "SessionNotFoundError", "sessionID": rest.first().unwrap_or(&"")}))
        }
        ("not_found", ["fs", ..]) => (status, json!({"_tag": "FileNotFoundError", "path": ""})),
        ("busy", ["session", id, "revert", ..]) => (status, json!({"_tag": "SessionBusyError", "sessionID": id})),
        ("id_reused", _) | ("nothing_to_do", [_, _, "inbox", _]) => (status, json!({"_tag": "ConflictError"})),
        _ if status.is_client_error() => (StatusCode::BAD_REQUEST, json!({"_tag": "InvalidRequestError"})),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, json!({"_tag": "UnknownError"})),
    };
    body["message"] = message.into();
    (status, Json(body)).into_response()
}
