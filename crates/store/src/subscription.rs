//! The two ways to follow a session: every notice, or only the fact that its log has grown.

use std::collections::VecDeque;
use std::sync::Arc;

use sprag_core::{Record, SessionId};
use tokio::sync::Notify;

use crate::feeds::Next;
use crate::{Notice, Store, StoreError};

/// A listener's registration with a session's feed, which ends on drop.
struct Registration {
    store: Store,
    session: SessionId,
    number: u64,
    wake: Arc<Notify>,
}

impl Registration {
    fn take(store: &Store, session: &SessionId, wants_notices: bool) -> Self {
        let wake = Arc::new(Notify::new());
        let number = store.feeds().join(session, wake.clone(), wants_notices);
        store.writer().poll();
        Self { store: store.clone(), session: session.clone(), number, wake }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.store.feeds().leave(&self.session, self.number);
    }
}

impl Store {
    /// The events after `after`, and live frames from this moment on. The session need not exist yet.
    pub fn subscribe(&self, session: &SessionId, after: u64) -> Subscription {
        Subscription { registration: Registration::take(self, session, true), cursor: after, page: VecDeque::new() }
    }

    pub fn watch(&self, session: &SessionId) -> Watch {
        Watch(Registration::take(self, session, false))
    }
}

/// A cursor over a session's history, and then over what happens in it.
pub struct Subscription {
    registration: Registration,
    /// The last `seq` that was delivered.
    cursor: u64,
    /// Read from the log, and not yet delivered.
    page: VecDeque<Arc<Record>>,
}

impl Subscription {
    /// Every stored event comes once and in order, with live frames in their places between them. A subscriber that
    /// falls far behind misses live frames, and nothing else. `None` once the session is deleted. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Notice>, StoreError> {
        loop {
            // A long backlog must not keep other tasks off this thread.
            tokio::task::consume_budget().await;
            let Registration { store, session, number, wake } = &self.registration;
            match store.feeds().next(session, *number, self.cursor)? {
                Next::Deliver(notice) => return Ok(Some(self.deliver(notice))),
                Next::ReadLog => match self.page.pop_front() {
                    Some(record) => return Ok(Some(self.deliver(Notice::Stored(record)))),
                    None => {
                        self.page = store.read(session, self.cursor).await?.into();
                        // The events existed, so another process has just deleted them.
                        if self.page.is_empty() {
                            return Ok(None);
                        }
                    }
                },
                Next::Wait => {
                    self.page = VecDeque::new();
                    wake.notified().await;
                }
                Next::End => return Ok(None),
            }
        }
    }

    fn deliver(&mut self, notice: Notice) -> Notice {
        if let Notice::Stored(record) = &notice {
            self.cursor = record.seq;
            self.page.pop_front_if(|read| read.seq == record.seq);
        }
        notice
    }
}

/// Waits for a session's log to grow, whichever process appends. Live frames do not wake it.
pub struct Watch(Registration);

impl Watch {
    /// Returns once the log is longer than `seq`, or the session is deleted. Cancel-safe.
    pub async fn beyond(&mut self, seq: u64) {
        let Registration { store, session, wake, .. } = &self.0;
        while !store.feeds().is_beyond(session, seq) {
            wake.notified().await;
        }
    }
}
