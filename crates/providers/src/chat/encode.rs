//! The body of a Chat Completions request. It borrows the prompt, and is written straight to bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};
use sprag_core::{Block, Item, Media, Prompt};

use super::{DETAILS, EXTRA_CONTENT, FIELD};
use crate::gemini::NO_SIGNATURE;
use crate::history::{CacheMark, CallEncoder, WireCall, cache_points, data_url, unreadable_note, user_content};
use crate::model::{HttpModel, Model};
use crate::quirks::{Documents, Quirks};
use crate::think_tags::tags_of;

#[derive(Serialize)]
pub(crate) struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    #[serde(flatten)]
    options: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value },
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    Thinking {
        thinking: Vec<Part<'a>>,
    },
    ImageUrl {
        image_url: Image<'a>,
    },
    File {
        file: File<'a>,
    },
    DocumentUrl {
        document_name: &'a str,
        #[serde(serialize_with = "data_url")]
        document_url: &'a Media,
    },
}

#[derive(Serialize)]
struct Image<'a> {
    #[serde(serialize_with = "data_url")]
    url: &'a Media,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    #[serde(serialize_with = "data_url")]
    file_data: &'a Media,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

impl<'a> Body<'a> {
    pub(crate) fn new(model: &Model, http: &'a HttpModel, prompt: &'a Prompt<'a>, forces_tool: bool) -> Self {
        let quirks = &http.quirks;
        let tools = prompt.tools.iter();
        Self {
            model: &http.wire_name,
            stream: true,
            stream_options: quirks.usage_on_request.then(|| json!({ "include_usage": true })),
            max_tokens: model.output_tokens.filter(|_| !quirks.completion_tokens),
            max_completion_tokens: model.output_tokens.filter(|_| quirks.completion_tokens),
            prompt_cache_key: Some(prompt.cache_key).filter(|key| quirks.takes_cache_key && !key.is_empty()),
            options: &http.options,
            tools: tools
                .map(|it| Tool::Function { name: &it.name, description: &it.description, parameters: &it.parameters })
                .collect(),
            tool_choice: forces_tool.then_some("required"),
            messages: messages(model, quirks, prompt),
        }
    }
}

fn messages<'a>(model: &Model, quirks: &Quirks, prompt: &'a Prompt<'a>) -> Vec<Message<'a>> {
    let mut messages = Vec::with_capacity(2 * prompt.items.len() + 1);
    let mut encoder = CallEncoder::new(quirks.call_ids);
    if !prompt.system.is_empty() {
        messages.push(Message::input("system", prompt.system.into(), &[], quirks));
    }
    for item in &prompt.items {
        match item {
            Item::User { text, media } => {
                if quirks.results_need_reply && messages.last().is_some_and(|last| last.role == "tool") {
                    let content = Some(Content::Text("(interrupted)".into()));
                    messages.push(Message { role: "assistant", content, ..Message::default() });
                }
                let (text, media) = user_content(model, text, media);
                messages.push(Message::input("user", text, media, quirks));
            }
            Item::Reply { origin, same_prefix, blocks, results } => {
                let own = **origin == model.id;
                let mut reply = Message { role: "assistant", content: text_of(blocks), ..Message::default() };
                let mut answers = Vec::with_capacity(results.len());
                let proposals =
                    blocks.iter().filter_map(|it| if let Block::Call(call) = it { Some(call) } else { None });
                for (proposal, result) in proposals.zip(results) {
                    let WireCall { id, tool, arguments } = encoder.add(proposal, result.call);
                    let answer = Message::input("tool", result.text.into(), &[], quirks);
                    answers.push(Message { tool_call_id: Some(id.clone()), ..answer });
                    let extra = proposal.replay.as_ref().filter(|_| own).and_then(|replay| replay.get(EXTRA_CONTENT));
                    let function = Function { name: tool, arguments: arguments.get() };
                    reply.tool_calls.push(Call { id, function, extra_content: extra.map(Cow::Borrowed) });
                }
                if reply.content.is_none() && answers.is_empty() {
                    continue;
                }
                if own {
                    reply.restore_reasoning(blocks, *same_prefix);
                }
                messages.push(reply);
                messages.append(&mut answers);
            }
        }
    }
    messages.iter_mut().filter(|it| it.role == "assistant").for_each(|reply| reply.add_placeholders(quirks));
    if quirks.cache_marks {
        let points = cache_points(&messages, |message| message.role == "assistant");
        for point in points.into_iter().flatten().chain([0]) {
            if let Some(Message { content: Some(Content::Parts(parts)), .. }) = messages.get_mut(point)
                && let Some(Part::Text { cache_control, .. }) = parts.last_mut()
            {
                *cache_control = Some(CacheMark {});
            }
        }
    }
    messages
}

