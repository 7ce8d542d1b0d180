//! What subscriptions and tails deliver.

use std::sync::Arc;

use sprag_core::{Live, Record, SessionId};

/// From a [`Subscription`](crate::Subscription) to one session.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Stored(Arc<Record>),
    Live(Arc<Live>),
}

/// From a [`Tail`](crate::Tail) of all sessions.
#[derive(Clone, Debug, PartialEq)]
pub enum TailEntry {
    Stored { position: u64, record: Arc<Record> },
    Deleted { position: u64, session: SessionId },
    Live { session: SessionId, live: Arc<Live> },
}

impl TailEntry {
    pub fn position(&self) -> Option<u64> {
        match self {
            Self::Stored { position, .. } | Self::Deleted { position, .. } => Some(*position),
            Self::Live { .. } => None,
        }
    }
}

/// What the one channel of this process's tails carries.
#[derive(Clone)]
pub(crate) enum TailMessage {
    Entry(TailEntry),
    /// The log reaches this position or further, with entries that are not in the channel.
    Grew(u64),
}
