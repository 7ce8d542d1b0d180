//! Who listens to the event streams, and what a listener that is about to connect must not miss.
//!
//! OpenCode's clients post a prompt without waiting for their subscription, and exit when the post returns.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sprag_core::{Millis, SessionId, Summary};
use tokio::sync::{broadcast, watch};

use super::projector::Frame;

/// How late a subscription may be, and still get a turn from its beginning.
const LATE: Duration = Duration::from_millis(250);
/// The TUI waits up to 30 s between attempts to reconnect, and then fetches nothing.
const RECONNECT: Duration = Duration::from_secs(60);
/// How long an answer waits for listeners to be sent its events. One that needs longer is not waited for again.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);
const KEPT_DELETIONS: usize = 64;

pub(super) struct Listener {
    /// The position up to which it has been sent everything.
    sent: watch::Sender<u64>,
    is_laggard: AtomicBool,
}

impl Listener {
    pub(super) fn reach(&self, position: u64) {
        self.sent.send_replace(position);
    }
}

/// A session in which something happened that nobody may have heard.
#[derive(Clone)]
pub(super) struct News {
    pub(super) session: SessionId,
    /// The session's last `seq` before the news, and its time.
    pub(super) since: (u64, Millis),
    pub(super) is_recovery: bool,
    expires: Instant,
}

/// An event for a folder's clients that no log holds.
#[derive(Clone)]
pub(super) struct Bulletin {
    pub(super) directory: String,
    pub(super) principal: Option<String>,
    pub(super) frame: Frame,
}

pub(crate) struct Audience {
    listeners: Mutex<Vec<Weak<Listener>>>,
    news: Mutex<Vec<News>>,
    deleted: Mutex<VecDeque<Summary>>,
    pub(super) bulletins: broadcast::Sender<Bulletin>,
}

impl Default for Audience {
    fn default() -> Self {
        let (listeners, news, deleted) = Default::default();
        Self { listeners, news, deleted, bulletins: broadcast::Sender::new(16) }
    }
}

impl Audience {
    pub(super) fn join(&self) -> Arc<Listener> {
        let listener = Arc::new(Listener { sent: watch::Sender::new(0), is_laggard: false.into() });
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        listener
    }

    /// Waits until every listener that keeps up has been sent everything up to `position`.
    pub(super) async fn flush(&self, position: u64) {
        let listeners = self.listeners.lock().clone();
        let deadline = tokio::time::Instant::now() + FLUSH_PATIENCE;
        for weak in listeners {
            let keeps_up = weak.upgrade().filter(|listener| !listener.is_laggard.load(Ordering::Relaxed));
            let Some(mut sent) = keeps_up.map(|listener| listener.sent.subscribe()) else { continue };
            if tokio::time::timeout_at(deadline, sent.wait_for(|sent| *sent >= position)).await.is_err()
                && let Some(listener) = weak.upgrade()
            {
                listener.is_laggard.store(true, Ordering::Relaxed);
            }
        }
    }

    /// A listener that has nothing left to be sent is worth waiting for again.
    pub(super) fn forgive(listener: &Listener) {
        listener.is_laggard.store(false, Ordering::Relaxed);
    }

    pub(super) fn announce(&self, directory: &str, principal: Option<&str>, frame: Frame) {
        let _ =
            self.bulletins.send(Bulletin { directory: directory.into(), principal: principal.map(Into::into), frame });
    }

    pub(super) fn expect_turn(&self, before: &Summary) {
        self.add(before, false, LATE);
    }

    pub(crate) fn expect_reconnects(&self, recovered: &[Summary]) {
        recovered.iter().for_each(|summary| self.add(summary, true, RECONNECT));
    }

    fn add(&self, summary: &Summary, is_recovery: bool, lifetime: Duration) {
        let (mut news, now) = (self.news.lock(), Instant::now());
        news.retain(|news| news.expires > now && news.session != summary.id);
        let since = (summary.last_event_seq, summary.updated_at);
        news.push(News { session: summary.id.clone(), since, is_recovery, expires: now + lifetime });
    }

    /// A client knows how the turn ended, and an old `session.idle` would mislead its next subscription.
    pub(super) fn heard(&self, session: &SessionId) {
        self.news.lock().retain(|news| news.is_recovery || news.session != *session);
    }

    pub(super) fn news(&self) -> Vec<News> {
        self.news.lock().iter().filter(|news| news.expires > Instant::now()).cloned().collect()
    }

    /// `session.deleted` carries the session, which the log no longer has.
    pub(super) fn keep_deleted(&self, summary: Summary) {
        let mut deleted = self.deleted.lock();
        deleted.truncate(KEPT_DELETIONS - 1);
        deleted.push_front(summary);
    }

    pub(super) fn deleted(&self, session: &SessionId) -> Option<Summary> {
        self.deleted.lock().iter().find(|summary| summary.id == *session).cloned()
    }
}
