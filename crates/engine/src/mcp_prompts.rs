//! The prompts of MCP servers, as slash commands.

use std::sync::Arc;

use futures_util::future::join_all;
use sprag_config::{Settings, split_arguments};
use sprag_core::{Invocation, Mask};
use sprag_mcp::{Connection, McpError, Part, Prompt, Server, is_command_of};

use crate::attachment::is_media;
use crate::mcp::Attached;
use crate::{Attachment, Catalog, Engine, Error, NewMessage, SessionHandle};

/// How many of a server's prompts an error names.
const MAX_NAMED: usize = 20;

impl Engine {
    /// Whether a command's name begins with that of one of the folder's servers. Starts nothing.
    pub fn is_mcp_prompt(&self, directory: &str, command: &str) -> bool {
        let has_owner = |settings: Settings| settings.mcp.keys().any(|server| is_command_of(server, command));
        self.settings(directory).is_ok_and(has_owner)
    }

    /// Starts a folder's servers, unless they are running, and lists their prompts. One that fails has none.
    pub async fn mcp_prompts(&self, directory: &str, principal: Option<String>) -> Result<Vec<Prompt>, Error> {
        let Some((servers, mask)) = self.hold_folders_mcp(directory, &self.mcp_settings(directory, principal)?) else {
            return Ok(Vec::new());
        };
        let listed = join_all(servers.iter().map(|server| prompts_of(server))).await;
        let mut prompts: Vec<_> = listed.into_iter().flatten().flat_map(|(_, prompts)| prompts).collect();
        mask.hide_all(prompts.iter_mut().map(|prompt| &mut prompt.description));
        Ok(prompts)
    }
}

impl SessionHandle {
    /// Puts what the prompt says in place of `new.text`. `None` if the command is no server's.
    ///
    /// Unlike a template, the server's text runs no commands and attaches no local files.
    pub(crate) async fn expand_mcp_prompt(
        &self,
        invocation: Invocation,
        mut new: NewMessage,
    ) -> Result<Option<NewMessage>, Error> {
        let attached = Attached::to(self).await?;
        let mut settings = attached.added_to(self, self.engine.settings(self.directory())?);
        let secrets = crate::secrets::gather(&Catalog::new(&settings, self.engine.env()), &settings, self.engine.env());
        settings.mcp.retain(|server, _| is_command_of(server, &invocation.name));
        // Of servers named `a` and `a:b`, the closer match is the last.
        let Some(server) = attached.hold(self, &settings, &secrets).pop() else { return Ok(None) };
        let mask = secrets.mask(self.directory().as_ref());

        let mut texts = Vec::new();
        for part in fill(&server, &invocation, &mask).await? {
            match part {
                Part::Text(text) => texts.push(text),
                Part::Binary { mime, base64 } if is_media(&mime) => {
                    let url = format!("data:{mime};base64,{base64}");
                    new.attachments.push(Attachment { url, mime, name: None, span: None });
                }
                Part::Binary { mime, .. } => texts.push(format!("(Content of type {mime:.100} was left out.)")),
            }
        }
        Ok(Some(NewMessage { text: texts.join("\n\n"), command: Some(invocation), ..new }))
    }
}

async fn prompts_of(server: &Server) -> Result<(Arc<Connection>, Vec<Prompt>), McpError> {
    let connection = server.connect().await?;
    let prompts = connection.prompts().await?;
    Ok((connection, prompts))
}

async fn fill(server: &Server, Invocation { name, arguments }: &Invocation, mask: &Mask) -> Result<Vec<Part>, Error> {
    let refusal = |why: String| Error::invalid(mask.masked(&why));
    let (connection, prompts) = prompts_of(server).await.map_err(|error| refusal(error.to_string()))?;
    let Some(prompt) = prompts.iter().find(|prompt| prompt.is_called(name)) else {
        let known: Vec<_> = prompts.iter().take(MAX_NAMED).map(|prompt| format!("/{:.100}", prompt.command)).collect();
        let known = if known.is_empty() { "no prompts".into() } else { known.join(", ") };
        return Err(refusal(format!("there is no command /{name:.100}; the MCP server {} has {known}", server.name())));
    };
    let values = split_arguments(arguments, prompt.arguments.len());
    if prompt.arguments.iter().skip(values.len()).any(|argument| argument.is_required) {
        return Err(refusal(format!("an argument is missing; write /{} {}", prompt.command, prompt.usage())));
    }
    let mut parts = connection.fill(prompt, values).await.map_err(|error| refusal(error.to_string()))?;
    if prompt.arguments.is_empty() && !arguments.trim().is_empty() {
        parts.push(Part::Text(arguments.clone()));
    }
    Ok(parts)
}
