//! Carries this process's new events and live frames to its tails.

use tokio::sync::broadcast::{self, Receiver, Sender};

use crate::notice::TailEntry;

/// One channel serves all tails. A tail that is further behind misses live frames, and reads the rest from the log.
const TAIL_BACKLOG: usize = 1024;

#[derive(Clone)]
pub(crate) enum TailMessage {
    Entry(TailEntry),
    /// The log reaches this position or further, with entries that are not in the channel.
    Grew(u64),
}

pub(crate) struct TailChannel(Sender<TailMessage>);

impl Default for TailChannel {
    fn default() -> Self {
        Self(broadcast::Sender::new(TAIL_BACKLOG))
    }
}

impl TailChannel {
    pub(crate) fn subscribe(&self) -> Receiver<TailMessage> {
        self.0.subscribe()
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.0.receiver_count() == 0
    }

    pub(crate) fn send(&self, message: impl FnOnce() -> TailMessage) {
        if !self.is_unused() {
            let _ = self.0.send(message());
        }
    }
}
