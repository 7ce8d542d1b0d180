//! Reads the events of a Messages stream into a reply.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sprag_core::{Channel, Stop};

use super::{REDACTED, SIGNATURE};
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;
use crate::stated_cost::StatedCost;
use crate::stream::{Decoder, StreamState, Text, text};

/// One struct for every event, because a tagged enum would copy each frame before reading it.
#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    index: Option<u64>,
    message: Option<&'a RawValue>,
    content_block: Option<Piece<'a>>,
    delta: Option<Piece<'a>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct MessageStart<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    usage: Option<Counts>,
}

/// The start of a block, or more of one.
#[derive(Deserialize)]
struct Piece<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    data: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
    #[serde(flatten)]
    cost: StatedCost,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

impl Counts {
    /// The counts are totals so far, and each event may leave some out.
    fn update(self, reply: &mut ReplyBuilder<'_>) {
        reply.stated_cost_usd = self.cost.usd().or(reply.stated_cost_usd);
        let usage = &mut reply.usage;
        usage.input = self.input_tokens.unwrap_or(usage.input);
        let written = self.output_tokens.unwrap_or(usage.output + usage.reasoning);
        let thinking = self.output_tokens_details.and_then(|details| details.thinking_tokens);
        usage.reasoning = thinking.unwrap_or(usage.reasoning).min(written);
        usage.output = written - usage.reasoning;
        usage.cache_read = self.cache_read_input_tokens.unwrap_or(usage.cache_read);
        usage.cache_write = self.cache_creation_input_tokens.unwrap_or(usage.cache_write);
    }
}

#[derive(Default)]
pub(crate) struct MessagesDecoder {
    /// One for each call of the reply.
    calls: Vec<OpenCall>,
}

struct OpenCall {
    index: Option<u64>,
    /// The arguments, unless deltas follow.
    starting_input: String,
}

impl Decoder for MessagesDecoder {
    fn push(&mut self, data: &str, reply: &mut ReplyBuilder<'_>) -> Result<StreamState, RequestError> {
        let frame: Frame<'_> = serde_json::from_str(data)?;
        if let Some(counts) = frame.usage {
            counts.update(reply);
        }
        if frame.error.is_some() {
            return Err(RequestError::in_stream(data));
        }
        match (text(&frame.kind), frame.message, frame.content_block.or(frame.delta)) {
            ("message_start", Some(message), _) => {
                let start: MessageStart<'_> = serde_json::from_str(message.get())?;
                reply.identify(text(&start.id), text(&start.model));
                if let Some(counts) = start.usage {
                    counts.update(reply);
                }
            }
            ("content_block_start", _, Some(piece)) => self.start(frame.index, &piece, reply)?,
            ("content_block_delta", _, Some(piece)) => self.extend(frame.index, &piece, reply),
            ("message_delta", _, Some(piece)) => match text(&piece.stop_reason) {
                "max_tokens" => reply.stop = Stop::Length,
                "refusal" => reply.stop = Stop::Refusal,
                "pause_turn" => reply.stop = Stop::Paused,
                "model_context_window_exceeded" => return Err(RequestError::WindowFull),
                _ => {}
            },
            ("message_stop", ..) => return Ok(StreamState::Closed),
            _ => {}
        }
        Ok(StreamState::Open)
    }

    fn finish(self, reply: &mut ReplyBuilder<'_>) {
        // After a cut, the starting `{}` is not what the model meant to say.
        if reply.stop == Stop::Length {
            return;
        }
        for (number, call) in self.calls.iter().enumerate() {
            if reply.call(number).arguments.is_empty() {
                reply.extend_call(number, "", "", &call.starting_input);
            }
        }
    }
}

impl MessagesDecoder {
    fn start(
        &mut self,
        index: Option<u64>,
        piece: &Piece<'_>,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<(), RequestError> {
        match text(&piece.kind) {
            "text" => reply.open(Channel::Text),
            "thinking" => reply.open(Channel::Reasoning),
            "redacted_thinking" => {
                reply.open(Channel::Reasoning);
                reply.count_bytes(text(&piece.data).len());
                *reply.reasoning_replay() = Some(json!({ REDACTED: text(&piece.data) }));
            }
            "tool_use" => {
                let number = reply.open_call()?;
                reply.extend_call(number, text(&piece.id), text(&piece.name), "");
                let starting_input = piece.input.map_or("", RawValue::get);
                reply.count_bytes(starting_input.len());
                self.calls.push(OpenCall { index, starting_input: starting_input.into() });
            }
            _ => return Ok(()),
        }
        self.extend(index, piece, reply);
        Ok(())
    }

    fn extend(&self, index: Option<u64>, piece: &Piece<'_>, reply: &mut ReplyBuilder<'_>) {
        reply.write(Channel::Text, text(&piece.text));
        reply.write(Channel::Reasoning, text(&piece.thinking));
        let signature = text(&piece.signature);
        if !signature.is_empty() {
            reply.count_bytes(signature.len());
            match &mut reply.reasoning_replay().get_or_insert_default()[SIGNATURE] {
                Value::String(known) => *known += signature,
                unset => *unset = signature.into(),
            }
        }
        if let Some(json) = &piece.partial_json
            && let Some(number) = self.calls.iter().rposition(|call| call.index == index)
        {
            reply.extend_call(number, "", "", &json.0);
        }
    }
}
