//! The routes of OpenCode that Sprag offers. Any other is a 404.

mod auth;
mod files;
mod programs;
mod project;
mod prompts;
mod requests;
mod sessions;
mod settings;

use axum::routing::{MethodRouter, get, post, put};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

use crate::state::OpenCode;
use crate::{error, stream};

pub(crate) fn routes() -> Router<OpenCode> {
    let fixed = |value: Value| -> MethodRouter<OpenCode> { get(async move || Json(value)) };
    Router::new()
        .route("/event", get(stream::local))
        .route("/global/event", get(stream::global))
        .route("/session", get(sessions::list).post(sessions::create))
        .route("/session/status", get(sessions::statuses))
        .route("/session/{id}", get(sessions::get).patch(sessions::amend).delete(sessions::delete))
        .route("/session/{id}/children", get(sessions::children))
        .route("/session/{id}/todo", get(sessions::todos))
        .route("/session/{id}/diff", get(sessions::diff))
        .route("/session/{id}/abort", post(sessions::abort))
        .route("/session/{id}/fork", post(sessions::fork))
        .route("/session/{id}/revert", post(sessions::revert))
        .route("/session/{id}/unrevert", post(sessions::unrevert))
        .route("/session/{id}/message", get(sessions::messages).post(prompts::prompt))
        .route("/session/{id}/message/{message}", get(sessions::message))
        .route("/session/{id}/prompt_async", post(prompts::prompt_async))
        .route("/session/{id}/command", post(prompts::command))
        .route("/session/{id}/summarize", post(prompts::summarize))
        .route("/session/{id}/shell", post(prompts::shell))
        .route("/session/{id}/permissions/{request}", post(requests::reply_in_session))
        .route("/permission", get(requests::permissions))
        .route("/permission/{id}/reply", post(requests::reply))
        .route("/question", get(requests::questions))
        .route("/question/{id}/reply", post(requests::answer))
        .route("/question/{id}/reject", post(requests::dismiss))
        .route("/auth/{id}", put(auth::save).delete(auth::remove))
        .route("/config", get(settings::config))
        .route("/config/providers", get(settings::config_providers))
        .route("/provider", get(settings::providers))
        .route("/agent", get(settings::agents))
        .route("/command", get(settings::commands))
        .route("/skill", get(settings::skills))
        .route("/mcp", get(settings::mcp))
        .route("/lsp", get(programs::language_servers))
        .route("/formatter", get(programs::formatters))
        .route("/instance/dispose", post(settings::dispose))
        .route("/path", get(project::path))
        .route("/project/current", get(project::current))
        .route("/project/{id}/directories", get(project::directories))
        .route("/vcs", get(project::vcs))
        .route("/vcs/status", get(project::status))
        .route("/vcs/diff", get(project::diff))
        .route("/find/file", get(files::find))
        .route("/api/fs/find", get(files::find_located))
        // The TUI asks for these at start-up, and Sprag has none of them.
        .route("/provider/auth", fixed(json!({})))
        .route("/experimental/resource", fixed(json!({})))
        .route("/experimental/workspace", fixed(json!([])))
        .route("/experimental/workspace/status", fixed(json!([])))
        .route("/experimental/capabilities", fixed(json!({"backgroundSubagents": false})))
        .route("/experimental/console", fixed(json!({"consoleManagedProviders": [], "switchableOrgCount": 0})))
        .route_layer(middleware::from_fn(error::reshape))
}
