//! What the native API accepts.

use std::num::NonZeroU32;

use serde::Deserialize;
use sprag_core::{Format, MessageId, MessageOptions, ModelId, NativeRule, ProjectId};
use sprag_engine::NewMessage;
use utoipa::{IntoParams, ToSchema};

use super::enums::{Action, Mode, Scope};

#[derive(Deserialize, ToSchema)]
pub(super) struct OpenProject {
    /// A folder on the server's machine.
    pub(super) path: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateSession {
    #[schema(value_type = String, pattern = "^[A-Za-z0-9][A-Za-z0-9_.:-]*$", max_length = 128)]
    pub(super) project_id: ProjectId,
    /// `plan` by default.
    pub(super) mode: Option<Mode>,
    /// `provider/model`; the settings' model by default.
    #[schema(value_type = Option<String>, pattern = "^[^/]+/.+")]
    pub(super) model: Option<ModelId>,
    #[schema(max_items = 10000)]
    pub(super) rules: Option<Vec<Rule>>,
    pub(super) limits: Option<Limits>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// A tool, a kind of tool, a permission, or `*`.
    tool: String,
    /// `*` by default.
    pattern: Option<String>,
    action: Action,
    /// `session` by default.
    scope: Option<Scope>,
}

impl From<Rule> for NativeRule {
    fn from(rule: Rule) -> Self {
        Self {
            tool: rule.tool,
            pattern: rule.pattern.unwrap_or_else(|| "*".into()),
            action: rule.action.into(),
            scope: rule.scope.map(Into::into).unwrap_or_default(),
        }
    }
}

/// Limits on each turn, with its subagents.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Model calls.
    #[schema(value_type = Option<u32>, minimum = 1, format = "uint32", maximum = 4294967295u32)]
    max_steps: Option<NonZeroU32>,
    #[schema(format = "uint32", maximum = 4294967295u32)]
    max_tool_calls: Option<u32>,
    #[schema(format = "uint64", maximum = 18446744073709551615u64)]
    max_tokens: Option<u64>,
    #[schema(exclusive_minimum = 0)]
    max_cost_usd: Option<f64>,
    #[schema(exclusive_minimum = 0)]
    max_seconds: Option<f64>,
    /// For each model request.
    #[schema(exclusive_minimum = 0)]
    max_model_seconds: Option<f64>,
    /// For each model request.
    #[schema(format = "uint64", maximum = 18446744073709551615u64)]
    max_context_bytes: Option<u64>,
}

impl From<Limits> for sprag_core::Limits {
    fn from(limits: Limits) -> Self {
        let Limits {
            max_steps,
            max_tool_calls,
            max_tokens,
            max_cost_usd,
            max_seconds,
            max_model_seconds,
            max_context_bytes,
        } = limits;
        let max_steps = max_steps.map(Into::into);
        Self { max_steps, max_tool_calls, max_tokens, max_cost_usd, max_seconds, max_model_seconds, max_context_bytes }
    }
}

/// What must be true before an answer counts.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    require_change: Option<bool>,
    /// A command that must exit with 0. It needs no permission.
    #[schema(pattern = r"\S")]
    verify: Option<String>,
    /// 2 by default.
    #[schema(maximum = 20)]
    max_corrections: Option<u32>,
    /// In the end, warn instead of failing.
    advisory: Option<bool>,
}

impl From<Contract> for sprag_core::Contract {
    fn from(contract: Contract) -> Self {
        let default = Self::default();
        Self {
            require_change: contract.require_change == Some(true),
            verify: contract.verify,
            max_corrections: contract.max_corrections.unwrap_or(default.max_corrections),
            advisory: contract.advisory == Some(true),
            ..default
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ListSessions {
    #[param(value_type = Option<String>, pattern = "^[A-Za-z0-9][A-Za-z0-9_.:-]*$", max_length = 128)]
    pub(super) project_id: Option<ProjectId>,
    /// The `next` of the previous page.
    pub(super) cursor: Option<String>,
    /// 50 by default.
    #[param(minimum = 1, maximum = 200)]
    pub(super) limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SendMessage {
    #[schema(pattern = r"\S")]
    pub(super) text: String,
    /// An idempotency key: the same id is accepted once, however often it is sent.
    #[schema(value_type = Option<String>, pattern = "^[A-Za-z0-9][A-Za-z0-9_.:-]*$", max_length = 128)]
    pub(super) id: Option<MessageId>,
    /// Stays in force for later messages.
    pub(super) mode: Option<Mode>,
    /// Stays in force for later messages.
    #[schema(value_type = Option<String>, pattern = "^[^/]+/.+")]
    pub(super) model: Option<ModelId>,
    /// A JSON Schema that the answer must fit. The answer is then the message's `structured`.
    pub(super) schema: Option<serde_json::Value>,
    /// The default agent by default.
    pub(super) agent: Option<String>,
    /// The reasoning effort, such as `high`, or another of the model's variants.
    pub(super) variant: Option<String>,
    pub(super) limits: Option<Limits>,
    pub(super) contract: Option<Contract>,
    /// Reach the running turn's next request, instead of queueing. Its calls that have not started are not run.
    /// A message to `/tasks` always does.
    pub(super) steer: Option<bool>,
}

impl From<SendMessage> for NewMessage {
    fn from(body: SendMessage) -> Self {
        let options = MessageOptions {
            format: body.schema.map(|schema| Format { schema, repairs: Format::DEFAULT_REPAIRS }),
            agent: body.agent,
            variant: body.variant,
            contract: body.contract.map(Into::into),
            ..MessageOptions::default()
        };
        let new = Self {
            id: body.id,
            mode: body.mode.map(Into::into),
            model: body.model,
            options,
            limits: body.limits.map(Into::into).unwrap_or_default(),
            ..Self::acknowledged(body.text)
        };
        if body.steer == Some(true) { new.steering() } else { new }
    }
}

#[derive(Deserialize, ToSchema)]
pub(super) struct Respond {
    pub(super) decision: Decision,
    /// With `deny`: passed on to the model.
    pub(super) reason: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decision {
    AllowOnce,
    AllowRule,
    Deny,
}

impl Decision {
    pub(super) fn with(self, reason: Option<String>) -> sprag_engine::Decision {
        match self {
            Self::AllowOnce => sprag_engine::Decision::AllowOnce,
            Self::AllowRule => sprag_engine::Decision::AllowRule,
            Self::Deny => sprag_engine::Decision::Deny { reason },
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Undo {
    /// Also take back files that changed while a command ran, where it is not known who changed them.
    #[serde(default)]
    pub(super) unattributed: bool,
    /// Undo only if this message's turn is the latest in effect, so that sending this again takes back no other.
    #[schema(value_type = Option<String>, pattern = "^[A-Za-z0-9][A-Za-z0-9_.:-]*$", max_length = 128)]
    pub(super) message_id: Option<MessageId>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct GetSession {
    /// With `false`, `messages` is empty. That is for a client that has them from the updates.
    pub(super) messages: Option<bool>,
}
