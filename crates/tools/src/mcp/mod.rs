//! The tools of MCP servers. Whether one is called directly or through `mcp_call`, it is judged under its own name.

mod offer;
mod result;
mod search;

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use sprag_core::{Action, Call, CallId, Intent, Need, Outcome, Subject};
use sprag_mcp::{Asker, Server, prefix_of};
use tokio_util::sync::CancellationToken;

pub use self::offer::McpOffer;
use crate::arguments::{UnknownArguments, unquote};
use crate::input::parse;
use crate::spec::{MCP_CALL, MCP_SEARCH};
use crate::{ToolError, Tools, kind_of};

/// The permission that can deny any server's tools. Its patterns are their names.
const ANY: &str = "mcp";
const BLANKETS: [&str; 2] = [ANY, sprag_config::LISTED_MCP];

pub(crate) enum Request {
    Search(search::Search),
    Call(ToolCall),
}

#[derive(Deserialize)]
pub(crate) struct ToolCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl Request {
    /// `None` if the call is not for a server.
    pub(crate) fn of(call: &Call, tools: &Tools) -> Result<Option<Self>, ToolError> {
        Ok(Some(match &*call.tool {
            name if tools.mcp.is_empty() || kind_of(name).is_some() => return Ok(None),
            MCP_SEARCH => Self::Search(parse(call)?),
            MCP_CALL => Self::Call(parse(call)?),
            name if tools.owners(name).is_empty() => return Ok(None),
            name => Self::Call(ToolCall { name: name.into(), arguments: parse(call)? }),
        }))
    }

    pub(crate) fn needs(&self, tools: &Tools) -> Result<Vec<Need>, ToolError> {
        match self {
            // It shows only what the rules allow, like the list of tools in a request.
            Self::Search(_) => Ok(Vec::new()),
            Self::Call(ToolCall { name, .. }) if tools.owners(name).is_empty() => Err(no_such_tool(name)),
            Self::Call(ToolCall { name, .. }) if tools.bans(name) => {
                let denial = || sprag_core::denial(ANY, &format!("{name:.200}"));
                Err(ToolError::new(tools.own_refusal(ANY).unwrap_or_else(denial)))
            }
            Self::Call(ToolCall { name, arguments }) => {
                // Nobody should be asked about a call that will be refused.
                let known = tools.owners(name).into_iter().find_map(|server| server.known_tools()?.get(name).cloned());
                let unknown =
                    known.filter(|_| tools.may_use(name)).and_then(|it| UnknownArguments::of(arguments, &it.spec));
                unknown.map_or(Ok(()), |unknown| unknown.check())?;
                let blanket = (tools.blanket(ANY, name) == Action::Ask).then(|| Need::new(ANY, name, name));
                Ok([Need::new(name, "*", "*")].into_iter().chain(blanket).collect())
            }
        }
    }

    pub(crate) fn intent(&self) -> Intent {
        match self {
            Self::Search(_) => Intent::Internal,
            Self::Call(_) => Intent::External,
        }
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        id: CallId,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        match self {
            Self::Search(search) => {
                Ok(cancel.run_until_cancelled(search.run(tools)).await.unwrap_or_else(Outcome::not_run))
            }
            Self::Call(call) => call.run(tools, id, asker, cancel).await,
        }
    }
}

impl ToolCall {
    async fn run(
        self,
        tools: &Tools,
        id: CallId,
        asker: &dyn Asker,
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let find = async {
            for server in tools.owners(&self.name) {
                let connection =
                    server.connect().await.map_err(|error| ToolError::caused_by(format!("Not run: {error}"), error))?;
                if let Some(tool) = connection.tools().await.get(&self.name).cloned() {
                    return Ok((connection, tool));
                }
            }
            Err(no_such_tool(&self.name))
        };
        let Some(found) = cancel.run_until_cancelled(find).await else { return Ok(Outcome::not_run()) };
        let (connection, tool) = found?;
        // No server starts before its call is permitted, so this may be the first sight of the schema.
        let mut arguments = Value::Object(self.arguments);
        unquote(&mut arguments, &tool.spec.parameters);
        let mut arguments: Map<String, Value> = serde_json::from_value(arguments)?;
        let unknown = UnknownArguments::of(&arguments, &tool.spec);
        if let Some(unknown) = &unknown {
            unknown.check()?;
            arguments.retain(|key, _| !unknown.keys.contains(key));
        }
        let mut outcome = match connection.call(&tool, arguments, asker, cancel).await {
            Ok(reply) => tools.blocking(move |tools| Ok(result::of_reply(reply, tools, &id))).await?,
            Err(error) => result::of_error(&error),
        };
        outcome.text.extend(unknown.map(|unknown| unknown.note()));
        Ok(outcome)
    }
}

fn no_such_tool(name: &str) -> ToolError {
    ToolError::new(format!("There is no tool {name:.80}. The server has none of that name."))
}

impl Tools {
    /// The servers that may have a tool of this name, the closest match first.
    pub(crate) fn owners(&self, tool: &str) -> Vec<&Arc<Server>> {
        let mut owners: Vec<_> = self.mcp.iter().filter(|server| tool.starts_with(&prefix_of(server.name()))).collect();
        owners.sort_by_key(|server| Reverse(server.name().len()));
        owners
    }

    /// Only rules that name the permission count here, so that `"*": "deny"` can still be followed by a tool's own allow.
    fn blanket(&self, permission: &str, tool: &str) -> Action {
        self.policy.filtered(|rule| rule.permission == permission).action(permission, &Subject::exact(tool), &[])
    }

    fn bans(&self, tool: &str) -> bool {
        BLANKETS.iter().any(|permission| self.blanket(permission, tool) == Action::Deny)
    }

    fn may_use(&self, tool: &str) -> bool {
        self.policy.may_ever(tool) && !self.bans(tool)
    }

    /// The servers of which the rules leave some tool, as far as can be told without starting them.
    pub fn mcp_in_reach(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.mcp.iter().filter(|server| {
            let (prefix, rules) = (prefix_of(server.name()), self.policy.rules().iter());
            let mut named =
                rules.map(|rule| if BLANKETS.contains(&&*rule.permission) { &rule.pattern } else { &rule.permission });
            self.may_use(&format!("{prefix}*")) || named.any(|name| name.starts_with(&prefix) && self.may_use(name))
        })
    }
}
