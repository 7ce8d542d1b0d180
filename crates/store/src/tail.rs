//! Follows every session at once, by position.

use std::collections::VecDeque;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::notice::TailMessage;
use crate::{Store, StoreError, TailEntry, reads};

/// A cursor over the events and deletions of all sessions, and this process's live frames.
pub struct Tail {
    store: Store,
    messages: Receiver<TailMessage>,
    cursor: u64,
    is_behind: bool,
    page: VecDeque<TailEntry>,
}

impl Store {
    /// All that comes after a position, in every session.
    pub fn tail(&self, after: u64) -> Tail {
        let messages = self.feeds().tails.subscribe();
        self.writer().poll();
        Tail { store: self.clone(), messages, cursor: after, is_behind: true, page: VecDeque::new() }
    }
}

impl Tail {
    /// Whatever has a position comes once and in order. A live frame may be missed, or come late. Cancel-safe.
    pub async fn next(&mut self) -> Result<TailEntry, StoreError> {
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
            match self.messages.recv().await {
                Ok(TailMessage::Entry(entry)) => match entry.position() {
                    Some(position) if position != cursor + 1 => self.is_behind = position > cursor,
                    _ => self.page.push_back(entry),
                },
                Ok(TailMessage::Grew(position)) => self.is_behind = position > cursor,
                Err(RecvError::Lagged(_)) => (self.messages, self.is_behind) = (self.messages.resubscribe(), true),
                Err(RecvError::Closed) => return Err(StoreError::Stopped),
            }
        }
    }
}
