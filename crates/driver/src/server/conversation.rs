//! One task on one server: the session that its attempts use, and what becomes of it.

use std::time::Duration;

use serde_json::{Value, json};
use sprag_core::{Format, ModelId};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::client::{Client, Fault};
use super::transcript::text_of;
use super::turn::Turn;
use crate::retry::{AttemptError, Cause, Evidence};
use crate::{Answer, OnProgress, Task, structured, trust};

/// What a server reads in a project, and cannot be told not to.
pub(crate) const STEERING: [&str; 8] =
    ["AGENTS.md", "CLAUDE.md", "CONTEXT.md", "opencode.json", "opencode.jsonc", ".opencode", ".claude", ".agents"];
pub(crate) const SPRAGS_STEERING: [&str; 3] = ["sprag.json", "sprag.jsonc", ".sprag"];
/// How long aborting and deleting may take when the task is over.
const CLOSE_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Conversation<'a> {
    server: Server<'a>,
    session: Option<Session>,
}

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) id: String,
    /// It is the caller's, and stays.
    pub(super) is_named: bool,
    /// The last message that is not this task's.
    pub(super) earlier: Option<String>,
    /// The server reported that the turn failed.
    pub(super) has_failed: bool,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(server: Server<'a>) -> Self {
        Self { server, session: None }
    }

    pub(crate) async fn attempt(
        &mut self,
        task: &Task,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        let result = self.ask(task, on_progress, cancel).await;
        let resumable = self.session.as_ref().is_some_and(|session| session.client.is_sprag);
        result.map_err(|error| AttemptError { resumable, ..error })
    }

    /// Deletes the session, unless it is the caller's or shows what a failed turn did. Then the error names it.
    pub(crate) async fn close(self, error: Option<&mut AttemptError>) {
        let Some(Session { client, id, is_named, .. }) = self.session else { return };
        let cause = error.as_ref().map(|error| error.cause);
        let is_telling = error.as_ref().is_some_and(|error| {
            error.evidence > Evidence::None && !matches!(error.cause, Cause::Cancelled | Cause::BadResult)
        });
        let tidy = async {
            if cause == Some(Cause::Cancelled) {
                let _ = client.abort(&id).await;
            }
            !is_named && !is_telling && client.delete(&id).await.is_ok()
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
        if session.client.is_sprag {
            // OpenCode orders messages by their ids, so it has to choose them.
            message["messageID"] = task.key.as_str().into();
        }
        match &task.schema {
            // OpenCode makes the schema a tool's parameters, which must be an object.
            Some(schema) if schema["type"] == "object" || session.client.is_sprag => {
                message["format"] =
                    json!({"type": "json_schema", "schema": schema, "retryCount": Format::DEFAULT_REPAIRS});
            }
            Some(schema) => message["parts"][0]["text"] = structured::in_words(&task.prompt, schema).into(),
            None => {}
        }
        let mut turn = Turn::subscribe(session, task.approval(), on_progress).await?;
        let result = turn.play(&message, cancel).await;
        session.has_failed = turn.has_failed();
        result
    }

    /// The session for the next attempt.
    async fn open(&mut self, task: &Task) -> Result<&mut Session, AttemptError> {
        let mut client = self.server.reach().await?;
        let steering = [&STEERING[..], if client.is_sprag { &SPRAGS_STEERING } else { &[] }].concat();
        if let Some(path) = task.trust.iter().flat_map(|trust| trust.steering(&steering)).next() {
            return Err(trust::refusal("a server", path));
        }
        if task.may_have_begun && !client.is_sprag {
            return Err(AttemptError::begun_elsewhere());
        }
        client.directory = Some(task.directory.to_string_lossy().into());
        let session = match (&mut self.session, &task.session) {
            (Some(session), _) if session.client.is_sprag => session.resumed(client).await?,
            (_, Some(id)) => Session::named(client, id).await?,
            (None, None) if task.may_have_begun => Session::found(client, task).await?,
            (last, None) => {
                // With its session gone, a prompt that was delayed on its way can no longer start.
                if let Some(last) = last {
                    client.delete(&last.id).await?;
                }
                Session::created(client, task).await?
            }
        };
        Ok(self.session.insert(session))
    }
}

impl Session {
    fn of(client: Client, info: &Value) -> Result<Self, Fault> {
        let id = info["id"].as_str().ok_or(Fault::Unreadable("not a session".into()))?.into();
        Ok(Self { client, id, is_named: false, earlier: None, has_failed: false })
    }

    async fn created(client: Client, task: &Task) -> Result<Self, Fault> {
        let unattended = ["question", "plan_enter", "plan_exit"]
            .map(|permission| json!({"permission": permission, "pattern": "*", "action": "deny"}));
        let info = client.post(&["session"], &json!({"title": title_of(task), "permission": unattended})).await?;
        Self::of(client, &info)
    }

    async fn named(mut client: Client, id: &str) -> Result<Self, Fault> {
        let info = client.get(&["session", id], &[]).await?;
        client.directory = info["directory"].as_str().map(Into::into).or(client.directory);
        let last = match client.list(&["session", id, "message"], &[("limit", "1")]).await {
            // OpenCode cannot show a prompt that had a schema, and a prompt cannot be mistaken for our reply.
            Err(Fault::Status(400, _)) => None,
            listed => listed?.pop(),
        };
        let earlier = last.map(|entry| text_of(&entry["info"]["id"]).into());
        Ok(Self { is_named: true, earlier, ..Self::of(client, &info)? })
    }

    /// The session that a dead process made. If there is none, that process may have finished and deleted it.
    async fn found(client: Client, task: &Task) -> Result<Self, AttemptError> {
        let title = title_of(task);
        let listed = client.list(&["session"], &[("search", &title)]).await?;
        let info = listed.iter().find(|info| info["title"] == title).ok_or_else(AttemptError::begun_elsewhere)?;
        Ok(Self::of(client, info)?)
    }

    /// The same message id resumes a turn that was cut off, but one that failed has to be asked to go on.
    async fn resumed(&self, client: Client) -> Result<Self, Fault> {
        if self.has_failed {
            match client.post(&["sessions", &self.id, "resume"], &json!({})).await {
                Ok(_) | Err(Fault::Status(409, _)) => {}
                Err(fault) => return Err(fault),
            }
        }
        let (id, earlier) = (self.id.clone(), self.earlier.clone());
        Ok(Self { client, id, earlier, is_named: self.is_named, has_failed: false })
    }
}

/// It finds the session again, and spares the model request that would write a title.
fn title_of(task: &Task) -> String {
    format!("Task {}", task.key)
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
