//! The sessions that the person has left while their turns or jobs ran. Those go on, and the chat says when they ask or
//! end. One that has gone idle is still watched, because the end of a job may wake it.

use std::collections::HashSet;

use sprag_core::{MessageId, Session, SessionId, describe};
use sprag_engine::{Error, SessionHandle};
use tokio::task::{AbortHandle, JoinSet};

use super::activity::Activity;

#[derive(Default)]
pub(super) struct OtherSessions {
    sessions: Vec<OtherSession>,
    watches: JoinSet<Result<(String, Activity), Error>>,
}

struct OtherSession {
    handle: SessionHandle,
    own_turns: HashSet<MessageId>,
    activity: Activity,
    watch: AbortHandle,
}

impl OtherSessions {
    pub(super) fn add(&mut self, handle: SessionHandle, own_turns: HashSet<MessageId>, activity: Activity) {
        let watch = self.watches.spawn(next_activity(handle.clone(), activity.clone()));
        self.sessions.push(OtherSession { handle, own_turns, activity, watch });
    }

    /// Stops watching a session, and returns the turns that the chat has started in it.
    pub(super) fn remove(&mut self, id: &SessionId) -> HashSet<MessageId> {
        let removed = self.sessions.extract_if(.., |other| other.handle.id() == id);
        removed.inspect(|other| other.watch.abort()).flat_map(|other| other.own_turns).collect()
    }

    /// The same for all of them.
    pub(super) fn take(&mut self) -> Vec<(SessionHandle, HashSet<MessageId>)> {
        std::mem::take(self).sessions.into_iter().map(|other| (other.handle, other.own_turns)).collect()
    }

    /// `Waiting` if any of them waits, and `None` if all are idle.
    pub(super) fn activity(&self) -> Option<&Activity> {
        let activities = self.sessions.iter().map(|other| &other.activity).filter(|it| it.is_under_way());
        activities.min_by_key(|activity| **activity == Activity::Working)
    }

    /// Waits for one to change, and returns its title and what it does now. `None` if there are none. Cancel-safe.
    pub(super) async fn next(&mut self) -> Option<(String, Activity)> {
        loop {
            let Ok((watch, changed)) = self.watches.join_next_with_id().await? else { continue };
            let Some(at) = self.sessions.iter().position(|other| other.watch.id() == watch) else { continue };
            let OtherSession { handle, own_turns, .. } = self.sessions.remove(at);
            let (title, activity) = match changed {
                Ok(changed) => changed,
                Err(Error::NotFound(_)) => continue,
                Err(error) => {
                    return Some((handle.id().to_string(), Activity::Failed { turn: 0, why: describe(&error) }));
                }
            };
            self.add(handle, own_turns, activity.clone());
            return Some((title, activity));
        }
    }
}

async fn next_activity(handle: SessionHandle, known: Activity) -> Result<(String, Activity), Error> {
    let mut updates = handle.updates().await?;
    let changed = async {
        loop {
            let look = |session: &Session| (session.summary().title, Activity::of(session));
            let (title, activity) = handle.inspect_from(updates.seq(), look).await?;
            if activity != known {
                return Ok((title, activity));
            }
            while updates.next().await?.record.is_none() {}
        }
    };
    tokio::select! {
        changed = changed => changed,
        error = handle.interruption() => Err(error),
    }
}
