//! The body of a Responses request. It borrows the prompt, and is written straight to bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};
use sprag_core::{Block, CallResult, Item, Media, Prompt, ToolSpec};

use super::{ITEM, ITEM_ID, PHASE};
use crate::history::{CallEncoder, WireCall, data_url, user_content};
use crate::model::{HttpModel, Model};

const MAX_ITEM_ID_BYTES: usize = 64;
const NAMESPACE: &str = "sprag";

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    prompt_cache_key: &'a str,
    #[serde(flatten)]
    options: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Tools<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Input<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tools<'a> {
    Plain(Vec<Tool<'a>>),
    Grouped([Namespace<'a>; 1]),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "namespace")]
struct Namespace<'a> {
    name: &'static str,
    description: &'static str,
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// Unless this is false, every optional parameter is required and the model invents values.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: Content<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'static str>,
        name: Cow<'a, str>,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: &'a str,
    },
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText {
        text: Cow<'a, str>,
    },
    InputImage {
        detail: &'static str,
        #[serde(serialize_with = "data_url")]
        image_url: &'a Media,
    },
    InputFile {
        filename: &'a str,
        #[serde(serialize_with = "data_url")]
        file_data: &'a Media,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

impl<'a> Body<'a> {
    pub(crate) fn new(model: &Model, http: &'a HttpModel, prompt: &'a Prompt<'a>, forces_tool: bool) -> Self {
        let tool = |it: &'a ToolSpec| Tool {
            name: &it.name,
            description: &it.description,
            parameters: &it.parameters,
            strict: false,
        };
        let tools = match prompt.tools.iter().map(tool).collect::<Vec<_>>() {
            tools if tools.is_empty() => None,
            tools if http.quirks.is_on_plan => {
                Some(Tools::Grouped([Namespace { name: NAMESPACE, description: "The tools of this session.", tools }]))
            }
            tools => Some(Tools::Plain(tools)),
        };
        Self {
            model: &http.wire_name,
            stream: true,
            store: false,
            max_output_tokens: model.output_tokens.filter(|_| !http.quirks.is_on_plan),
            prompt_cache_key: prompt.cache_key,
            options: &http.options,
            tools,
            tool_choice: forces_tool.then_some("required"),
            instructions: prompt.system,
            input: input(model, http, prompt),
        }
    }
}

fn input<'a>(model: &Model, http: &HttpModel, prompt: &'a Prompt<'a>) -> Vec<Input<'a>> {
    let mut input = Vec::with_capacity(3 * prompt.items.len());
    let mut encoder = CallEncoder::new(http.quirks.call_ids);
    for item in &prompt.items {
        match item {
            Item::User { text, media } => {
                let (text, media) = user_content(model, text, media);
                let content = Content::Parts(media.iter().map(Part::media).chain([Part::InputText { text }]).collect());
                input.push(Input::Message { role: "user", id: None, status: None, phase: None, content });
            }
            Item::Reply { origin, same_prefix, blocks, results } => {
                input.extend(reply(http, blocks, results, **origin == model.id && *same_prefix, &mut encoder));
            }
        }
    }
    input
}

/// The items of a reply, and then the results of its calls.
fn reply<'a>(
    http: &HttpModel,
    blocks: &'a [Block],
    results: &[CallResult<'a>],
    own: bool,
    encoder: &mut CallEncoder<'a>,
) -> Vec<Input<'a>> {
    let reasoning = |block: &'a Block| replay_of(block)?.get(ITEM).filter(|_| own);
    // The server ties an item's id to the reasoning before it, and refuses either without the other.
    let has_reasoning = blocks.iter().any(|block| reasoning(block).is_some());
    let id_in = |replay: Option<&'a Value>| {
        replay?[ITEM_ID].as_str().filter(|id| has_reasoning && (1..=MAX_ITEM_ID_BYTES).contains(&id.len()))
    };
    let (mut items, mut outputs) = (Vec::new(), Vec::new());
    for (at, block) in blocks.iter().enumerate() {
        match block {
            Block::Reasoning { .. } => items.extend(reasoning(block).map(Input::Reasoning)),
            Block::Text { text } => {
                let label = blocks.get(at + 1).and_then(replay_of);
                let (id, phase) = (id_in(label), label.and_then(|label| label[PHASE].as_str()));
                let content = match id {
                    Some(_) => Content::Parts(vec![Part::OutputText { text, annotations: [] }]),
                    None => Content::Text(text),
                };
                items.push(Input::Message { role: "assistant", id, status: id.map(|_| "completed"), phase, content });
            }
            Block::Call(proposal) => {
                let Some(result) = results.get(outputs.len()) else { continue };
                let WireCall { id: call_id, tool, arguments } = encoder.add(proposal, result.call);
                outputs.push(Input::FunctionCallOutput { call_id: call_id.clone(), output: result.text });
                let id = id_in(proposal.replay.as_ref());
                let namespace = http.quirks.is_on_plan.then_some(NAMESPACE);
                items.push(Input::FunctionCall { id, call_id, namespace, name: tool, arguments: arguments.get() });
            }
        }
    }
    // Reasoning that was cut off before it led to anything is refused too.
    while items.pop_if(|item| matches!(item, Input::Reasoning(_))).is_some() {}
    items.append(&mut outputs);
    items
}

fn replay_of(block: &Block) -> Option<&Value> {
    if let Block::Reasoning { replay, .. } = block { replay.as_ref() } else { None }
}

impl<'a> Part<'a> {
    fn media(media: &'a Media) -> Self {
        if media.is_image() {
            Self::InputImage { detail: "auto", image_url: media }
        } else {
            Self::InputFile { filename: &media.name, file_data: media }
        }
    }
}
