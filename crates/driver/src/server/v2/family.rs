//! A session with the subagents below it, which may go on working after its own reply has ended.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::sleep;

use super::session::items;
use crate::server::client::{Client, RequestError};
use crate::server::transcript::text_of;
use crate::server::turn::MAX_SUBAGENT_DEPTH;

/// The end of background work wakes its session a moment later, so `stop` waits for this many looks to find nothing.
const QUIET_LOOKS: u32 = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

pub(super) struct Family<'a> {
    client: &'a Client,
    root: &'a str,
    /// Whether each session that was looked up belongs to it.
    known: HashMap<String, bool>,
}

impl<'a> Family<'a> {
    pub(super) fn new(client: &'a Client, root: &'a str) -> Self {
        Self { client, root, known: HashMap::from([(root.into(), true), (String::new(), false)]) }
    }

    pub(super) async fn has(&mut self, session: &str) -> Result<bool, RequestError> {
        let mut id = session.to_owned();
        for _ in 0..MAX_SUBAGENT_DEPTH {
            if let Some(&is_member) = self.known.get(&id) {
                self.known.insert(session.into(), is_member);
                return Ok(is_member);
            }
            id = match self.client.get(&["session", &id], &[]).await {
                // A form may have an owner that is no session.
                Err(RequestError::Status(400 | 404, _)) => String::new(),
                answer => text_of(&answer?["data"]["parentID"]).into(),
            };
        }
        Ok(false)
    }

    /// The members that are at work.
    pub(super) async fn active(&mut self) -> Result<Vec<String>, RequestError> {
        let answer = self.client.get(&["session", "active"], &[]).await?;
        let all = answer["data"].as_object().ok_or(RequestError::Unreadable("not a list of sessions".into()))?;
        let mut members = Vec::new();
        for id in all.keys() {
            if self.has(id).await? {
                members.push(id.clone());
            }
        }
        Ok(members)
    }

    /// Ends all the members' work, and their background commands. Of the root's commands, only these are ended.
    pub(super) async fn stop(&mut self, commands: &HashSet<String>) -> Result<(), RequestError> {
        let mut quiet_looks = 0;
        while quiet_looks < QUIET_LOOKS {
            quiet_looks += 1;
            for id in self.active().await? {
                self.client.abort(&id).await?;
                quiet_looks = 0;
            }
            let running = self.client.get(&["shell"], &[]).await?;
            for shell in items(&running)? {
                let (id, owner) = (text_of(&shell["id"]), text_of(&shell["metadata"]["sessionID"]));
                if commands.contains(id) || (owner != self.root && self.has(owner).await?) {
                    self.client.delete(&["shell", id], &[]).await?;
                    quiet_looks = 0;
                }
            }
            sleep(BETWEEN_LOOKS).await;
        }
        Ok(())
    }
}
