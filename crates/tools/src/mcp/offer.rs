//! Chooses which tools go into a session's stored list. All the others, and any that come later, are found on demand.

use futures_util::future::join_all;
use serde_json::{Value, json};
use sprag_core::ToolSpec;
use sprag_mcp::{McpError, Server, Tool};

use crate::spec::{MCP_CALL, MCP_SEARCH};
use crate::{Tools, kind_of};

/// A server's tools are listed only if all of them fit in what is left of these.
const MAX_LISTED_TOOLS: usize = 40;
const MAX_LISTED_BYTES: usize = 24 * 1024;
/// The smallest limit among the vendors.
const MAX_NAME_BYTES: usize = 64;

#[derive(Default)]
pub struct McpOffer {
    pub specs: Vec<ToolSpec>,
    /// One for each server that did not start.
    pub warnings: Vec<String>,
}

impl Tools {
    /// Starts the servers, and lists as many of their tools as fit.
    pub async fn mcp_offer(&self) -> McpOffer {
        let (mut listed, mut warnings) = (Vec::<ToolSpec>::new(), Vec::new());
        for found in self.mcp_tools().await {
            let Ok(tools) = found.map_err(|error| warnings.push(error.to_string())) else { continue };
            let mut specs: Vec<_> = tools.into_iter().filter(|tool| !tool.is_on_demand).map(|tool| tool.spec).collect();
            specs.retain(|spec| is_portable(spec) && listed.iter().all(|other| other.name != spec.name));
            let bytes: usize = listed.iter().chain(&specs).map(|spec| json!(spec).to_string().len()).sum();
            if listed.len() + specs.len() <= MAX_LISTED_TOOLS && bytes <= MAX_LISTED_BYTES {
                listed.extend(specs);
            }
        }
        McpOffer { specs: [listed, self.mcp_offer_on_demand().specs].concat(), warnings }
    }

    /// Starts nothing.
    pub fn mcp_offer_on_demand(&self) -> McpOffer {
        let servers: Vec<_> = self.mcp_in_reach().map(|server| server.name()).collect();
        if servers.is_empty() {
            return McpOffer::default();
        }
        let search = ToolSpec {
            name: MCP_SEARCH.into(),
            description: format!(
                "Find more tools, with their parameters, on these MCP servers: {}. An empty query lists their names.",
                servers.join(", ")
            ),
            parameters: json!({"type": "object", "required": ["query"], "properties": {
                "query": {"type": "string", "description": "A few keywords, or a tool's name"},
            }}),
        };
        let call = ToolSpec {
            name: MCP_CALL.into(),
            description: format!("Call a tool that {MCP_SEARCH} found."),
            parameters: json!({"type": "object", "required": ["name"], "properties": {
                "name": {"type": "string"},
                "arguments": {"type": "object", "description": "As its parameters say", "additionalProperties": true},
            }}),
        };
        McpOffer { specs: vec![search, call], warnings: Vec::new() }
    }

    /// What the rules leave of each server's tools. Servers start together, and are reported in the order of their names.
    pub(super) async fn mcp_tools(&self) -> Vec<Result<Vec<Tool>, McpError>> {
        let mut asked = Vec::new();
        for server in self.mcp_in_reach() {
            asked.push(self.tools_of(server));
        }
        join_all(asked).await
    }

    async fn tools_of(&self, server: &Server) -> Result<Vec<Tool>, McpError> {
        let tools = server.connect().await?.tools().await;
        Ok(tools.values().filter(|tool| self.may_use(&tool.spec.name)).cloned().collect())
    }
}

/// One tool that a vendor refuses would fail every request of the session.
fn is_portable(ToolSpec { name, parameters, .. }: &ToolSpec) -> bool {
    let is_taken = kind_of(name).is_some() || name == MCP_SEARCH || name == MCP_CALL;
    let is_valid = name.len() <= MAX_NAME_BYTES && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let is_plain = ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|key| parameters.get(key).is_none());
    !is_taken && is_valid && is_plain && !has_bare_array(parameters) && !has_odd_property(parameters)
}

/// Anthropic takes only letters, digits, `_`, `.` and `-` in a property's name, so not `$filter` or `page[size]`.
fn has_odd_property(schema: &Value) -> bool {
    let is_plain = |name: &String| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    match schema {
        Value::Object(keywords) => keywords.iter().any(|(keyword, value)| match (&**keyword, value) {
            ("properties", Value::Object(properties)) => {
                properties.iter().any(|(name, property)| !is_plain(name) || has_odd_property(property))
            }
            _ => has_odd_property(value),
        }),
        Value::Array(items) => items.iter().any(has_odd_property),
        _ => false,
    }
}

fn has_bare_array(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => {
            (schema["type"] == "array" && !schema["items"].is_object()) || keys.values().any(has_bare_array)
        }
        Value::Array(items) => items.iter().any(has_bare_array),
        _ => false,
    }
}
