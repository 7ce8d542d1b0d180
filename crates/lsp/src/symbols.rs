//! The symbols of a whole project, with their kinds and ranges.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_lsp::lsp_types::Range;
use serde_json::{Value, json};

use crate::connection::ProjectSymbols;
use crate::documents::path_of;
use crate::server::Server;

/// A person is typing, so a server that takes longer is left out.
const WAIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Symbol {
    pub name: String,
    /// The protocol's number.
    pub kind: u64,
    pub path: PathBuf,
    pub uri: String,
    pub range: Range,
}

/// Nothing from a server that is not ready or fails.
pub(crate) async fn matching(server: &Server, query: &str) -> Vec<Symbol> {
    if !server.is_ready.load(Ordering::Relaxed) {
        return Vec::new();
    }
    match tokio::time::timeout(WAIT, server.socket.request::<ProjectSymbols>(json!({"query": query}))).await {
        Ok(Ok(Value::Array(symbols))) => symbols.iter().filter_map(read).collect(),
        _ => Vec::new(),
    }
}

fn read(symbol: &Value) -> Option<Symbol> {
    let location = &symbol["location"];
    Some(Symbol {
        name: symbol["name"].as_str()?.into(),
        kind: symbol["kind"].as_u64()?,
        path: path_of(&location["uri"])?,
        uri: location["uri"].as_str()?.into(),
        range: serde_json::from_value(location["range"].clone()).unwrap_or_default(),
    })
}
