//! A folder's language servers and formatters.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use sprag_server::JsonResult;

use crate::directory::Directory;
use crate::state::OpenCode;

/// Only those that have been started.
pub(super) async fn language_servers(State(app): State<OpenCode>, Directory(directory): Directory) -> Json<Value> {
    let folder = Path::new(&directory);
    let servers = app.engine.language_servers(folder).into_iter().map(|server| {
        let root = server.root.strip_prefix(folder).unwrap_or(&server.root).to_string_lossy();
        let status = if server.is_broken { "error" } else { "connected" };
        json!({"id": server.name, "name": server.name, "root": root, "status": status})
    });
    Json(servers.collect())
}

pub(super) async fn formatters(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let formatters = app.engine.settings(&directory)?.formatters;
    let usable =
        formatters.usable().map(|(name, it)| json!({"name": name, "extensions": it.extensions, "enabled": true}));
    Ok(Json(usable.collect()))
}
