//! Follows every session at once, by position.

use std::collections::VecDeque;
use std::sync::Arc;

use sprag_core::{Live, Record, SessionId};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self, Receiver, Sender};

use crate::{Store, StoreError, reads};

/// One ring serves all tails. One that is further behind misses live frames, and reads the rest from the log.
const RING_SIGNALS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Stored { position: u64, record: Arc<Record> },
    Deleted { position: u64, session: SessionId },
    Live { session: SessionId, live: Arc<Live> },
}

impl Entry {
    pub fn position(&self) -> Option<u64> {
        match self {
            Self::Stored { position, .. } | Self::Deleted { position, .. } => Some(*position),
            Self::Live { .. } => None,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Signal {
    Entry(Entry),
    /// The log reaches this position or further, with entries that are not in the ring.
    Grew(u64),
}

pub(crate) struct Ring(Sender<Signal>);

impl Default for Ring {
    fn default() -> Self {
        Self(broadcast::Sender::new(RING_SIGNALS))
    }
}

impl Ring {
    pub(crate) fn is_unheard(&self) -> bool {
        self.0.receiver_count() == 0
    }

    pub(crate) fn send(&self, signal: impl FnOnce() -> Signal) {
        if !self.is_unheard() {
            let _ = self.0.send(signal());
        }
    }
}

/// A cursor over the events and deletions of all sessions, and this process's live frames.
pub struct Tail {
    store: Store,
    signals: Receiver<Signal>,
    cursor: u64,
    is_behind: bool,
    page: VecDeque<Entry>,
}

impl Tail {
    pub(crate) fn new(store: &Store, after: u64) -> Self {
        let signals = store.feeds().ring.0.subscribe();
        store.writer().look();
        Self { store: store.clone(), signals, cursor: after, is_behind: true, page: VecDeque::new() }
    }

    /// Whatever has a position comes once and in order. A live frame may be missed, or come late. Cancel-safe.
    pub async fn next(&mut self) -> Result<Entry, StoreError> {
        loop {
            tokio::task::consume_budget().await;
            if let Some(entry) = self.page.pop_front() {
                self.cursor = entry.position().unwrap_or(self.cursor);
                return Ok(entry);
            }
            let cursor = self.cursor;
            if self.is_behind {
                self.page = self.store.query(move |db| reads::entries(db, cursor)).await?.into();
                self.is_behind = !self.page.is_empty();
                continue;
            }
            match self.signals.recv().await {
                Ok(Signal::Entry(entry)) => match entry.position() {
                    Some(position) if position != cursor + 1 => self.is_behind = position > cursor,
                    _ => self.page.push_back(entry),
                },
                Ok(Signal::Grew(position)) => self.is_behind = position > cursor,
                Err(RecvError::Lagged(_)) => (self.signals, self.is_behind) = (self.signals.resubscribe(), true),
                Err(RecvError::Closed) => return Err(StoreError::Stopped),
            }
        }
    }
}
