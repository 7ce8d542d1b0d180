//! Reads the frames of a Chat Completions stream into a reply.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use sprag_core::{Channel, Stop, Usage};

use super::calls::{CallAssembler, Fragment};
use super::{DETAILS, FIELD};
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;
use crate::stated_cost::StatedCost;
use crate::stream::{Decoder, StreamState, Text, text};

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
    x_groq: Option<Groq<'a>>,
}

#[derive(Deserialize)]
struct Groq<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Text<'a>>,
    /// At OpenRouter, the vendor's own word.
    native_finish_reason: Option<Text<'a>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    /// A string, or Mistral's list of chunks.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thinking: Option<Vec<Chunk<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    /// A piece of JSON in a string, or a whole object.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(crate) struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CountDetails>,
    completion_tokens_details: Option<CountDetails>,
    // The Responses API's names for the same four. Some servers send both, which an alias would refuse.
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CountDetails>,
    output_tokens_details: Option<CountDetails>,
    prompt_cache_hit_tokens: Option<u64>,
    cached_tokens: Option<u64>,
    #[serde(flatten)]
    cost: StatedCost,
}

#[derive(Default, Deserialize)]
struct CountDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Counts {
    /// The counts are totals so far. Some servers fill the frames between with zeros.
    pub(crate) fn update(self, reply: &mut ReplyBuilder<'_>) {
        let (cost_usd, usage) = (self.cost.usd(), self.usage());
        if usage.total() > 0 {
            reply.usage = usage;
        }
        if usage.total() > 0 || cost_usd > Some(0.0) {
            reply.stated_cost_usd = cost_usd.or(reply.stated_cost_usd.filter(|usd| *usd > 0.0));
        }
    }

    /// The API's totals include their details; ours do not overlap.
    fn usage(self) -> Usage {
        let prompt = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let cache_read = prompt.cached_tokens.max(self.prompt_cache_hit_tokens).max(self.cached_tokens).unwrap_or(0);
        let cache_write = prompt.cache_write_tokens.unwrap_or(0);
        let completion = self.completion_tokens_details.or(self.output_tokens_details).unwrap_or_default();
        let reasoning = completion.reasoning_tokens.unwrap_or(0);
        Usage {
            input: self
                .prompt_tokens
                .or(self.input_tokens)
                .unwrap_or(0)
                .saturating_sub(cache_read)
                .saturating_sub(cache_write),
            output: self.completion_tokens.or(self.output_tokens).unwrap_or(0).saturating_sub(reasoning),
            reasoning,
            cache_read,
            cache_write,
        }
    }
}

#[derive(Default)]
pub(crate) struct ChatDecoder {
    calls: CallAssembler,
    reasoning_field: Option<&'static str>,
    reasoning_details: Option<Vec<Value>>,
    refused: bool,
    /// A finish reason has come.
    finished: bool,
    /// Nothing has been added since it came.
    complete: bool,
}

impl Decoder for ChatDecoder {
    fn push(&mut self, data: &str, reply: &mut ReplyBuilder<'_>) -> Result<StreamState, RequestError> {
        if data == "[DONE]" {
            return if self.finished {
                Ok(StreamState::Closed)
            } else {
                Err(RequestError::BadGeneration("it gave no finish reason".into()))
            };
        }
        let frame: Frame<'_> = serde_json::from_str(data)?;
        if let Some(groq) = &frame.x_groq {
            reply.identify(text(&groq.id), "");
        }
        reply.identify(text(&frame.id), text(&frame.model));
        let (groq_counts, groq_error) = frame.x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
        let mut choice = frame.choices.into_iter().flatten().next();
        // First, because an attempt that fails is paid for too.
        if let Some(counts) = frame.usage.or(groq_counts).or_else(|| choice.as_mut()?.usage.take()) {
            counts.update(reply);
        }
        if let Some(error) = frame.error.or(groq_error).or_else(|| choice.as_ref()?.error) {
            return Err(RequestError::in_stream(error.get()));
        }
        if let Some(choice) = choice {
            let before = reply.bytes();
            if let Some(delta) = choice.delta {
                self.delta(delta, reply)?;
            }
            // A server that goes on after a finish reason had not finished.
            self.complete &= reply.bytes() == before;
            self.finish_reason(text(&choice.finish_reason), text(&choice.native_finish_reason), reply)?;
        }
        Ok(if self.complete { StreamState::Complete } else { StreamState::Open })
    }

    fn finish(self, reply: &mut ReplyBuilder<'_>) {
        self.calls.finish(reply);
        if self.refused {
            reply.stop = Stop::Refusal;
        }
        let field = self.reasoning_field.map(|field| (FIELD.into(), field.into()));
        let details = self.reasoning_details.map(|details| (DETAILS.into(), returnable(details).into()));
        let replay: Map<_, _> = field.into_iter().chain(details).collect();
        if !replay.is_empty() {
            *reply.reasoning_replay() = Some(replay.into());
        }
    }
}

