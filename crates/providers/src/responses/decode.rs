//! Reads the events of a Responses stream into a reply. Deltas are shown as they come, and the whole item settles it.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sprag_core::{Channel, Stop};

use super::{ITEM, ITEM_ID, PHASE};
use crate::chat::Counts;
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;
use crate::stream::{Decoder, StreamState, Text, text};

/// Stands between the parts of a summary of reasoning.
const PARAGRAPH: &str = "\n\n";

/// Fields stay raw where an unknown kind of event could give them another type.
#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<Response<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    output: Option<Vec<&'a RawValue>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
    incomplete_details: Option<Incomplete<'a>>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct ItemKind<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    phase: Option<Text<'a>>,
    content: Option<Vec<Part<'a>>>,
    summary: Option<Vec<Part<'a>>>,
    encrypted_content: Option<Text<'a>>,
    call_id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
}

#[derive(Default)]
pub(crate) struct ResponsesDecoder {
    /// The items that have begun and are not done.
    open: Vec<OpenItem>,
    has_items: bool,
    refused: bool,
}

struct OpenItem {
    index: Option<u64>,
    target: Target,
    streamed_bytes: usize,
}

#[derive(Clone, Copy)]
enum Target {
    Channel(Channel),
    /// By its number in the reply.
    Call(usize),
}

impl Decoder for ResponsesDecoder {
    fn push(&mut self, data: &str, reply: &mut ReplyBuilder<'_>) -> Result<StreamState, RequestError> {
        let mut frame: Frame<'_> = serde_json::from_str(data)?;
        if let Some(response) = &mut frame.response {
            reply.identify(text(&response.id), text(&response.model));
            if let Some(counts) = response.usage.take() {
                counts.update(reply);
            }
        }
        if frame.error.is_some() || text(&frame.kind) == "error" {
            return Err(RequestError::in_stream(data));
        }
        let (kind, index) = (text(&frame.kind).trim_start_matches("response."), frame.output_index);
        match (kind, frame.item.or(frame.delta), frame.response) {
            ("output_item.added", Some(item), _) => self.begin(index, item, reply)?,
            ("output_item.done", Some(item), _) => self.finish_item(index, item, reply)?,
            ("reasoning_summary_part.added", ..) if frame.summary_index > Some(0) => {
                self.extend(index, PARAGRAPH, reply);
            }
            (
                "output_text.delta"
                | "refusal.delta"
                | "reasoning_summary_text.delta"
                | "reasoning_text.delta"
                | "function_call_arguments.delta",
                Some(delta),
                _,
            ) => self.extend(index, &serde_json::from_str::<Text<'_>>(delta.get())?.0, reply),
            ("failed", _, response) => {
                let error = response.and_then(|response| response.error);
                return Err(error.map_or(RequestError::Interrupted(None), |error| RequestError::in_stream(error.get())));
            }
            ("completed" | "incomplete", _, Some(response)) => {
                self.close(response, kind == "completed", reply)?;
                return Ok(StreamState::Closed);
            }
            _ => {}
        }
        Ok(StreamState::Open)
    }

    fn finish(self, reply: &mut ReplyBuilder<'_>) {
        if self.refused {
            reply.stop = Stop::Refusal;
        }
    }
}

impl ResponsesDecoder {
    fn find(&self, index: Option<u64>) -> Option<usize> {
        self.open.iter().rposition(|open| open.index == index)
    }

    fn begin(&mut self, index: Option<u64>, item: &RawValue, reply: &mut ReplyBuilder<'_>) -> Result<(), RequestError> {
        let target = match text(&serde_json::from_str::<ItemKind<'_>>(item.get())?.kind) {
            "message" => Target::Channel(Channel::Text),
            "reasoning" => Target::Channel(Channel::Reasoning),
            "function_call" => Target::Call(reply.open_call()?),
            _ => return Ok(()),
        };
        match target {
            Target::Channel(channel) => reply.open(channel),
            Target::Call(number) => {
                let item: Item<'_> = serde_json::from_str(item.get())?;
                reply.extend_call(number, text(&item.call_id), text(&item.name), "");
            }
        }
        self.has_items = true;
        self.open.push(OpenItem { index, target, streamed_bytes: 0 });
        Ok(())
    }

    /// A delta of an item that was never announced can wait for that item.
    fn extend(&mut self, index: Option<u64>, more: &str, reply: &mut ReplyBuilder<'_>) {
        let Some(at) = self.find(index) else { return };
        let open = &mut self.open[at];
        open.streamed_bytes += more.len();
        match open.target {
            Target::Channel(channel) => reply.write(channel, more),
            Target::Call(number) => reply.extend_call(number, "", "", more),
        }
    }

    fn finish_item(
        &mut self,
        index: Option<u64>,
        item: &RawValue,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<(), RequestError> {
        if self.find(index).is_none() {
            self.begin(index, item, reply)?;
        }
        let Some(at) = self.find(index) else { return Ok(()) };
        let OpenItem { target, streamed_bytes, .. } = self.open.remove(at);
        let item: Item<'_> = serde_json::from_str(item.get())?;
        let (id, content) = (text(&item.id), item.content.iter().flatten());
        match target {
            Target::Call(number) => {
                if let Some(arguments) = &item.arguments {
                    reply.replace_arguments(number, &arguments.0);
                }
                reply.extend_call(number, text(&item.call_id), text(&item.name), "");
                reply.attach_to_call(number, json!({ ITEM_ID: id }));
            }
            Target::Channel(Channel::Text) => {
                self.refused |= content.clone().any(|part| part.refusal.is_some());
                let complete: String = content.flat_map(|part| [text(&part.text), text(&part.refusal)]).collect();
                reply.write(Channel::Text, complete.get(streamed_bytes..).unwrap_or(""));
                if !complete.is_empty() {
                    reply.push_replay_block(json!({ ITEM_ID: id, PHASE: item.phase.as_ref().map(|phase| &phase.0) }));
                }
            }
            Target::Channel(Channel::Reasoning) => {
                let summary = item.summary.iter().flatten();
                if streamed_bytes == 0 {
                    let parts: Vec<_> = summary.clone().chain(content).map(|part| text(&part.text)).collect();
                    reply.write(Channel::Reasoning, &parts.join(PARAGRAPH));
                }
                // Nothing is stored, so an id alone would not be found.
                let encrypted = text(&item.encrypted_content);
                if !encrypted.is_empty() {
                    let summary: Vec<_> =
                        summary.map(|part| json!({ "type": "summary_text", "text": text(&part.text) })).collect();
                    let item =
                        json!({ "type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted });
                    reply.sign_reasoning(json!({ ITEM: item }));
                }
            }
        }
        Ok(())
    }

    fn close(
        &mut self,
        response: Response<'_>,
        complete: bool,
        reply: &mut ReplyBuilder<'_>,
    ) -> Result<(), RequestError> {
        // Some servers report their items only here.
        let only_here = !self.has_items;
        for (index, item) in (0..).zip(response.output.into_iter().flatten()) {
            if only_here || self.find(Some(index)).is_some() {
                self.finish_item(Some(index), item, reply)?;
            }
        }
        reply.stop = match response.incomplete_details.as_ref().map_or("", |details| text(&details.reason)) {
            _ if complete => Stop::Done,
            "max_output_tokens" => Stop::Length,
            "content_filter" => Stop::Refusal,
            reason => return Err(RequestError::BadGeneration(format!("its reason was {reason:?}"))),
        };
        Ok(())
    }
}
