//! The subscribers of the event streams, and the events to replay to one that connects late.
//!
//! OpenCode's clients post a prompt without waiting for their subscription, and exit when the post returns.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sprag_core::{Millis, SessionId, Summary};
use tokio::sync::{broadcast, watch};

use crate::projector::Frame;

/// How late a subscription may be, and still get a turn from its beginning.
const SUBSCRIBE_WINDOW: Duration = Duration::from_millis(250);
/// The TUI waits up to 30 s between attempts to reconnect, and then fetches nothing.
const RECONNECT_WINDOW: Duration = Duration::from_secs(60);
/// How long a response waits for its events to be sent. A slower subscriber is not waited for until it catches up.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);
const KEPT_DELETIONS: usize = 64;
/// A subscriber that is further behind loses the oldest broadcasts.
const KEPT_BROADCASTS: usize = 256;

pub struct Subscriber {
    /// The position up to which it has been sent everything.
    sent: watch::Sender<u64>,
    is_lagging: AtomicBool,
}

impl Subscriber {
    pub fn mark_sent(&self, position: u64) {
        self.sent.send_replace(position);
    }

    /// Makes responses wait for this subscriber again.
    pub fn mark_caught_up(&self) {
        self.is_lagging.store(false, Ordering::Relaxed);
    }
}

/// Recent events of a session, which may have had no subscriber.
#[derive(Clone)]
pub(crate) struct MissedEvents {
    pub(crate) session: SessionId,
    /// The session's last `seq` before those events, and its time.
    pub(crate) since: (u64, Millis),
    pub(crate) is_recovery: bool,
    expires: Instant,
}

/// An event for a folder's clients that no log holds.
pub struct Broadcast {
    /// `GLOBAL` for the global streams alone.
    pub directory: String,
    pub principal: Option<String>,
    pub frame: Frame,
}

pub struct Subscribers {
    connected: Mutex<Vec<Weak<Subscriber>>>,
    missed: Mutex<Vec<MissedEvents>>,
    deleted: Mutex<VecDeque<Summary>>,
    pub broadcasts: broadcast::Sender<Arc<Broadcast>>,
}

impl Default for Subscribers {
    fn default() -> Self {
        let (connected, missed, deleted) = Default::default();
        Self { connected, missed, deleted, broadcasts: broadcast::Sender::new(KEPT_BROADCASTS) }
    }
}

impl Subscribers {
    pub fn join(&self) -> Arc<Subscriber> {
        let subscriber = Arc::new(Subscriber { sent: watch::Sender::new(0), is_lagging: false.into() });
        let mut connected = self.connected.lock();
        connected.retain(|subscriber| subscriber.strong_count() > 0);
        connected.push(Arc::downgrade(&subscriber));
        subscriber
    }

    /// Waits until every subscriber that keeps up has been sent everything up to `position`.
    pub(crate) async fn flush(&self, position: u64) {
        let connected = self.connected.lock().clone();
        let deadline = tokio::time::Instant::now() + FLUSH_TIMEOUT;
        for weak in connected {
            let keeps_up = weak.upgrade().filter(|subscriber| !subscriber.is_lagging.load(Ordering::Relaxed));
            let Some(mut sent) = keeps_up.map(|subscriber| subscriber.sent.subscribe()) else { continue };
            if tokio::time::timeout_at(deadline, sent.wait_for(|sent| *sent >= position)).await.is_err()
                && let Some(subscriber) = weak.upgrade()
            {
                subscriber.is_lagging.store(true, Ordering::Relaxed);
            }
        }
    }

    pub(crate) fn broadcast(&self, directory: &str, principal: Option<&str>, frame: Frame) {
        let _ = self.broadcasts.send(Arc::new(Broadcast {
            directory: directory.into(),
            principal: principal.map(Into::into),
            frame,
        }));
    }

    pub(crate) fn expect_turn(&self, before: &Summary) {
        self.add(before, false, SUBSCRIBE_WINDOW);
    }

    pub(crate) fn expect_reconnects(&self, recovered: &[Summary]) {
        recovered.iter().for_each(|summary| self.add(summary, true, RECONNECT_WINDOW));
    }

    fn add(&self, summary: &Summary, is_recovery: bool, lifetime: Duration) {
        let (mut missed, now) = (self.missed.lock(), Instant::now());
        missed.retain(|missed| missed.expires > now && missed.session != summary.id);
        let since = (summary.last_event_seq, summary.updated_at);
        missed.push(MissedEvents { session: summary.id.clone(), since, is_recovery, expires: now + lifetime });
    }

    /// Cancels the replay once a client knows how the turn ended: an old `session.idle` would mislead it.
    pub(crate) fn mark_delivered(&self, session: &SessionId) {
        self.missed.lock().retain(|missed| missed.is_recovery || missed.session != *session);
    }

    pub(crate) fn missed(&self) -> Vec<MissedEvents> {
        self.missed.lock().iter().filter(|missed| missed.expires > Instant::now()).cloned().collect()
    }

    /// `session.deleted` carries the session, which the log no longer has.
    pub(crate) fn keep_deleted(&self, summary: Summary) {
        let mut deleted = self.deleted.lock();
        deleted.truncate(KEPT_DELETIONS - 1);
        deleted.push_front(summary);
    }

    pub fn deleted(&self, session: &SessionId) -> Option<Summary> {
        self.deleted.lock().iter().find(|summary| summary.id == *session).cloned()
    }
}
