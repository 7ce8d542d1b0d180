//! The routes of OpenCode 2 that Sprag offers. Any other is a 404. `/api/fs/find` is the first line's too, and is there.

mod history;
mod location;
mod prompts;
mod requests;
mod session_list;
mod sessions;
mod settings;
mod shells;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::Directory;
use sprag_server::ApiError;

use crate::{error, stream};

pub(crate) fn routes() -> Router<OpenCode> {
    let fixed =
        |value: Value| -> MethodRouter<OpenCode> { get(async move |Directory(at): Directory| located(&at, value)) };
    Router::new()
        .route("/api/event", get(stream::events))
        .route("/api/session", get(session_list::list).post(sessions::create))
        .route("/api/session/active", get(session_list::active))
        .route("/api/session/{id}", get(sessions::get).patch(sessions::amend).delete(sessions::delete))
        .route("/api/session/{id}/agent", post(sessions::choose_agent))
        .route("/api/session/{id}/model", post(sessions::choose_model))
        .route("/api/session/{id}/interrupt", post(sessions::interrupt))
        .route("/api/experimental/session/{id}/wait", post(sessions::wait))
        .route("/api/session/{id}/message", get(history::messages))
        .route("/api/session/{id}/message/{item}", get(history::message))
        .route("/api/session/{id}/diff", get(history::diff))
        .route("/api/session/{id}/fork", post(history::fork))
        .route("/api/session/{id}/revert", delete(history::unrevert))
        .route("/api/session/{id}/revert/stage", post(history::revert))
        .route("/api/session/{id}/revert/commit", post(history::commit_revert))
        .route("/api/session/{id}/prompt", post(prompts::prompt))
        .route("/api/session/{id}/synthetic", post(prompts::synthetic))
        .route("/api/session/{id}/command", post(prompts::command))
        .route("/api/session/{id}/shell", post(prompts::shell))
        .route("/api/session/{id}/compact", post(prompts::compact))
        .route("/api/session/{id}/inbox", get(prompts::inbox))
        .route("/api/session/{id}/inbox/{item}", delete(prompts::withdraw).patch(prompts::requeue))
        .route("/api/session/{id}/permission", get(requests::permissions))
        .route("/api/session/{id}/permission/{item}/reply", post(requests::reply))
        .route("/api/session/{id}/form", get(requests::forms))
        .route("/api/session/{id}/form/{item}", delete(requests::dismiss))
        .route("/api/session/{id}/form/{item}/reply", post(requests::answer))
        .route("/api/permission/request", get(requests::all_permissions))
        .route("/api/form", get(requests::all_forms))
        .route("/api/session/{id}/background", post(shells::background))
        .route("/api/shell", get(shells::list))
        .route("/api/shell/{id}", get(shells::get).delete(shells::stop))
        .route("/api/shell/{id}/output", get(shells::output))
        .route("/api/info", get(location::server))
        .route("/api/location", get(location::get))
        .route("/api/project", get(location::list_projects))
        .route("/api/fs/list", get(location::files))
        .route("/api/vcs", get(location::branch))
        .route("/api/vcs/base", get(location::base))
        .route("/api/vcs/branch", get(location::list_branches))
        .route("/api/vcs/status", get(location::status))
        .route("/api/vcs/diff", get(location::diff))
        .route("/api/location/reload", post(settings::reload))
        .route("/api/config", get(settings::config))
        .route("/api/agent", get(settings::agents))
        .route("/api/model", get(settings::models))
        .route("/api/model/default", get(settings::default_model))
        .route("/api/provider", get(settings::providers))
        .route("/api/integration", get(settings::integrations))
        .route("/api/command", get(settings::commands))
        .route("/api/skill", get(settings::skills))
        .route("/api/mcp", get(settings::mcp))
        .route("/api/experimental/mcp/{id}/connect", post(settings::switch_mcp::<true>))
        .route("/api/experimental/mcp/{id}/disconnect", post(settings::switch_mcp::<false>))
        // The TUI asks for these at start-up, and Sprag has none of them to offer it.
        .route("/api/plugin", fixed(json!([])))
        .route("/api/reference", fixed(json!([])))
        .route("/api/mcp/resource", fixed(json!({"resources": [], "templates": []})))
        .route("/api/experimental/migration/v1", get(async || Json(json!({"status": "completed"}))))
        .route_layer(middleware::from_fn(error::reshape))
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::no_route)
}

/// The result of a route that answers with no body.
type Done = Result<StatusCode, ApiError>;
const DONE: Done = Ok(StatusCode::NO_CONTENT);

/// The `{item}` of a route.
type Item = Path<ItemId>;

#[derive(Deserialize)]
struct ItemId {
    item: String,
}

fn data(data: impl Serialize) -> Json<Value> {
    Json(json!({"data": data}))
}

fn located(directory: &str, data: impl Serialize) -> Json<Value> {
    Json(json!({"location": {"directory": directory}, "data": data}))
}