impl ChatDecoder {
    fn delta(&mut self, delta: Delta<'_>, reply: &mut ReplyBuilder<'_>) -> Result<(), RequestError> {
        // Some servers send the same text under both names.
        match text(&delta.reasoning_content) {
            "" => self.reason("reasoning", text(&delta.reasoning), reply),
            reasoning => self.reason("reasoning_content", reasoning, reply),
        }
        if let Some(pieces) = delta.reasoning_details {
            let details = self.reasoning_details.get_or_insert_default();
            for piece in pieces {
                reply.count_bytes(piece.to_string().len());
                add_detail(details, piece);
            }
        }
        match delta.content.map(RawValue::get) {
            Some(list) if list.starts_with('[') => {
                for chunk in serde_json::from_str::<Vec<Chunk<'_>>>(list)? {
                    for thought in chunk.thinking.iter().flatten() {
                        self.reason("thinking", text(&thought.text), reply);
                    }
                    reply.write(Channel::Text, text(&chunk.text));
                }
            }
            Some(string) => reply.write(Channel::Text, &serde_json::from_str::<Text<'_>>(string)?.0),
            None => {}
        }
        self.refused |= !text(&delta.refusal).is_empty();
        reply.write(Channel::Text, text(&delta.refusal));

        for call in delta.tool_calls.into_iter().flatten() {
            let function = call.function.unwrap_or_default();
            let arguments = match function.arguments.map_or("", RawValue::get) {
                string if string.starts_with('"') => serde_json::from_str::<Text<'_>>(string)?.0,
                object => Cow::Borrowed(object),
            };
            let fragment = Fragment {
                index: call.index,
                // Mistral spells a missing id "null".
                id: Some(text(&call.id)).filter(|id| *id != "null").unwrap_or(""),
                name: text(&function.name),
                arguments: &arguments,
                extra_content: call.extra_content,
            };
            self.calls.push(fragment, reply)?;
        }
        Ok(())
    }

    fn reason(&mut self, field: &'static str, reasoning: &str, reply: &mut ReplyBuilder<'_>) {
        if !reasoning.is_empty() {
            self.reasoning_field.get_or_insert(field);
            reply.write(Channel::Reasoning, reasoning);
        }
    }

    fn finish_reason(
        &mut self,
        reason: &str,
        native_reason: &str,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<(), RequestError> {
        reply.stop = match reason {
            "" => return Ok(()),
            "length" | "model_length" => Stop::Length,
            "content_filter" => Stop::Refusal,
            "model_context_window_exceeded" => return Err(RequestError::WindowFull),
            // Gemini's reason, as gateways pass it on.
            _ if reason.to_ascii_lowercase().ends_with("malformed_function_call") => {
                return Err(RequestError::BadGeneration(format!("its finish reason was {reason}")));
            }
            "error" if native_reason.starts_with("MALFORMED") || native_reason == "UNEXPECTED_TOOL_CALL" => {
                return Err(RequestError::BadGeneration(format!("its finish reason was {native_reason}")));
            }
            "error" | "network_error" | "abort" | "insufficient_system_resource" => {
                return Err(RequestError::Interrupted(Some(format!("its finish reason was {reason}"))));
            }
            _ => Stop::Done,
        };
        (self.finished, self.complete) = (true, true);
        Ok(())
    }
}

/// OpenRouter streams an entry of `reasoning_details` in pieces, and its signature may come last and alone.
fn add_detail(details: &mut Vec<Value>, piece: Value) {
    let continues = |last: &&mut Value| {
        matches!(piece["type"].as_str(), Some("reasoning.text" | "reasoning.summary"))
            && (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
    };
    let Some(Value::Object(last)) = details.last_mut().filter(continues) else { return details.push(piece) };
    for (name, value) in piece.as_object().into_iter().flatten() {
        match (last.get_mut(name), value) {
            (Some(Value::String(known)), Value::String(more)) if name == "text" || name == "summary" => *known += more,
            _ if value.is_null() || value == "" => {}
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}

/// Leaves out the entries that the model's vendor would refuse.
fn returnable(mut details: Vec<Value>) -> Vec<Value> {
    let mut ids = std::collections::HashSet::new();
    details.retain(|detail| {
        let format = detail["format"].as_str().unwrap_or("");
        let unsigned = detail["signature"].as_str().is_none_or(str::is_empty);
        let refused = format.starts_with("google-gemini") || (format.starts_with("anthropic-claude") && unsigned);
        if refused && detail["type"] == "reasoning.text" {
            return false;
        }
        detail["id"].as_str().is_none_or(|id| ids.insert((detail["type"].to_string(), id.to_owned())))
    });
    details
}
