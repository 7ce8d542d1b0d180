//! OpenAI's Chat Completions API, as its many servers speak it.

mod calls;
mod decode;
mod encode;

pub(crate) use decode::{ChatDecoder, Counts};
pub(crate) use encode::Body;

/// In a reasoning block's `replay`: the name under which the reasoning arrived, and so goes back.
const FIELD: &str = "field";
/// In a reasoning block's `replay`: OpenRouter's `reasoning_details`.
const DETAILS: &str = "details";
/// In a call's `replay`: Gemini's thought signature.
const EXTRA_CONTENT: &str = "extra_content";
