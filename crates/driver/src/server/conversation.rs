//! One task on one server: the session that its attempts use, and what becomes of it.

use std::time::Duration;

use serde_json::{Value, json};
use sprag_core::{Format, ModelId};
use sprag_engine::Environment;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::client::{Client, Product};
use super::managed::Managed;
use super::session::Session;
use super::turn::Turn;
use super::v2;
use crate::retry::{AttemptError, Cause, Evidence};
use crate::{Answer, OnProgress, Task, structured, trust};

/// What a server reads in a project, and cannot be told not to.
pub(crate) const SERVER_FILES: [&str; 8] =
    ["AGENTS.md", "CLAUDE.md", "CONTEXT.md", "opencode.json", "opencode.jsonc", ".opencode", ".claude", ".agents"];
pub(crate) const SPRAG_FILES: [&str; 7] =
    ["sprag.json", "sprag.jsonc", ".sprag", "AGENTS.override.md", "CLAUDE.local.md", ".mcp.json", ".codex"];
/// How long aborting and deleting may take when the task is over.
const CLOSE_WAIT: Duration = Duration::from_secs(10);

pub(crate) enum Server<'a> {
    Attached(&'a Url),
    Managed(&'a mut Managed),
}

pub(crate) struct Conversation<'a> {
    server: Server<'a>,
    env: &'a Environment,
    session: Option<Session>,
}

impl<'a> Conversation<'a> {
    pub(crate) fn new(server: Server<'a>, env: &'a Environment) -> Self {
        Self { server, env, session: None }
    }

    pub(crate) async fn attempt(
        &mut self,
        task: &Task,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        let result = self.ask(task, on_progress, cancel).await;
        let resumable = self.session.as_ref().is_some_and(|session| session.client.is_sprag());
        result.map_err(|error| AttemptError { resumable, ..error })
    }

    /// Deletes the session, unless it is the caller's or shows what a failed turn did. Then the error names it.
    pub(crate) async fn close(self, error: Option<&mut AttemptError>) {
        let Some(Session { client, id, is_named, .. }) = self.session else { return };
        let cause = error.as_ref().map(|error| error.cause);
        let shows_effects = error.as_ref().is_some_and(|error| {
            error.evidence > Evidence::None && !matches!(error.cause, Cause::Cancelled | Cause::BadResult)
        });
        let tidy = async {
            // A turn on OpenCode 2 has ended its own work, and no other.
            if cause == Some(Cause::Cancelled) && client.product != Product::OpenCode2 {
                let _ = client.abort(&id).await;
            }
            !is_named && !shows_effects && client.delete(&["session", &id], &[]).await.is_ok()
        };
        let is_deleted = timeout(CLOSE_WAIT, tidy).await.unwrap_or(false);
        if let Some(error) = error.filter(|_| !is_deleted) {
            error.session = Some(id);
        }
    }

    async fn ask(
        &mut self,
        task: &Task,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        let mut message = message_of(task)?;
        let session =
            cancel.run_until_cancelled(self.open(task)).await.ok_or(AttemptError::cancelled(Evidence::None))??;
        if session.client.product == Product::OpenCode2 {
            return v2::ask(session, task, on_progress, cancel).await;
        }
        if session.client.is_sprag() {
            // OpenCode orders messages by their ids, so it has to choose them.
            message["messageID"] = task.key.as_str().into();
        }
        match &task.schema {
            // OpenCode makes the schema a tool's parameters, which must be an object.
            Some(schema) if schema["type"] == "object" || session.client.is_sprag() => {
                message["format"] =
                    json!({"type": "json_schema", "schema": schema, "retryCount": Format::DEFAULT_REPAIRS});
            }
            Some(schema) => message["parts"][0]["text"] = structured::in_prompt(&task.prompt, schema).into(),
            None => {}
        }
        let mut turn = Turn::subscribe(session, task.approval(), on_progress).await?;
        let result = turn.run(&message, cancel).await;
        (session.has_failed, session.reported) = turn.finish();
        result
    }

    /// A client of a server that has just answered.
    async fn reach(&mut self) -> Result<Client, AttemptError> {
        let env = self.env;
        match &mut self.server {
            Server::Managed(managed) => managed.reach(env).await,
            Server::Attached(url) => {
                let login = env.server_password().map(|password| (env.server_username().into(), password.into()));
                let mut client = Client::new(env, url, login)?;
                client.check_health().await?;
                Ok(client)
            }
        }
    }

    /// The session for the next attempt.
    async fn open(&mut self, task: &Task) -> Result<&mut Session, AttemptError> {
        let mut client = self.reach().await?;
        let names = [&SERVER_FILES[..], if client.is_sprag() { &SPRAG_FILES } else { &[] }].concat();
        if let Some(path) = task.trust.as_ref().and_then(|trust| trust.obeyed_path(&names)) {
            return Err(trust::refusal("a server", path));
        }
        let is_v2 = client.product == Product::OpenCode2;
        // In a session of the caller's, nothing marks the turn that a dead process gave to OpenCode 2.
        if task.may_have_begun && !(client.is_sprag() || (is_v2 && task.session.is_none())) {
            return Err(AttemptError::begun_elsewhere());
        }
        client.directory = Some(task.directory.to_string_lossy().into());
        let session = match (&mut self.session, &task.session) {
            (Some(session), _) if session.client.is_sprag() => session.resumed(client).await?,
            (_, Some(id)) if is_v2 => v2::session::named(client, id).await?,
            (_, Some(id)) => Session::named(client, id).await?,
            (_, None) if task.may_have_begun && is_v2 => v2::session::found(client, task).await?,
            (None, None) if task.may_have_begun => Session::found(client, task).await?,
            (last, None) => {
                // With its session gone, a prompt that was delayed on its way can no longer start.
                if let Some(last) = last {
                    client.delete(&["session", &last.id], &[]).await?;
                }
                if is_v2 { v2::session::created(client, task).await? } else { Session::created(client, task).await? }
            }
        };
        Ok(self.session.insert(session))
    }
}

fn message_of(task: &Task) -> Result<Value, AttemptError> {
    let mut message = json!({"parts": [{"type": "text", "text": task.prompt}]});
    if let Some(model) = &task.model {
        let ModelId { provider, name } = model.parse().map_err(|error| AttemptError::refused(format!("{error}")))?;
        message["model"] = json!({"providerID": provider, "modelID": name});
    }
    if let Some(effort) = &task.effort {
        message["variant"] = effort.as_str().into();
    }
    Ok(message)
}
