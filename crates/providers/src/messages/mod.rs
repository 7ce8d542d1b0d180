//! Anthropic's Messages API.

mod decode;
mod encode;

pub(crate) use decode::MessagesDecoder;
pub(crate) use encode::Body;

/// In a reasoning block's `replay`: the signature of a `thinking` block.
const SIGNATURE: &str = "signature";
/// In a reasoning block's `replay`: the data of a `redacted_thinking` block.
const REDACTED: &str = "redacted";
