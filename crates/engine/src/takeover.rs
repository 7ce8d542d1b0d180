//! Takes up the work that other processes have left, at a server's start and for as long as it lives.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::Duration;

use sprag_core::{SessionId, Summary, describe};
use sprag_store::Query;

use crate::{Engine, Error};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How many sessions that still have an owner are tried at each look.
const MAX_OWNED_PER_LOOK: usize = 64;

/// The sessions whose work is another process's, as far as this one knows. The one that was tried longest ago is first.
#[derive(Default)]
pub(crate) struct Watched {
    order: VecDeque<SessionId>,
    members: HashSet<SessionId>,
}

impl Watched {
    pub(crate) fn add(&mut self, id: SessionId) {
        if self.members.insert(id.clone()) {
            self.order.push_back(id);
        }
    }

    fn take_next(&mut self) -> Option<SessionId> {
        let id = self.order.pop_front()?;
        self.members.take(&id)
    }
}

impl Engine {
    /// Takes over the work that dead processes left, now and whenever one leaves more: acknowledged turns resume, and
    /// awaited ones are held. Returns the sessions that had work, as they were found.
    pub async fn recover(&self) -> Result<Vec<Summary>, Error> {
        let is_watching = self.0.recovers_work.swap(true, Ordering::Relaxed);
        let position = self.position().await?;
        let found = self.all_sessions(Query { with_work: true, ..Query::default() }).await?;
        for summary in &found {
            self.take_over(summary.id.clone()).await;
        }
        if !is_watching {
            self.0.tasks.spawn(self.0.stopping.clone().run_until_cancelled_owned(self.clone().watch(position)));
        }
        Ok(found)
    }

    async fn watch(self, mut position: u64) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            // After a failure, the next look starts from the same position.
            if let Ok((newest, active)) = self.0.store.active_after(position).await {
                position = newest;
                active.into_iter().filter(|id| !self.has_runner(id)).for_each(|id| self.0.watched.lock().add(id));
            }
            let (count, mut owned) = (self.0.watched.lock().order.len(), 0);
            for _ in 0..count {
                let Some(id) = self.0.watched.lock().take_next() else { break };
                owned += usize::from(!self.take_over(id).await);
                if owned == MAX_OWNED_PER_LOOK {
                    break;
                }
            }
        }
    }

    /// False if the session has to be tried again, which is then seen to.
    pub(crate) async fn take_over(&self, id: SessionId) -> bool {
        let is_settled = match self.try_take_over(&id).await {
            Ok(is_settled) => is_settled,
            Err(Error::Store(error)) if error.is_transient() => false,
            Err(error) => {
                tracing::error!(session = %id, "cannot recover: {}", describe(&error));
                true
            }
        };
        if !is_settled {
            self.0.watched.lock().add(id);
        }
        is_settled
    }

    async fn try_take_over(&self, id: &SessionId) -> Result<bool, Error> {
        if self.has_runner(id) {
            return Ok(true);
        }
        let Some(summary) = self.0.store.summary(id).await?.filter(|it| it.has_work && it.task.is_none()) else {
            return Ok(true);
        };
        // Tried before a handle is made, which would push a session that is in use out of memory.
        if self.0.store.try_own(id)?.is_none() {
            return Ok(false);
        }
        let session = self.handle(&summary);
        if session.notice_crash().await?.is_none() {
            return Ok(false);
        }
        let watches_all = session.watch_jobs().await?;
        session.watch_hooks().await.map(|()| watches_all)
    }
}
