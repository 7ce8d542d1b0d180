//! The state that the jobs of one server share.

use async_lsp::ServerSocket;
use serde_json::Value;
use tokio::sync::watch;

use crate::diagnostics::Pushed;
use crate::documents::Documents;
use crate::readiness::Readiness;

pub(crate) struct Client {
    pub(crate) socket: ServerSocket,
    pub(crate) capabilities: Value,
    pub(crate) documents: Documents,
    pub(crate) pushed: watch::Sender<Pushed>,
    pub(crate) readiness: watch::Sender<Readiness>,
    pub(crate) answers_pulls: bool,
}
