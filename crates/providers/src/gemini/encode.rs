//! The body of a Gemini request. It borrows the prompt, and is written straight to bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sprag_core::{Block, CallResult, Item, Prompt};

use super::{NO_SIGNATURE, SIGNATURE, SIGNED_BYTES, escape, schema};
use crate::history::{CallEncoder, WireCall, user_content};
use crate::model::{HttpModel, Model};

/// Any other option is a field of `generationConfig`.
const OUTER_OPTIONS: [&str; 5] = ["safetySettings", "cachedContent", "labels", "serviceTier", "tools"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Body<'a> {
    generation_config: Map<String, Value>,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Turn<'a>>,
    contents: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters_json_schema: Value,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "parts", rename_all = "snake_case")]
enum Turn<'a> {
    User(Vec<Part<'a>>),
    Model(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Payload<'a> {
    Text(Cow<'a, str>),
    InlineData(Blob<'a>),
    FunctionCall(Call<'a>),
    FunctionResponse(Response<'a>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Blob<'a> {
    mime_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
struct Call<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: Cow<'a, str>,
    args: &'a RawValue,
}

#[derive(Serialize)]
struct Response<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: Cow<'a, str>,
    response: Outcome<'a>,
}

/// Always text: in an object, Gemini would take a `$ref` for a reference of its own.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

impl<'a> Body<'a> {
    pub(crate) fn new(model: &Model, http: &'a HttpModel, prompt: &'a Prompt<'a>, forces_tool: bool) -> Self {
        let (options, mut generation_config): (_, Map<_, _>) =
            http.options.clone().into_iter().partition(|(name, _)| OUTER_OPTIONS.contains(&name.as_str()));
        generation_config.extend(model.output_tokens.map(|tokens| ("maxOutputTokens".into(), tokens.into())));
        let tools = prompt.tools.iter().map(|tool| Tool {
            name: escape(tool.name.as_str().into()),
            description: &tool.description,
            parameters_json_schema: schema::reduce(&tool.parameters),
        });
        Self {
            generation_config,
            options,
            tools: (!prompt.tools.is_empty()).then(|| [Tools { function_declarations: tools.collect() }]),
            tool_config: forces_tool.then(|| json!({ "functionCallingConfig": { "mode": "ANY" } })),
            system_instruction: (!prompt.system.is_empty()).then(|| Turn::User(vec![Part::text(prompt.system)])),
            contents: contents(model, http, prompt),
        }
    }
}

fn contents<'a>(model: &Model, http: &HttpModel, prompt: &'a Prompt<'a>) -> Vec<Turn<'a>> {
    let mut turns = Vec::with_capacity(2 * prompt.items.len());
    let mut encoder = CallEncoder::new(http.quirks.call_ids);
    for item in &prompt.items {
        match item {
            Item::User { text, media } => {
                let (text, media) = user_content(model, text, media);
                let media = media.iter().map(|it| Payload::InlineData(Blob { mime_type: &it.mime, data: &it.base64 }));
                turns.push(Turn::User(media.chain([Payload::Text(text)]).map(Part::new).collect()));
            }
            // A signature is not bound to what came before it, so it outlives a change of prefix.
            Item::Reply { origin, blocks, results, .. } => {
                let (mut parts, responses) = reply(http, blocks, results, **origin == model.id, &mut encoder);
                if http.quirks.calls_need_signature
                    && let Some(first) = parts.iter_mut().find(|part| matches!(part.data, Payload::FunctionCall(_)))
                {
                    first.thought_signature.get_or_insert(NO_SIGNATURE);
                }
                match turns.last_mut() {
                    _ if parts.iter().all(|part| part.thought) => {}
                    // Calls are refused unless their turn directly follows the user's.
                    Some(Turn::Model(earlier)) => earlier.append(&mut parts),
                    _ => turns.push(Turn::Model(parts)),
                }
                if !responses.is_empty() {
                    turns.push(Turn::User(responses));
                }
            }
        }
    }
    turns
}

/// The parts of a reply, and those that answer its calls.
fn reply<'a>(
    http: &HttpModel,
    blocks: &'a [Block],
    results: &[CallResult<'a>],
    own: bool,
    encoder: &mut CallEncoder<'a>,
) -> (Vec<Part<'a>>, Vec<Part<'a>>) {
    let signature = |replay: &'a Option<Value>| replay.as_ref().filter(|_| own)?[SIGNATURE].as_str();
    let (mut parts, mut responses, has_ids) = (Vec::new(), Vec::new(), own && http.quirks.takes_call_ids);
    for block in blocks {
        match block {
            Block::Text { text } => parts.push(Part::text(text)),
            Block::Reasoning { replay, .. } if signature(replay).is_none() => {}
            Block::Reasoning { text, replay } => {
                let part = match replay.as_ref().and_then(|replay| replay[SIGNED_BYTES].as_u64()) {
                    Some(bytes) => Part::text(take_end(&mut parts, bytes as usize)),
                    None => Part { thought: true, ..Part::text(text) },
                };
                parts.push(Part { thought_signature: signature(replay), ..part });
            }
            Block::Call(proposal) => {
                let Some(result) = results.get(responses.len()) else { continue };
                let WireCall { tool, arguments, .. } = encoder.add(proposal, result.call);
                let (id, name) = (Some(&*proposal.wire_id).filter(|id| has_ids && !id.is_empty()), escape(tool));
                let response = if result.is_error { Outcome::Error(result.text) } else { Outcome::Output(result.text) };
                responses.push(Part::new(Payload::FunctionResponse(Response { id, name: name.clone(), response })));
                let call = Part::new(Payload::FunctionCall(Call { id, name, args: arguments }));
                parts.push(Part { thought_signature: signature(&proposal.replay), ..call });
            }
        }
    }
    (parts, responses)
}

/// Cuts the signed end off the latest text, because a signature must return on the very part that carried it.
fn take_end<'a>(parts: &mut Vec<Part<'a>>, bytes: usize) -> &'a str {
    let Some(Part { data: Payload::Text(Cow::Borrowed(text)), .. }) = parts.last_mut() else { return "" };
    let complete: &'a str = text;
    let (start, end) = complete.split_at_checked(complete.len().saturating_sub(bytes)).unwrap_or((complete, ""));
    *text = start;
    if start.is_empty() && !end.is_empty() {
        parts.pop();
    }
    end
}

impl<'a> Part<'a> {
    fn new(data: Payload<'a>) -> Self {
        Self { data, thought: false, thought_signature: None }
    }

    fn text(text: &'a str) -> Self {
        Self::new(Payload::Text(text.into()))
    }
}
