//! OpenAI's Responses API, used without stored state: every request carries the whole history.

mod decode;
mod encode;

pub(crate) use decode::ResponsesDecoder;
pub(crate) use encode::Body;

/// In a reasoning block's `replay`: the whole item, with its encrypted content.
const ITEM: &str = "item";
/// In the `replay` of a call, or of an empty reasoning block that follows a text: the id of that call's or text's item.
const ITEM_ID: &str = "item_id";
/// Beside a text's id: whether it is commentary or the final answer.
const PHASE: &str = "phase";
