//! Checks and repairs a server's message before the protocol library parses it.

use std::borrow::Cow;

use rmcp::model::ErrorCode;
use sprag_core::{RPC_PAST_LIMITS, Screened, screen_rpc};

/// The same as the protocol library's own limit on a line.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub(crate) const PAST_LIMITS: ErrorCode = ErrorCode(RPC_PAST_LIMITS);

/// An answer that is past the limits becomes an error, and any other such message becomes nothing.
pub(crate) fn screened(message: &str) -> Cow<'_, str> {
    match screen_rpc(message) {
        Screened::Pass(message) => message,
        Screened::Refuse(_) | Screened::Ignore => "".into(),
    }
}
