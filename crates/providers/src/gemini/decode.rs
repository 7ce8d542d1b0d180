//! Reads the chunks of a Gemini stream into a reply.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sprag_core::{Channel, Stop, Usage};

use super::{SIGNATURE, SIGNED_BYTES, unescape};
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;
use crate::stream::{Decoder, StreamState, Text, text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    response_id: Option<Text<'a>>,
    model_version: Option<Text<'a>>,
    candidates: Option<Vec<Candidate<'a>>>,
    prompt_feedback: Option<Feedback<'a>>,
    usage_metadata: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Text<'a>>,
    function_call: Option<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Counts {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl Counts {
    /// The prompt includes what was cached, but the candidates do not include the thoughts.
    fn usage(self) -> Usage {
        Usage {
            input: self.prompt_token_count.saturating_sub(self.cached_content_token_count),
            output: self.candidates_token_count,
            reasoning: self.thoughts_token_count,
            cache_read: self.cached_content_token_count,
            cache_write: 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct GeminiDecoder {
    /// The channel whose block the next part may continue. A call or a signature ends a block.
    writing: Option<Channel>,
    complete: bool,
}

impl Decoder for GeminiDecoder {
    /// The stream has no closing event, so a finish reason is all that tells a whole reply from a cut one.
    fn push(&mut self, data: &str, reply: &mut ReplyBuilder<'_>) -> Result<StreamState, RequestError> {
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        reply.identify(text(&chunk.response_id), text(&chunk.model_version));
        if let Some(usage) = chunk.usage_metadata.map(Counts::usage).filter(|usage| usage.total() > 0) {
            reply.usage = usage;
        }
        if chunk.error.is_some() {
            return Err(RequestError::in_stream(data));
        }
        if chunk.prompt_feedback.is_some_and(|feedback| feedback.block_reason.is_some()) {
            return Err(RequestError::Empty(Stop::Refusal));
        }
        if let Some(candidate) = chunk.candidates.into_iter().flatten().next() {
            let before = reply.bytes();
            for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
                self.part(&part, reply)?;
            }
            self.complete &= reply.bytes() == before;
            if let Some(stop) = stop(text(&candidate.finish_reason))? {
                (reply.stop, self.complete) = (stop, true);
            }
        }
        Ok(if self.complete { StreamState::Complete } else { StreamState::Open })
    }

    fn finish(self, _: &mut ReplyBuilder<'_>) {}
}

impl GeminiDecoder {
    fn part(&mut self, part: &Part<'_>, reply: &mut ReplyBuilder<'_>) -> Result<(), RequestError> {
        let (more, signature) = (text(&part.text), text(&part.thought_signature));
        let channel = if part.thought == Some(true) { Channel::Reasoning } else { Channel::Text };
        if !more.is_empty() && self.writing.replace(channel) != Some(channel) {
            reply.open(channel);
        }
        reply.write(channel, more);
        if let Some(call) = &part.function_call {
            let number = reply.open_call()?;
            reply.extend_call(
                number,
                text(&call.id),
                unescape(text(&call.name)),
                call.args.map_or("{}", RawValue::get),
            );
            if !signature.is_empty() {
                reply.attach_to_call(number, json!({ SIGNATURE: signature }));
            }
        } else if signature.is_empty() {
            return Ok(());
        } else if channel == Channel::Reasoning && self.writing == Some(channel) {
            reply.sign_reasoning(json!({ SIGNATURE: signature }));
        } else {
            reply.push_replay_block(json!({ SIGNATURE: signature, SIGNED_BYTES: more.len() }));
        }
        self.writing = None;
        Ok(())
    }
}

fn stop(reason: &str) -> Result<Option<Stop>, RequestError> {
    Ok(Some(match reason {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "STOP" => Stop::Done,
        "MAX_TOKENS" | "CONTINUATION" => Stop::Length,
        "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => Stop::Refusal,
        // `MALFORMED_FUNCTION_CALL` and its kin are bad generations, and the next may be good.
        _ => return Err(RequestError::BadGeneration(format!("its finish reason was {reason}"))),
    }))
}
