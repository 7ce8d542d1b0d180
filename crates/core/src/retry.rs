//! Whether and when a failed model request is sent again, and which model it goes to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, Delivery, Failure, Millis, ModelFacts, ModelId, Turn};

const WAITS: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16), Duration::from_secs(30)];
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The retries of a request whose failure is not waited out.
pub const QUICK_RETRIES: u32 = 3;
/// Such a request fails at once if the provider asks for a longer wait.
pub const MAX_QUICK_WAIT: Duration = Duration::from_secs(120);
const HOUR: Duration = Duration::from_secs(60 * 60);

/// Who waits for a turn's answer, which decides how long the turn waits for a provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiter {
    /// Also every acknowledged turn's, whatever its message says.
    Nobody,
    #[default]
    Person,
    /// A blocked HTTP caller or a host, which has timeouts and retries of its own.
    Program,
}

impl Waiter {
    /// `None` leaves only the quick retries.
    pub fn max_wait(self) -> Option<Duration> {
        match self {
            Self::Nobody => Some(24 * HOUR),
            Self::Person => Some(HOUR),
            Self::Program => None,
        }
    }
}

/// A failed attempt, and the wait that follows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub failure: Failure,
    pub since: Millis,
    pub until: Millis,
}

/// A time in which no provider has answered the turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub since: Millis,
    /// The latest failure.
    pub latest: Millis,
    /// How many replies broke off in it.
    pub broken_replies: u32,
    /// The models that were replaced because of it, oldest first, each with the wait that its provider asked for.
    pub(crate) replaced: Vec<(ModelId, Retry)>,
}

/// The wait before a retry. `jitter`, from 0 to 1, moves it from 25 % below its usual length to 25 % above.
pub fn backoff(retries_so_far: u32, jitter: f64) -> Duration {
    let usual = WAITS.get(retries_so_far as usize).unwrap_or(&LONGEST_WAIT);
    usual.mul_f64(0.75 + jitter.clamp(0.0, 1.0) / 2.0).min(LONGEST_WAIT)
}

impl Failure {
    /// How long the provider asked the client to wait.
    pub fn retry_after(&self) -> Duration {
        Duration::from_millis(self.retry_after_ms.unwrap_or(0))
    }

    /// The wait before one of the quick retries, or `None` to give up.
    pub fn quick_wait(&self, retries_so_far: u32, jitter: f64) -> Option<Duration> {
        let is_due = self.retryable && retries_so_far < QUICK_RETRIES && self.retry_after() <= MAX_QUICK_WAIT;
        is_due.then(|| backoff(retries_so_far, jitter).max(self.retry_after()))
    }

    /// Whether the same turn could succeed later, or once a key, a balance or a setting has been mended.
    pub fn is_transient(&self) -> bool {
        match self.cause {
            Cause::Provider => self.retryable || matches!(self.status, Some(402 | 429)),
            Cause::Auth | Cause::Setup | Cause::Crashes => true,
            _ => false,
        }
    }
}

impl Turn {
    pub fn waiter(&self) -> Waiter {
        if self.message.delivery == Delivery::Acknowledged { Waiter::Nobody } else { self.message.options.waiter }
    }

    /// Set from a failed attempt until a reply begins. Its time may have passed: the request is then on its way, or in
    /// line behind those of other sessions.
    pub fn retry(&self) -> Option<&Retry> {
        self.open_step().and(self.waiting())
    }

    /// As `retry`, or else that of a subagent.
    pub fn waiting(&self) -> Option<&Retry> {
        self.latest_wait().filter(|_| self.is_due())
    }

    /// As `waiting`, but also while the turn is held.
    pub(crate) fn latest_wait(&self) -> Option<&Retry> {
        let own = self.open_step().filter(|step| step.partial.is_empty()).and_then(|step| step.retry.as_ref());
        own.or_else(|| self.open_calls().find_map(|call| call.relayed_wait.as_deref()))
    }

    pub(crate) fn note_failure(&mut self, failure: &Failure, at: Millis) {
        if failure.is_outage {
            let outage =
                self.outage.get_or_insert(Outage { since: at, latest: at, broken_replies: 0, replaced: Vec::new() });
            (outage.latest, outage.broken_replies) = (at, outage.broken_replies + u32::from(failure.broke_off));
        }
    }
}

impl ModelFacts {
    pub fn max_wait_of(&self, turn: &Turn) -> Option<Duration> {
        self.max_wait.or(turn.waiter().max_wait())
    }

    /// How long to wait before the turn's model is asked again, or `None` to give that model up.
    pub fn retry_wait(&self, turn: &Turn, failure: &Failure, now: Millis, jitter: f64) -> Option<Duration> {
        let (retries, bad_replies) = turn.open_step().map_or((0, 0), |step| (step.retries, step.bad_replies));
        let waited = turn.outage.as_ref().map_or(Duration::ZERO, |outage| now.since(outage.since));
        let Some(left) = self.max_wait_of(turn).map(|max| max.saturating_sub(waited)) else {
            return failure.quick_wait(retries, jitter);
        };
        let wait = if !failure.is_outage {
            failure.quick_wait(bad_replies, jitter)?
        } else if self.next_model(turn, failure).is_none() {
            backoff(retries, jitter)
        } else if turn.replaced.contains(turn.model()) {
            // Every model has had its quick retries, and they now take turns.
            failure.quick_wait(QUICK_RETRIES - 1 + retries, jitter)?.max(LONGEST_WAIT)
        } else {
            failure.quick_wait(retries, jitter)?
        };
        (!left.is_zero() && failure.retry_after() <= left).then(|| wait.min(left).max(failure.retry_after()))
    }

    /// The model that takes over after this failure: the first fallback that the turn has not tried, or else a model
    /// whose outage may be over.
    pub fn next_model<'a>(&'a self, turn: &'a Turn, failure: &Failure) -> Option<&'a ModelId> {
        let is_untried = |id: &&ModelId| *id != turn.model() && !turn.replaced.contains(id);
        self.fallbacks.iter().find(is_untried).or_else(|| {
            let (outage, max_wait) = (turn.outage.as_ref()?, self.max_wait_of(turn)?);
            // A model that asked for a long wait is left alone while the present one may come back sooner.
            let soon = outage.latest.plus(LONGEST_WAIT.max(failure.retry_after()));
            let is_worth_trying = |Retry { until, .. }: &Retry| {
                outage.latest.max(*until) < outage.since.plus(max_wait) && (*until <= soon || !failure.is_outage)
            };
            outage.replaced.iter().find(|(_, retry)| is_worth_trying(retry)).map(|(id, _)| id)
        })
    }
}
