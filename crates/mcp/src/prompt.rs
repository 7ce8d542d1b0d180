//! A server's prompts, which users call as slash commands.

use futures_util::TryFutureExt;
use rmcp::model::{self, ClientRequest, GetPromptRequest, GetPromptRequestParams, Role, ServerResult};
use serde_json::{Map, Value};
use sprag_core::shortened;
use tokio_util::sync::CancellationToken;

use crate::elicitation::Nobody;
use crate::exchange::Continuation;
use crate::{Connection, McpError, Part, listing, tool};

const MAX_DESCRIPTION_CHARS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    pub server: String,
    /// `SERVER:PROMPT`
    pub command: String,
    pub description: String,
    pub arguments: Vec<PromptArgument>,
    /// Claude Code's name for the command.
    alias: String,
    own_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PromptArgument {
    pub name: String,
    pub is_required: bool,
}

/// Whether a command would be one of this server's prompts, which can be told without starting it.
pub fn is_command_of(server: &str, command: &str) -> bool {
    names(server, "").iter().any(|prefix| command.starts_with(prefix))
}

fn names(server: &str, prompt: &str) -> [String; 2] {
    let one_word = |name: String| name.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    [format!("{server}:{prompt}"), format!("mcp__{server}__{prompt}")].map(one_word)
}

impl Prompt {
    fn new(server: &str, listed: model::Prompt) -> Self {
        let argument =
            |it: model::PromptArgument| PromptArgument { name: it.name, is_required: it.required == Some(true) };
        let [command, alias] = names(server, &listed.name);
        Self {
            server: server.into(),
            command,
            alias,
            description: shortened(&listed.description.or(listed.title).unwrap_or_default(), MAX_DESCRIPTION_CHARS),
            arguments: listed.arguments.into_iter().flatten().map(argument).collect(),
            own_name: listed.name,
        }
    }

    pub fn is_called(&self, command: &str) -> bool {
        self.command == command || self.alias == command
    }

    /// Such as `table [limit]`.
    pub fn usage(&self) -> String {
        let word = |it: &PromptArgument| if it.is_required { it.name.clone() } else { format!("[{}]", it.name) };
        format!("{:.MAX_DESCRIPTION_CHARS$}", Vec::from_iter(self.arguments.iter().map(word)).join(" "))
    }
}

impl Connection {
    pub async fn prompts(&self) -> Result<Vec<Prompt>, McpError> {
        if self.capabilities().prompts.is_none() {
            return Ok(Vec::new());
        }
        let page = |at| self.peer.list_prompts(at).map_ok(|page| (page.prompts, page.next_cursor));
        let listed = listing::list(self.list_timeout(), page).await.map_err(|error| self.unavailable(error))?;
        Ok(listed.items.into_iter().map(|prompt| Prompt::new(&self.name, prompt)).collect())
    }

    /// `values` go to the arguments in order. No turn is running yet, so a question of the server's is declined.
    pub async fn fill(&self, prompt: &Prompt, values: Vec<String>) -> Result<Vec<Part>, McpError> {
        let given = prompt.arguments.iter().zip(values).filter(|(it, value)| it.is_required || !value.is_empty());
        let arguments: Map<_, _> = given.map(|(it, value)| (it.name.clone(), Value::from(value))).collect();
        let request = |Continuation { responses, state }| {
            let mut params = GetPromptRequestParams::new(&prompt.own_name).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            ClientRequest::GetPromptRequest(GetPromptRequest::new(params))
        };
        let ServerResult::GetPromptResult(result) = self.exchange(request, &Nobody, &CancellationToken::new()).await?
        else {
            return Err(self.unanswered("its answer is not a prompt"));
        };
        // All of it becomes one message of the user's, so a dialogue needs its speakers named.
        let is_dialogue = result.messages.iter().any(|message| message.role != Role::User);
        let parts = result.messages.into_iter().flat_map(|message| {
            let speaker = if message.role == Role::User { "User:" } else { "Assistant:" };
            is_dialogue.then(|| Part::Text(speaker.into())).into_iter().chain([tool::part(message.content)])
        });
        Ok(parts.collect())
    }
}
