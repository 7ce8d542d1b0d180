//! Decides whether and when a failed attempt is repeated. The caller does the waiting.

use std::time::Duration;

use crate::error::{MAX_STATED_WAIT, ProviderError};

const WAITS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16)];

/// How long to wait before the next attempt, or `None` to give up.
///
/// `jitter`, from 0 to 1, moves the wait from 25 % below its usual length to 25 % above.
pub fn retry_wait(error: &ProviderError, retries_so_far: u32, jitter: f64) -> Option<Duration> {
    let usual = WAITS.get(usize::try_from(retries_so_far).ok()?)?;
    let stated = error.retry_after.unwrap_or_default();
    let jitter = if jitter.is_nan() { 0.5 } else { jitter.clamp(0.0, 1.0) };
    (error.failure.retryable && stated <= MAX_STATED_WAIT).then(|| usual.mul_f64(0.75 + jitter / 2.0).max(stated))
}
