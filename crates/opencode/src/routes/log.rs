//! Lets a client write to the server's log.

use axum::Json;
use serde::Deserialize;
use serde_json::{Map, Value};
use sprag_server::{ApiError, Body, JsonResult};

/// A longer entry is refused, since a cut could leave half of a secret for the log's mask to miss.
const MAX_ENTRY_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Entry {
    service: String,
    level: Level,
    message: String,
    extra: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

pub(super) async fn write(Body(Entry { service, level, message, extra }): Body<Entry>) -> JsonResult<bool> {
    let extra = extra.map(|extra| format!(" {}", Value::from(extra))).unwrap_or_default();
    let line = format!("client {service}: {message}{extra}");
    if line.len() > MAX_ENTRY_BYTES {
        return Err(ApiError::invalid(format!("the entry is over {} KiB; shorten it", MAX_ENTRY_BYTES >> 10)));
    }
    match level {
        Level::Debug => tracing::debug!("{line}"),
        Level::Info => tracing::info!("{line}"),
        Level::Warn => tracing::warn!("{line}"),
        Level::Error => tracing::error!("{line}"),
    }
    Ok(Json(true))
}
