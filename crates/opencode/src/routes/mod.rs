//! The routes of OpenCode that Sprag offers. Any other is a 404.

mod auth;
mod files;
mod log;
mod programs;
mod project;
mod prompts;
mod requests;
mod session_lists;
mod sessions;
mod settings;
mod tui;
mod vcs;

use axum::routing::{MethodRouter, get, post, put};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

pub use self::project::projects;
pub use self::prompts::mention_agent;
pub use self::settings::mcp_status;
pub use self::vcs::{Comparison, branches, changed_files, current_branch, default_branch, merge_base};
use crate::state::OpenCode;
use crate::{error, stream};

pub(crate) fn routes() -> Router<OpenCode> {
    let fixed = |value: Value| -> MethodRouter<OpenCode> { get(async move || Json(value)) };
    Router::new()
        .route("/event", get(stream::local))
        .route("/global/event", get(stream::global))
        .route("/session", get(session_lists::list).post(sessions::create))
        .route("/experimental/session", get(session_lists::list_all))
        .route("/session/status", get(sessions::statuses))
        .route("/session/{id}", get(sessions::get).patch(sessions::amend).delete(sessions::delete))
        .route("/session/{id}/children", get(session_lists::children))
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
        .route("/session/{id}/init", post(prompts::init))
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
        .route("/global/config", get(settings::global_config))
        .route("/config/providers", get(settings::config_providers))
        .route("/provider", get(settings::providers))
        .route("/agent", get(settings::agents))
        .route("/command", get(settings::commands))
        .route("/skill", get(settings::skills))
        .route("/mcp", get(settings::mcp))
        .route("/mcp/{id}/connect", post(settings::connect_mcp))
        .route("/mcp/{id}/disconnect", post(settings::disconnect_mcp))
        .route("/lsp", get(programs::language_servers))
        .route("/formatter", get(programs::formatters))
        .route("/instance/dispose", post(settings::dispose))
        .route("/global/dispose", post(settings::dispose_all))
        .route("/log", post(log::write))
        .route("/path", get(project::path))
        .route("/project", get(project::list))
        .route("/project/current", get(project::current))
        .route("/project/{id}/directories", get(project::directories))
        .route("/vcs", get(vcs::branch))
        .route("/vcs/status", get(vcs::status))
        .route("/vcs/diff", get(vcs::diff))
        .route("/vcs/diff/raw", get(vcs::raw_diff))
        .route("/file", get(files::list))
        .route("/file/content", get(files::content))
        .route("/file/status", get(vcs::file_status))
        .route("/find", get(files::search))
        .route("/find/symbol", get(files::symbols))
        .route("/find/file", get(files::find))
        .route("/api/fs/find", get(files::find_located))
        .route("/tui/publish", post(tui::publish))
        .route("/tui/append-prompt", post(tui::append_prompt))
        .route("/tui/execute-command", post(tui::execute_command))
        .route("/tui/show-toast", post(tui::show_toast))
        .route("/tui/select-session", post(tui::select_session))
        .route("/tui/submit-prompt", tui::command("prompt.submit"))
        .route("/tui/clear-prompt", tui::command("prompt.clear"))
        .route("/tui/open-help", tui::command("help.show"))
        .route("/tui/open-sessions", tui::command("session.list"))
        .route("/tui/open-models", tui::command("model.list"))
        .route("/tui/open-themes", tui::command("theme.switch"))
        // Clients ask for these at start-up, and Sprag has none of them.
        .route("/provider/auth", fixed(json!({})))
        .route("/experimental/resource", fixed(json!({})))
        .route("/experimental/worktree", fixed(json!([])))
        .route("/experimental/workspace", fixed(json!([])))
        .route("/experimental/workspace/status", fixed(json!([])))
        .route("/experimental/capabilities", fixed(json!({"backgroundSubagents": false})))
        .route("/experimental/console", fixed(json!({"consoleManagedProviders": [], "switchableOrgCount": 0})))
        .route_layer(middleware::from_fn(error::reshape))
}
