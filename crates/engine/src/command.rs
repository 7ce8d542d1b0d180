//! Expands a slash command, or a command line that the user typed, into a message.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sprag_config::{Piece, Role, with_project_dir};
use sprag_core::{CallId, Invocation, MessageId, MessageKind, Proposal, describe};
use sprag_shell::{CommandResult, End};
use sprag_tools::{Runner, Script};
use tokio_util::sync::CancellationToken;

use crate::{Attachment, Error, NewMessage, SessionHandle, clock};

/// For each `` !`command` `` in a template.
const INLINE_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn proposal(tool: &str, arguments: Value) -> Option<Proposal> {
    Some(Proposal { wire_id: String::new(), tool: tool.into(), arguments: arguments.to_string(), replay: None })
}

impl NewMessage {
    /// Runs the user's own command, unasked and unconfined. The model sees its output with the next message.
    pub fn running(mut self, command: &str) -> Self {
        (self.kind, self.user_call) = (MessageKind::NoReply, proposal("bash", json!({"command": command})));
        self
    }

    /// Hands a job to a subagent before the model is asked.
    pub fn delegating(mut self, agent: &str, title: &str, prompt: &str) -> Self {
        self.user_call = proposal("task", json!({"description": title, "prompt": prompt, "subagent_type": agent}));
        self
    }
}

impl SessionHandle {
    /// Sends a command's template in place of `new.text`.
    pub async fn send_command(&self, invocation: Invocation, new: NewMessage) -> Result<MessageId, Error> {
        let sent = |session: &sprag_core::Session| Some(session.turn(new.id.as_ref()?)?.message.text.clone());
        if let Some(text) = self.inspect(sent).await? {
            // The template's own commands must not run a second time.
            return self.send(NewMessage { text, ..new }).await;
        }
        self.send(self.expand_command(invocation, new).await?).await
    }

    pub(crate) async fn expand_command(
        &self,
        invocation: Invocation,
        mut new: NewMessage,
    ) -> Result<NewMessage, Error> {
        let directory = self.directory();
        let library = self.engine.library(directory)?;
        if invocation.name == "compact" && library.command("compact").is_none() {
            let compaction = NewMessage::compaction_with_focus(new.delivery, &invocation.arguments);
            return Ok(NewMessage { id: new.id, model: new.model, ..compaction });
        }
        let Some(command) = library.command(&invocation.name) else {
            let unknown = Error::invalid(format!("there is no command /{:.100}", invocation.name));
            return Box::pin(self.expand_mcp_prompt(invocation, new)).await?.ok_or(unknown);
        };
        let expansion = command.expand(&invocation.arguments);
        new.text.clear();
        let id = new.id.get_or_insert_with(|| MessageId::new(clock::id_seed())).clone();
        for (ordinal, piece) in expansion.pieces.into_iter().enumerate() {
            new.text += &match piece {
                Piece::Text(text) => with_project_dir(&text, directory.as_ref()),
                Piece::Shell(script) => run_inline(self, CallId::of_template_command(&id, ordinal), script).await?,
            };
        }
        // An `@word` that names no file is just a word.
        new.attachments.extend(
            expansion.files.iter().filter_map(|file| Attachment::of_file(&Path::new(directory).join(file)).ok()),
        );
        new.options.variant = command.variant.clone().or(new.options.variant);
        new.model = command.model.clone().or(new.model);
        let agent =
            command.agent.clone().or(new.options.agent.clone()).unwrap_or_else(|| library.default_agent().name.clone());
        let is_subagent = library.agent(&agent).is_some_and(|agent| agent.role == Role::Subagent);
        if command.subtask.unwrap_or(is_subagent) {
            let prompt = std::mem::replace(&mut new.text, format!("/{} {}", invocation.name, invocation.arguments));
            new = new.delegating(&agent, &format!("/{}", invocation.name), &prompt);
        } else {
            new.options.agent = Some(agent);
        }
        new.command = Some(invocation);
        Ok(new)
    }
}

/// Runs a template's command. `call` is derived from the message, so it runs once however often that is sent.
async fn run_inline(session: &SessionHandle, call: CallId, script: String) -> Result<String, Error> {
    let (engine, directory) = (&session.engine, session.directory());
    let secrets = crate::secrets_in(directory.as_ref(), engine.env());
    let runner =
        Runner::new(engine.0.shell.clone(), directory.as_ref(), Default::default(), secrets.clone(), engine.env());
    // No event has the command's start, so the store is told. The spool alone may be lost.
    let (store, key) = (&engine.0.store, format!("started {} {call}", session.id()));
    if store.session_by_key(&key).await?.is_none() {
        if let Err(error) = engine.0.shell.reserve(session.id(), &call).await {
            return Ok(describe(&error));
        }
        store.put_key(session.id(), &key).await?;
    }
    let script = Script {
        session: session.id().clone(),
        artifact: session.artifact_path(&sprag_core::ArtifactId::output_of(&call)),
        call,
        text: script,
        directory: directory.into(),
        timeout: INLINE_TIMEOUT,
        env: vec![("CLAUDE_PROJECT_DIR".into(), directory.into())],
        readable: None,
        journal: None,
    };
    let report = runner.run(script, &runner.user_grants(), &mut |_| {}, &CancellationToken::new()).await;
    let mut output = report.map_or_else(|error| describe(&error), text_of);
    secrets.mask(directory.as_ref()).hide(&mut output);
    Ok(output)
}

fn text_of(report: CommandResult) -> String {
    let output = report.output.trim_end();
    match report.end {
        End::Cancelled | End::NotStarted | End::Unknown => {
            format!("{output}[This command was interrupted, and was not run again. Its outcome is unknown.]")
        }
        End::Exited(_) | End::Signalled(_) | End::TimedOut => output.into(),
    }
}
