//! A server's tools and their results, as plain values.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rmcp::model::{self, CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use sprag_core::ToolSpec;

/// A longer description is cut.
const MAX_DESCRIPTION_CHARS: usize = 4000;
const UNKNOWN_CONTENT: &str = "(Content of an unknown kind was left out.)";

/// By the name that the model and the rules use.
pub type Toolset = BTreeMap<String, Tool>;

#[derive(Clone, Debug)]
pub struct Tool {
    pub spec: ToolSpec,
    /// It is not worth a place in a request, and is left to be found by a search.
    pub is_on_demand: bool,
    /// What the server calls it. `None` for the tool that Sprag adds for its resources.
    pub(crate) own_name: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub parts: Vec<Part>,
    pub is_error: bool,
}

#[derive(Debug)]
pub enum Part {
    Text(String),
    /// An image, a sound or a file. The type is only what the server claims.
    Binary {
        mime: String,
        base64: String,
    },
}

/// What the names of a server's tools begin with.
pub fn prefix_of(server: &str) -> String {
    plain(server) + "_"
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The same whatever the order of the list.
pub(crate) fn toolset(server: &str, mut listed: Vec<model::Tool>, added: Option<Tool>) -> Toolset {
    // A name that needs no change keeps its spelling.
    listed.sort_by_cached_key(|tool| (plain(&tool.name) != tool.name, tool.name.clone()));
    listed.dedup_by(|a, b| a.name == b.name);
    let mut tools = Toolset::from_iter(added.map(|tool| (tool.spec.name.clone(), tool)));
    for tool in listed {
        let mut name = prefix_of(server) + &plain(&tool.name);
        while tools.contains_key(&name) {
            name.push('_');
        }
        let mut schema = (*tool.input_schema).clone();
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert(Value::Object(Default::default()));
        let description = tool.description.unwrap_or_default().chars().take(MAX_DESCRIPTION_CHARS).collect();
        let spec = ToolSpec { name: name.clone(), description, parameters: schema.into() };
        tools.insert(name, Tool { spec, is_on_demand: false, own_name: Some(tool.name.into()) });
    }
    tools
}

pub(crate) fn reply(result: CallToolResult) -> Reply {
    let mut parts: Vec<_> = result.content.into_iter().map(part).collect();
    // Most servers repeat their structured content as text, but some give only a summary there.
    let unsaid = result.structured_content.filter(|content| !parts.iter().any(|part| repeats(part, content)));
    parts.extend(unsaid.map(|content| Part::Text(content.to_string())));
    Reply { parts, is_error: result.is_error == Some(true) }
}

fn repeats(part: &Part, content: &Value) -> bool {
    let Part::Text(text) = part else { return false };
    // The Python SDK wraps whatever is not an object in `{"result": …}`, and leaves the text bare.
    let bare = content.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let is_same = |parsed: Value| parsed == *content || Some(&parsed) == bare;
    bare.is_some_and(|bare| bare == text) || text.contains(&content.to_string()) || text.parse().is_ok_and(is_same)
}

pub(crate) fn part(block: ContentBlock) -> Part {
    match block {
        ContentBlock::Text(text) => Part::Text(text.text),
        ContentBlock::Image(image) => Part::Binary { mime: image.mime_type, base64: image.data },
        ContentBlock::Audio(audio) => Part::Binary { mime: audio.mime_type, base64: audio.data },
        ContentBlock::ResourceLink(link) => Part::Text(format!("{}: {}", link.name, link.uri)),
        ContentBlock::Resource(embedded) => resource_part(embedded.resource),
        _ => Part::Text(UNKNOWN_CONTENT.into()),
    }
}

pub(crate) fn resource_part(contents: ResourceContents) -> Part {
    match contents {
        ResourceContents::TextResourceContents { uri, text, .. } => Part::Text(format!("{uri}:\n{text}")),
        ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
            // Servers send any file as a blob, also one that the model could read.
            let bytes = BASE64_STANDARD.decode(&blob).ok().filter(|bytes| !bytes.starts_with(b"%PDF"));
            match bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|text| !text.contains('\0')) {
                Some(text) => Part::Text(format!("{uri}:\n{text}")),
                None => Part::Binary { mime: mime_type.unwrap_or("application/octet-stream".into()), base64: blob },
            }
        }
        _ => Part::Text(UNKNOWN_CONTENT.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn structured_content_is_added_unless_the_text_holds_it() {
        for (text, content, parts) in [
            ("Found 2 rows.", json!({"rows": [1, 2]}), 2),
            ("{\"a\": 1}", json!({"a": 1, "b": 2}), 2),
            ("{\n  \"b\": 2,\n  \"a\": 1\n}", json!({"a": 1, "b": 2}), 1),
            ("Here: {\"a\":1}", json!({"a": 1}), 1),
            ("plain", json!({"result": "plain"}), 1),
            ("3", json!({"result": 3}), 1),
        ] {
            let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": content});
            assert_eq!(reply(serde_json::from_value(result).unwrap()).parts.len(), parts, "{text}");
        }
    }
}
