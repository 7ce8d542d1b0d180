//! Applies a prompt's repairs, other than those of its history, which the session has made already.

use std::sync::LazyLock;

use bytes::Bytes;
use serde_json::{Map, Value, json};
use sprag_core::{Block, ContentId, Item, ModelId, Prompt, Repair, ToolSpec};

use crate::model::{HttpModel, Model};
use crate::quirks::CallIds;

/// The lists in a body whose objects can carry fields that not every server knows, and the lists within those.
const LISTS: [&str; 4] = ["messages", "input", "system", "tools"];
const INNER_LISTS: [&str; 2] = ["content", "tool_calls"];

const USER_FILLER: &str = "Go on.";
static ASSISTANT_FILLER: LazyLock<[Block; 1]> = LazyLock::new(|| [Block::Text { text: "(Waiting for more.)".into() }]);

/// What an encoder is given in place of the model and the prompt.
pub(crate) struct Repaired {
    pub model: Model,
    pub http: HttpModel,
    system: String,
    tools: Vec<ToolSpec>,
}

impl Repaired {
    pub(crate) fn new(model: &Model, http: &HttpModel, prompt: &Prompt<'_>) -> Self {
        let (mut model, mut http) = (model.clone(), http.clone());
        let (mut system, mut tools) = (prompt.system.to_owned(), prompt.tools.to_vec());
        for repair in &prompt.repairs {
            match repair {
                Repair::Unforced => http.quirks.takes_forced_tool = false,
                Repair::ReplyLimit { tokens } => {
                    model.output_tokens = Some(model.output_tokens.unwrap_or(*tokens).min(*tokens))
                }
                Repair::RenamedReplyLimit => http.quirks.completion_tokens ^= true,
                Repair::ShortCallIds => http.quirks.call_ids = CallIds::Nine,
                Repair::ReasoningPlaceholder => http.quirks.replies_need_reasoning = true,
                Repair::SignaturePlaceholder => http.quirks.calls_need_signature = true,
                Repair::PlainSchemas { tools: names } => {
                    tools.iter_mut().filter(|tool| names.contains(&tool.name)).for_each(make_plain);
                }
                Repair::WithoutTools { tools: names } => {
                    tools.retain(|tool| !names.contains(&tool.name));
                    system += &format!(
                        "\n\n<note>The provider refuses these tools, so they are left out of your list: {}. Find another \
                         way, or say that you need them.</note>",
                        names.join(", ")
                    );
                }
                Repair::WithoutField { .. }
                | Repair::AlternatingRoles
                | Repair::SystemAsUser
                | Repair::WithoutSignatures
                | Repair::WithoutMedia { .. } => {}
            }
        }
        Self { model, http, system, tools }
    }

    pub(crate) fn prompt<'a>(&'a self, prompt: &Prompt<'a>) -> Prompt<'a> {
        let mut prompt = Prompt { system: &self.system, tools: &self.tools, ..prompt.clone() };
        if prompt.repairs.contains(&Repair::SystemAsUser)
            && let Some(Item::User { text, .. }) = prompt.items.first_mut()
        {
            *text = format!("{}\n\n{text}", std::mem::take(&mut prompt.system)).into();
        }
        if prompt.repairs.contains(&Repair::AlternatingRoles) {
            prompt.items = alternate(prompt.items);
        }
        prompt
    }
}

/// Keeps only the names and the simple types of the arguments. The model still reads the whole schema, and whoever runs
/// the tool still checks a call against it.
fn make_plain(tool: &mut ToolSpec) {
    let is_plain = |name: &str| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let properties = tool.parameters["properties"].as_object().into_iter().flatten().filter(|(name, _)| is_plain(name));
    let properties = properties.map(|(name, schema)| match schema["type"].as_str() {
        Some(kind @ ("string" | "number" | "integer" | "boolean" | "object")) => {
            (name.clone(), json!({ "type": kind }))
        }
        _ => (name.clone(), json!({})),
    });
    let plain = json!({ "type": "object", "properties": properties.collect::<Map<_, _>>() });
    tool.description += &format!("\n\nIts arguments must fit this JSON Schema: {}", tool.parameters);
    tool.parameters = plain;
}

/// Chat templates of Mistral's kind demand turns, not counting calls and their results. A filler between two messages
/// leaves both as they were, where joining them would change what is cached.
fn alternate(items: Vec<Item<'_>>) -> Vec<Item<'_>> {
    let (mut alternating, mut awaits_answer) = (Vec::with_capacity(items.len()), false);
    for item in items {
        match &item {
            Item::User { .. } => {
                if std::mem::replace(&mut awaits_answer, true) {
                    let (origin, blocks) = (ModelId::nobody(), &*ASSISTANT_FILLER);
                    alternating.push(Item::Reply { origin, same_prefix: false, blocks, results: Vec::new() });
                }
            }
            Item::Reply { blocks, results, .. } => {
                let has_text = blocks.iter().any(|it| matches!(it, Block::Text { text } if !text.trim().is_empty()));
                if !has_text && results.is_empty() {
                    continue;
                }
                if !std::mem::replace(&mut awaits_answer, !results.is_empty()) {
                    alternating.push(Item::User { text: USER_FILLER.into(), media: &[] });
                }
            }
        }
        alternating.push(item);
    }
    alternating
}

/// Takes the refused fields out of an encoded body.
pub(crate) fn without_fields(body: Bytes, repairs: &[Repair]) -> Bytes {
    if !repairs.iter().any(|repair| matches!(repair, Repair::WithoutField { .. })) {
        return body;
    }
    let Ok(mut json) = serde_json::from_slice::<Value>(&body) else { return body };
    for repair in repairs {
        let Repair::WithoutField { path, value } = repair else { continue };
        match path.strip_prefix("*.") {
            Some(name) => drop(remove_everywhere(&mut json, name)),
            None => remove(&mut json, path, value.as_ref()),
        }
    }
    json.to_string().into()
}

pub(crate) fn hash_of(value: &Value) -> ContentId {
    ContentId::of(value.to_string().as_bytes())
}

fn remove(object: &mut Value, path: &str, refused: Option<&ContentId>) {
    let Some(fields) = object.as_object_mut() else { return };
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let Some(value) = fields.get_mut(name) else { return };
    let is_to_go = match rest {
        Some(rest) => {
            remove(value, rest, refused);
            value.as_object().is_some_and(Map::is_empty)
        }
        None => refused.is_none_or(|refused| *refused == hash_of(value)),
    };
    if is_to_go {
        fields.shift_remove(name);
    }
}

/// Removes a field of every message, part, call and tool, and says whether there was one.
pub(crate) fn remove_everywhere(body: &mut Value, name: &str) -> bool {
    fn within(parent: &mut Value, lists: &[&str], name: &str) -> bool {
        let mut is_found = false;
        for list in lists {
            for item in parent.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                is_found |= item.as_object_mut().and_then(|fields| fields.shift_remove(name)).is_some();
                is_found |= within(item, &INNER_LISTS, name);
            }
        }
        is_found
    }
    within(body, &LISTS, name)
}
