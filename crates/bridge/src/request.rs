//! What a host sends, and the handshake.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sprag_config::NonokaSettings;
use sprag_core::{Contract, Format, Limits, TooManyValues, ToolSpec, has_too_many_values};

use crate::error::BridgeError;

const VERSION: &str = "1.2";
/// The version that is acknowledged to a host that asked for nothing newer.
const BASE_VERSION: &str = "1.1";
const CAPABILITIES: [&str; 13] = [
    "external_tool_receipts",
    "persistent_runtime_limits",
    "termination_reasons",
    "tool_approval_resume",
    "typed_verification_receipts",
    "host_history",
    "reasoning",
    "waiting",
    "attachments",
    "structured_output",
    "engine_verification",
    "request_usage",
    "compaction_purpose",
];
const DEFAULT_RESULT_BYTES: usize = 256 << 10;

pub(crate) enum Request {
    Chat(Box<Chat>),
    Cancel,
}

#[derive(Deserialize)]
pub(crate) struct Chat {
    protocol: Protocol,
    pub(crate) messages: Vec<Message>,
    #[serde(default)]
    pub(crate) purpose: Purpose,
    pub(crate) session_id: Option<String>,
    #[serde(default)]
    pub(crate) new_session: bool,
    pub(crate) cwd: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) temperature: Option<f64>,
    #[serde(default)]
    tools: Vec<Tool>,
    #[serde(default)]
    external_mcp_servers: Vec<Extension>,
    #[serde(default)]
    external_skills: Vec<Extension>,
    local_tools: Option<bool>,
    pub(crate) history: Option<History>,
    schema: Option<Value>,
    max_turns: Option<NonZeroU32>,
    tool_budget: Option<NonZeroU32>,
    timeout_seconds: Option<f64>,
    wall_timeout_seconds: Option<f64>,
    max_total_tokens: Option<NonZeroU64>,
    max_cost_usd: Option<f64>,
    max_context_bytes: Option<NonZeroU64>,
    max_external_result_bytes: Option<NonZeroUsize>,
    #[serde(default)]
    require_workspace_mutation: bool,
    #[serde(default)]
    require_observed_effect: bool,
    #[serde(default)]
    require_focused_verification: bool,
    verify_command: Option<String>,
    verification_enforcement: Option<Enforcement>,
    max_completion_corrections: Option<u32>,
    pub(crate) request_id: Option<Value>,
    /// From the file that `--config` names.
    #[serde(skip)]
    instructions: Option<String>,
}

