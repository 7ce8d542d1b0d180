//! Arguments that a tool does not have. One that may be meant to change what happens, such as `cwd` or `dry_run`,
//! stops a call that has effects. Any other is named with the result.

use serde_json::{Map, Value};
use sprag_core::{Call, ToolKind, ToolSpec};

use super::names::means;
use super::quoted::Shape;
use crate::spec::{MCP_CALL, MCP_SEARCH};
use crate::{ToolError, Tools, kind_of, mcp, specs};

/// Where models say why they make a call.
const REMARKS: [&str; 7] =
    ["description", "explanation", "reason", "justification", "thought", "rationale", "instruction"];
const MAX_NAMED: usize = 10;

pub(crate) struct UnknownArguments {
    pub(crate) keys: Vec<String>,
    /// What the model is told of them.
    text: String,
    stops_call: bool,
}

impl UnknownArguments {
    /// `None` if there are none, or if the schema invites other arguments or lists none at all.
    pub(crate) fn of(arguments: &Map<String, Value>, tool: &ToolSpec) -> Option<Self> {
        let parts = Shape::of(&tool.parameters, vec![&tool.parameters]).parts;
        let known: Vec<_> = parts.iter().filter_map(|part| part["properties"].as_object()).flatten().collect();
        let is_closed = |part: &&Value| part["additionalProperties"] == false;
        let is_open = |part: &&Value| {
            part.get("patternProperties").is_some() || (part.get("additionalProperties").is_some() && !is_closed(part))
        };
        if parts.iter().any(is_open) || (known.is_empty() && !parts.iter().any(is_closed)) {
            return None;
        }
        // OpenCode's clients show a command's description, so it is not lost.
        let is_known =
            |key: &str| known.iter().any(|(name, _)| *name == key) || (tool.name == "bash" && key == "description");
        let unknown: Vec<_> = arguments.iter().filter(|(key, _)| !is_known(key)).collect();
        unknown.first()?;

        let meant = |key: &str| known.iter().map(|(name, _)| *name).find(|name| means(key, name));
        let is_harmless = |(key, value): &(&String, &Value)| {
            // Every switch of Sprag's own tools is off by default.
            let is_default = **value == false && meant(key).is_some() && kind_of(&tool.name).is_some();
            value.is_null() || is_default || (value.is_string() && REMARKS.contains(&key.as_str()))
        };
        let only_looks =
            kind_of(&tool.name) == Some(ToolKind::Read) || ["todowrite", MCP_SEARCH].contains(&&*tool.name);
        // A question's result is a person's answer, and carries no note.
        let stops_call = tool.name == "question" || !(only_looks || unknown.iter().all(is_harmless));

        let describe = |(key, _): &(&String, &Value)| match meant(key) {
            Some(name) => format!("`{key:.80}` (did you mean `{name}`?)"),
            None => format!("`{key:.80}`"),
        };
        let named: Vec<_> = unknown.iter().take(MAX_NAMED).map(describe).collect();
        let names: Vec<_> = known.iter().map(|(name, _)| name.as_str()).collect();
        let takes = if names.is_empty() { "none".into() } else { names.join(", ") };
        let text = format!("{} has no argument {}. It takes: {takes:.2000}.", tool.name, named.join(" or "));
        Some(Self { keys: unknown.into_iter().map(|(key, _)| key.clone()).collect(), text, stops_call })
    }

    /// The fields of listed items, such as of a question. Only for Sprag's own tools: a server gets its items whole.
    fn in_items(arguments: &Map<String, Value>, schema: &Value, tool: &str) -> Option<Self> {
        arguments.iter().find_map(|(key, list)| {
            let schema = schema["properties"][key].get("items")?;
            let known = schema["properties"].as_object()?;
            list.as_array()?.iter().filter_map(Value::as_object).find_map(|item| {
                let mut unknown = item.keys().filter(|field| !known.contains_key(*field)).peekable();
                if unknown.peek().is_none() {
                    return Self::in_items(item, schema, tool);
                }
                let named: Vec<_> = unknown.take(MAX_NAMED).map(|field| format!("`{field:.80}`")).collect();
                let takes = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
                let text = format!("{tool}'s `{key}` have no field {}. They take: {takes}.", named.join(" or "));
                Some(Self { keys: Vec::new(), text, stops_call: tool == "question" })
            })
        })
    }

    pub(crate) fn check(&self) -> Result<(), ToolError> {
        if self.stops_call { Err(ToolError::new(format!("Not run: {} Call it again.", self.text))) } else { Ok(()) }
    }

    /// For the end of a result.
    pub(crate) fn note(&self) -> String {
        format!("\n<note>{} The call ran without the rest.</note>", self.text)
    }
}

impl Tools {
    /// Those of one of Sprag's own tools. A server's tools are in `mcp`.
    pub(crate) fn unknown_arguments(&self, call: &Call) -> Option<UnknownArguments> {
        let on_demand = [MCP_SEARCH, MCP_CALL].contains(&&*call.tool).then(|| self.mcp_offer_on_demand());
        let mut own = specs().iter().chain(on_demand.iter().flat_map(|offer: &mcp::McpOffer| &offer.specs));
        let tool = own.find(|tool| tool.name == call.tool)?;
        let arguments = serde_json::from_str(&call.arguments).ok()?;
        UnknownArguments::of(&arguments, tool)
            .or_else(|| UnknownArguments::in_items(&arguments, &tool.parameters, &tool.name))
    }

    /// What to add to the result of a call that ran without some of its arguments.
    pub fn note_on_arguments(&self, call: &Call) -> Option<String> {
        self.unknown_arguments(call).map(|unknown| unknown.note())
    }
}
