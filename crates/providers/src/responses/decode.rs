//! Reads the events of a Responses stream into a draft. Deltas are shown as they come, and the whole item settles it.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sprag_core::{Channel, Stop};

use super::{ITEM, ITEM_ID, PHASE};
use crate::chat::Counts;
use crate::draft::Draft;
use crate::error::Fault;
use crate::stream::{Decoder, Phase, Text, text};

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
struct Heading<'a> {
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
    open: Vec<Slot>,
    has_items: bool,
    refused: bool,
}

struct Slot {
    index: Option<u64>,
    target: Target,
    streamed_bytes: usize,
}

#[derive(Clone, Copy)]
enum Target {
    Channel(Channel),
    /// By its number in the draft.
    Call(usize),
}

impl Decoder for ResponsesDecoder {
    fn push(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<Phase, Fault> {
        let frame: Frame<'_> = serde_json::from_str(data)?;
        if frame.error.is_some() || text(&frame.kind) == "error" {
            return Err(Fault::in_stream(data));
        }
        if let Some(response) = &frame.response {
            draft.identify(text(&response.id), text(&response.model));
        }
        let (kind, index) = (text(&frame.kind).trim_start_matches("response."), frame.output_index);
        match (kind, frame.item.or(frame.delta), frame.response) {
            ("output_item.added", Some(item), _) => self.begin(index, item, draft)?,
            ("output_item.done", Some(item), _) => self.settle(index, item, draft)?,
            ("reasoning_summary_part.added", ..) if frame.summary_index > Some(0) => {
                self.extend(index, PARAGRAPH, draft);
            }
            (
                "output_text.delta"
                | "refusal.delta"
                | "reasoning_summary_text.delta"
                | "reasoning_text.delta"
                | "function_call_arguments.delta",
                Some(delta),
                _,
            ) => self.extend(index, &serde_json::from_str::<Text<'_>>(delta.get())?.0, draft),
            ("failed", _, response) => {
                let error = response.and_then(|response| response.error);
                return Err(error.map_or(Fault::Cut(None), |error| Fault::in_stream(error.get())));
            }
            ("completed" | "incomplete", _, Some(response)) => {
                self.close(response, kind == "completed", draft)?;
                return Ok(Phase::Closed);
            }
            _ => {}
        }
        Ok(Phase::Open)
    }

    fn finish(self, draft: &mut Draft<'_>) {
        if self.refused {
            draft.stop = Stop::Refusal;
        }
    }
}

impl ResponsesDecoder {
    fn find(&self, index: Option<u64>) -> Option<usize> {
        self.open.iter().rposition(|slot| slot.index == index)
    }

    fn begin(&mut self, index: Option<u64>, item: &RawValue, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let target = match text(&serde_json::from_str::<Heading<'_>>(item.get())?.kind) {
            "message" => Target::Channel(Channel::Text),
            "reasoning" => Target::Channel(Channel::Reasoning),
            "function_call" => Target::Call(draft.open_call()?),
            _ => return Ok(()),
        };
        match target {
            Target::Channel(channel) => draft.open(channel),
            Target::Call(number) => {
                let item: Item<'_> = serde_json::from_str(item.get())?;
                draft.extend_call(number, text(&item.call_id), text(&item.name), "");
            }
        }
        self.has_items = true;
        self.open.push(Slot { index, target, streamed_bytes: 0 });
        Ok(())
    }

    /// A delta of an item that was never announced can wait for that item.
    fn extend(&mut self, index: Option<u64>, more: &str, draft: &mut Draft<'_>) {
        let Some(place) = self.find(index) else { return };
        let slot = &mut self.open[place];
        slot.streamed_bytes += more.len();
        match slot.target {
            Target::Channel(channel) => draft.write(channel, more),
            Target::Call(number) => draft.extend_call(number, "", "", more),
        }
    }

    fn settle(&mut self, index: Option<u64>, item: &RawValue, draft: &mut Draft<'_>) -> Result<(), Fault> {
        if self.find(index).is_none() {
            self.begin(index, item, draft)?;
        }
        let Some(place) = self.find(index) else { return Ok(()) };
        let Slot { target, streamed_bytes, .. } = self.open.remove(place);
        let item: Item<'_> = serde_json::from_str(item.get())?;
        let (id, content) = (text(&item.id), item.content.iter().flatten());
        match target {
            Target::Call(number) => {
                if let Some(arguments) = &item.arguments {
                    draft.replace_arguments(number, &arguments.0);
                }
                draft.extend_call(number, text(&item.call_id), text(&item.name), "");
                draft.attach_to_call(number, json!({ ITEM_ID: id }));
            }
            Target::Channel(Channel::Text) => {
                self.refused |= content.clone().any(|part| part.refusal.is_some());
                let whole: String = content.flat_map(|part| [text(&part.text), text(&part.refusal)]).collect();
                draft.write(Channel::Text, whole.get(streamed_bytes..).unwrap_or(""));
                if !whole.is_empty() {
                    draft.keep(json!({ ITEM_ID: id, PHASE: item.phase.as_ref().map(|phase| &phase.0) }));
                }
            }
            Target::Channel(Channel::Reasoning) => {
                let summary = item.summary.iter().flatten();
                if streamed_bytes == 0 {
                    let parts: Vec<_> = summary.clone().chain(content).map(|part| text(&part.text)).collect();
                    draft.write(Channel::Reasoning, &parts.join(PARAGRAPH));
                }
                // Nothing is stored, so an id alone would not be found.
                let encrypted = text(&item.encrypted_content);
                if !encrypted.is_empty() {
                    let summary: Vec<_> =
                        summary.map(|part| json!({ "type": "summary_text", "text": text(&part.text) })).collect();
                    let item =
                        json!({ "type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted });
                    draft.sign_reasoning(json!({ ITEM: item }));
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, response: Response<'_>, complete: bool, draft: &mut Draft<'_>) -> Result<(), Fault> {
        // Some servers report their items only here.
        let only_here = !self.has_items;
        for (index, item) in (0..).zip(response.output.into_iter().flatten()) {
            if only_here || self.find(Some(index)).is_some() {
                self.settle(Some(index), item, draft)?;
            }
        }
        draft.usage = response.usage.map(Counts::usage).unwrap_or_default();
        draft.stop = match response.incomplete_details.as_ref().map_or("", |details| text(&details.reason)) {
            _ if complete => Stop::Done,
            "max_output_tokens" => Stop::Length,
            "content_filter" => Stop::Refusal,
            reason => return Err(Fault::Cut(Some(format!("its reason was {reason:?}")))),
        };
        Ok(())
    }
}
