//! A session on a server, and the ways to get one for a task.

use serde_json::{Value, json};

use super::client::{Client, RequestError};
use super::reported::Reported;
use super::transcript::text_of;
use crate::Task;
use crate::retry::AttemptError;

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) id: String,
    /// It is the caller's, and stays.
    pub(super) is_named: bool,
    /// The last message that is not this task's.
    pub(super) earlier: Option<String>,
    /// The server reported that the turn failed.
    pub(super) has_failed: bool,
    pub(super) reported: Reported,
}

impl Session {
    pub(super) fn of(client: Client, info: &Value) -> Result<Self, RequestError> {
        let id = info["id"].as_str().ok_or(RequestError::Unreadable("not a session".into()))?.into();
        Ok(Self { client, id, is_named: false, earlier: None, has_failed: false, reported: Reported::default() })
    }

    pub(super) async fn created(client: Client, task: &Task) -> Result<Self, RequestError> {
        let unattended = ["question", "plan_enter", "plan_exit"]
            .map(|permission| json!({"permission": permission, "pattern": "*", "action": "deny"}));
        let info = client.post(&["session"], &json!({"title": title_of(task), "permission": unattended})).await?;
        Self::of(client, &info)
    }

    pub(super) async fn named(mut client: Client, id: &str) -> Result<Self, RequestError> {
        let info = client.get(&["session", id], &[]).await?;
        client.directory = info["directory"].as_str().map(Into::into).or(client.directory);
        let last = match client.list(&["session", id, "message"], &[("limit", "1")]).await {
            // OpenCode cannot show a prompt that had a schema, and a prompt cannot be mistaken for our reply.
            Err(RequestError::Status(400, _)) => None,
            listed => listed?.pop(),
        };
        let earlier = last.map(|entry| text_of(&entry["info"]["id"]).into());
        Ok(Self { is_named: true, earlier, ..Self::of(client, &info)? })
    }

    /// The session that a dead process made. If there is none, that process may have finished and deleted it.
    pub(super) async fn found(client: Client, task: &Task) -> Result<Self, AttemptError> {
        let title = title_of(task);
        let listed = client.list(&["session"], &[("search", &title)]).await?;
        let info = listed.iter().find(|info| info["title"] == title).ok_or_else(AttemptError::begun_elsewhere)?;
        Ok(Self::of(client, info)?)
    }

    /// The same message id resumes a turn that was cut off, but one that failed has to be asked to go on.
    pub(super) async fn resumed(&self, client: Client) -> Result<Self, RequestError> {
        if self.has_failed {
            match client.post(&["sessions", &self.id, "resume"], &json!({})).await {
                Ok(_) | Err(RequestError::Status(409, _)) => {}
                Err(error) => return Err(error),
            }
        }
        let (id, earlier) = (self.id.clone(), self.earlier.clone());
        Ok(Self { client, id, earlier, is_named: self.is_named, has_failed: false, reported: self.reported.clone() })
    }
}

/// Lets a later process find the session. Giving a title also saves the model request that would write one.
pub(super) fn title_of(task: &Task) -> String {
    format!("Task {}", task.key)
}