/// Gemini's signatures do not depend on the prefix, and it refuses the current turn's calls without them.
fn is_from_gemini(details: &Value) -> bool {
    details[0]["format"].as_str().is_some_and(|format| format.starts_with("google-gemini"))
}

fn text_of(blocks: &[Block]) -> Option<Content<'_>> {
    let pieces =
        blocks.iter().filter_map(|it| if let Block::Text { text } = it { Some(Cow::from(text)) } else { None });
    pieces.reduce(|text, more| text + more).filter(|text| !text.is_empty()).map(Content::Text)
}

impl<'a> Part<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text { text: text.into(), cache_control: None }
    }

    fn media(media: &'a Media, documents: Documents) -> Self {
        match documents {
            _ if media.is_image() => Self::ImageUrl { image_url: Image { url: media } },
            Documents::File => Self::File { file: File { filename: &media.name, file_data: media } },
            Documents::Url => Self::DocumentUrl { document_name: &media.name, document_url: media },
            Documents::Unsupported => Self::text(unreadable_note(media)),
        }
    }
}

impl<'a> Message<'a> {
    /// Anything that the model did not write.
    fn input(role: &'static str, text: Cow<'a, str>, media: &'a [Media], quirks: &Quirks) -> Self {
        // Only a part can hold a mark, and a message must keep its shape when the mark moves on.
        let content = if media.is_empty() && !quirks.cache_marks {
            Content::Text(text)
        } else {
            Content::Parts(media.iter().map(|it| Part::media(it, quirks.documents)).chain([Part::text(text)]).collect())
        };
        Self { role, content: Some(content), ..Self::default() }
    }

    /// Gives a model its reasoning back in the form in which it came.
    fn restore_reasoning(&mut self, blocks: &'a [Block], same_prefix: bool) {
        for block in blocks {
            let Block::Reasoning { text, replay: Some(replay) } = block else { continue };
            match (replay.get(DETAILS), replay[FIELD].as_str()) {
                (Some(details), _) => {
                    self.reasoning_details = (same_prefix || is_from_gemini(details)).then_some(details)
                }
                (None, Some("reasoning_content")) => self.reasoning_content = Some(text),
                (None, Some("reasoning")) => self.reasoning = Some(text),
                (None, Some("thinking")) => {
                    let mut parts = vec![Part::Thinking { thinking: vec![Part::text(text)] }];
                    if let Some(Content::Text(answer)) = self.content.take() {
                        parts.push(Part::text(answer));
                    }
                    self.content = Some(Content::Parts(parts));
                }
                // A model that reasons between calls needs that back. What led to an answer is best left out.
                (None, _) if let Some((opening, closing)) = tags_of(replay).filter(|_| !self.tool_calls.is_empty()) => {
                    let answer = if let Some(Content::Text(answer)) = &self.content { answer } else { "" };
                    self.content = Some(Content::Text(format!("{opening}\n{text}{closing}\n\n{answer}").into()));
                }
                (None, _) => {}
            }
        }
    }

    /// Supplies what a server demands of a reply that was made without it, or by another model.
    fn add_placeholders(&mut self, quirks: &Quirks) {
        if quirks.replies_need_reasoning {
            // Kimi refuses an empty string.
            self.reasoning_content.get_or_insert(" ");
        }
        if quirks.calls_need_signature
            && let Some(first) = self.tool_calls.first_mut()
            && first.extra_content.is_none()
        {
            let unsigned = json!({ "google": { "thought_signature": NO_SIGNATURE } });
            first.extra_content = Some(Cow::Owned(unsigned));
        }
    }
}