#[derive(Deserialize)]
struct Protocol {
    version: String,
    required_capabilities: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    #[default]
    Chat,
    Title,
    Compaction,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum History {
    Full,
    Latest,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Enforcement {
    Strict,
    Advisory,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

/// An MCP server or a skill of the host's.
#[derive(Deserialize)]
struct Extension {
    tools: Option<Vec<Tool>>,
    system_prompt: Option<String>,
    activation_prompt: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) role: Role,
    content: Option<String>,
    pub(crate) tool_calls: Option<Vec<ToolCall>>,
    pub(crate) tool_call_id: Option<String>,
    pub(crate) result: Option<Value>,
    pub(crate) attachments: Option<Vec<Attachment>>,
}

impl Message {
    pub(crate) fn text(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// JSON text, or the object itself.
    #[serde(default)]
    arguments: Value,
}

impl ToolCall {
    pub(crate) fn input(&self) -> String {
        self.arguments.as_str().map_or_else(|| self.arguments.to_string(), Into::into)
    }
}

#[derive(Deserialize)]
pub(crate) struct Attachment {
    pub(crate) mime: String,
    pub(crate) name: Option<String>,
    pub(crate) url: String,
}

impl Request {
    pub(crate) fn parse(mut line: Vec<u8>) -> Result<Self, BridgeError> {
        sprag_core::repair_surrogates(&mut line);
        let mut fields: Map<String, Value> = serde_json::from_slice(&line)
            .map_err(|error| BridgeError::new("invalid_json", format!("the line is not a JSON object: {error}")))?;
        fields.retain(|_, value| !value.is_null());
        match fields.get("type").and_then(Value::as_str) {
            Some("cancel") => Ok(Self::Cancel),
            Some("chat") => {
                // The protocol is checked first: under another version, the other fields may mean anything.
                Protocol::negotiate(fields.get("protocol"))?;
                let chat: Box<Chat> =
                    serde_path_to_error::deserialize(Value::Object(fields)).map_err(BridgeError::invalid)?;
                let mut calls = chat.messages.iter().flat_map(|message| message.tool_calls.iter().flatten());
                // The line's own limit does not see into strings.
                if calls.any(|call| call.arguments.as_str().is_some_and(|json| has_too_many_values(json.as_bytes()))) {
                    return Err(BridgeError::invalid(format!("a call's `arguments` hold {TooManyValues}; send fewer")));
                }
                let not_positive = "`timeout_seconds`, `wall_timeout_seconds` and `max_cost_usd` must be above zero";
                if chat.limits().is_valid() { Ok(Self::Chat(chat)) } else { Err(BridgeError::invalid(not_positive)) }
            }
            _ => Err(BridgeError::invalid("`type` must be \"chat\" or \"cancel\"")),
        }
    }
}

impl Protocol {
    fn negotiate(field: Option<&Value>) -> Result<(), BridgeError> {
        let Some(protocol) = field.and_then(|field| Self::deserialize(field).ok()) else {
            let message = format!("send `protocol`, such as {{\"version\": \"{VERSION}\"}}");
            return Err(
                BridgeError::new("protocol_contract_required", message).with(json!({"supported_version": VERSION}))
            );
        };
        let missing: Vec<_> = protocol.required().filter(|name| !CAPABILITIES.contains(name)).collect();
        if protocol.version.split('.').next() == Some("1") && missing.is_empty() {
            return Ok(());
        }
        let details = json!({
            "requested_version": protocol.version, "supported_version": VERSION,
            "missing_capabilities": missing, "supported_capabilities": CAPABILITIES,
        });
        let message = format!(
            "Sprag speaks protocol {VERSION}, which is not what the host requires; upgrade the older of the two"
        );
        Err(BridgeError::new("protocol_incompatible", message).with(details))
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        self.required_capabilities.iter().flatten().map(String::as_str)
    }
}

impl Chat {
    pub(crate) fn ack(&self) -> Value {
        let minor = self.protocol.version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let (version, own) = (if minor > Some(1) { VERSION } else { BASE_VERSION }, env!("CARGO_PKG_VERSION"));
        json!({"type": "protocol_ack", "version": version, "capabilities": CAPABILITIES, "cli_version": own, "framework_version": own})
    }

    pub(crate) fn requires(&self, capability: &str) -> bool {
        self.protocol.required().any(|name| name == capability)
    }

    fn extensions(&self) -> impl Iterator<Item = &Extension> {
        self.external_mcp_servers.iter().chain(&self.external_skills)
    }

    /// Sorted, so that the order in which a host's servers connected does not break the prompt cache.
    pub(crate) fn host_tools(&self) -> Vec<ToolSpec> {
        let spec = |tool: &Tool| ToolSpec {
            name: tool.name.clone(),
            description: tool.description.clone().unwrap_or_default(),
            parameters: tool.parameters.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}})),
        };
        let mut tools: Vec<_> =
            self.tools.iter().chain(self.extensions().flat_map(|it| it.tools.iter().flatten())).map(spec).collect();
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        tools
    }

    /// Adds what nonoka's settings say about a request. The engine reads the rest of them itself.
    pub(crate) fn apply(&mut self, nonoka: NonokaSettings) {
        // A host whose tools are all denied must not get Sprag's instead.
        self.local_tools = Some(!self.is_hosted());
        let of_extensions = self.external_mcp_servers.iter_mut().chain(&mut self.external_skills);
        for tools in of_extensions.filter_map(|it| it.tools.as_mut()).chain([&mut self.tools]) {
            tools.retain(|tool| !nonoka.denies(&tool.name));
        }
        // Results that come without a system prompt leave the session with the one that it has.
        let is_prompt = self.messages.last().is_some_and(|message| message.role == Role::User);
        self.instructions = nonoka.system_prompt.filter(|_| is_prompt || self.system().is_some());
    }

    pub(crate) fn is_hosted(&self) -> bool {
        self.local_tools == Some(false) || !self.host_tools().is_empty()
    }

    pub(crate) fn system(&self) -> Option<String> {
        let own = self.messages.iter().filter(|message| message.role == Role::System).map(Message::text);
        let skills =
            self.extensions().flat_map(|it| [&it.system_prompt, &it.activation_prompt]).flatten().map(String::as_str);
        Some(own.chain(skills).chain(self.instructions.as_deref()).collect::<Vec<_>>().join("\n\n"))
            .filter(|system| !system.trim().is_empty())
    }

    pub(crate) fn format(&self) -> Option<Format> {
        self.schema.clone().map(|schema| Format { schema, repairs: Format::DEFAULT_REPAIRS })
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            max_steps: self.max_turns.map(Into::into),
            max_tool_calls: self.tool_budget.map(Into::into),
            max_tokens: self.max_total_tokens.map(Into::into),
            max_cost_usd: self.max_cost_usd,
            max_seconds: self.wall_timeout_seconds,
            max_model_seconds: self.timeout_seconds,
            max_context_bytes: self.max_context_bytes.map(Into::into),
        }
    }

    pub(crate) fn contract(&self) -> Option<Contract> {
        let contract = Contract {
            require_change: self.require_workspace_mutation,
            require_effect: self.require_observed_effect,
            require_check: self.require_focused_verification,
            verify: self.verify_command.clone(),
            max_corrections: self.max_completion_corrections.unwrap_or(1),
            advisory: self.verification_enforcement == Some(Enforcement::Advisory),
            needs_permission: false,
        };
        (contract.require_change || contract.require_effect || contract.require_check || contract.verify.is_some())
            .then_some(contract)
    }

    pub(crate) fn max_result_bytes(&self) -> usize {
        self.max_external_result_bytes.map_or(DEFAULT_RESULT_BYTES, Into::into)
    }
}
