//! Checks and repairs a server's message before the protocol library parses it.

use std::borrow::Cow;

use rmcp::model::ErrorCode;
use sprag_core::{RPC_PAST_LIMITS, screen_rpc};

/// The same as the protocol library's own limit on a line.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub(crate) const PAST_LIMITS: ErrorCode = ErrorCode(RPC_PAST_LIMITS);

/// Past the limits, an answer becomes an error, a request one that the handler refuses, and a notification nothing.
pub(crate) fn screened(message: &str) -> Cow<'_, str> {
    screen_rpc(message).into_input().unwrap_or_default()
}
