//! The limits that the store's errors quote.

use std::time::Duration;

/// The longest wait for another process's lock. Past it, the operation fails with `StoreError::Busy`.
pub(crate) const BUSY_WAIT: Duration = Duration::from_secs(15);
/// An append with a larger event fails with `StoreError::TooLarge`. Large output belongs in an artifact.
pub(crate) const MAX_EVENT_BYTES: usize = 64 << 20;
/// Serde writes any depth, but reads no more than this.
pub(crate) const MAX_EVENT_DEPTH: usize = 127;
/// Between the transactions of a long job, so that a process which waits for the lock gets its turn.
pub(crate) const WRITERS_PAUSE: Duration = Duration::from_millis(3);
