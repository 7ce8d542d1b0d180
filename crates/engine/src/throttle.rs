//! What this process has learned about a provider's health, shared by all the sessions that use it.
//!
//! While the provider answers, requests pass freely. Once it fails or limits them, they form a line and go one at a
//! time, as probes. A probe's failure counts for those behind it. Each answer lets one more request go at once.

use std::sync::Arc;
use std::time::Duration;

use sprag_core::{ContentId, Failure, LONGEST_WAIT, Reply, Retry};
use sprag_providers::{Client, Delta, ProviderError, Request};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::clock;

/// Fewer failures in a row may be the fault of their requests, and slow nobody else down.
const FAILURES_FOR_OUTAGE: u32 = 3;
/// The least time between two probes.
const PROBE_GAP: Duration = Duration::from_millis(500);
/// A probe that is silent for this long, or for as long as probes are apart, no longer keeps the next one back.
const PROBE_TIME: Duration = Duration::from_secs(5);
/// The most requests that wait for their first token while a line is worked off.
const MAX_WINDOW: usize = 256;
/// A stated wait that is shorter passes in line, without a word to the sessions.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// Longer than any turn waits by default, and short enough to add to an `Instant`.
const MAX_STATED_WAIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It may probe soon after a failure: it is new, or somebody waits for it.
    High,
    /// It leaves as much time after a failure as the outage has lasted, up to a minute.
    Low,
}

#[derive(Default)]
pub(crate) struct Throttle {
    /// Too short to tell anything of the key, and so fit for the log.
    pub(crate) short_id: u16,
    state: watch::Sender<State>,
    /// One for each urgency. Whoever holds the lock is first in that line.
    lines: [Mutex<()>; 2],
    /// Changes with each failure that counts for those in line.
    shared_failures: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    outage: Option<Outage>,
    failures_in_a_row: u32,
    has_had_result: bool,
    /// Rises when a failure closes the line. Requests from before say nothing about the time after.
    round: u64,
}

struct Outage {
    error: ProviderError,
    since: Instant,
    latest: Instant,
    stated_until: Instant,
    /// The answers in this round. One more request than that may be without its answer.
    answers: usize,
    unanswered: usize,
    last_admission: Instant,
}

/// The right to send one request.
pub(crate) struct Admission {
    throttle: Arc<Throttle>,
    /// `None` once its result has been told.
    round: Option<u64>,
}

impl Outage {
    fn new(error: &ProviderError, earlier: Option<&Self>) -> Self {
        let now = Instant::now();
        let stated_until = now + error.retry_after.unwrap_or_default().min(MAX_STATED_WAIT);
        // The other sessions have paid nothing.
        let failure = Failure { broke_off: false, ..error.failure.clone() };
        let error = ProviderError { failure, usage: Default::default(), stated_cost_usd: None, ..error.clone() };
        Self {
            error,
            since: earlier.filter(|it| it.answers == 0).map_or(now, |it| it.since),
            latest: now,
            stated_until: earlier.map_or(stated_until, |it| it.stated_until.max(stated_until)),
            answers: 0,
            unanswered: 0,
            last_admission: now,
        }
    }

    fn gap(&self) -> Duration {
        (self.latest - self.since).clamp(PROBE_GAP, LONGEST_WAIT)
    }

    fn next_probe(&self, urgency: Urgency) -> Instant {
        let gap = if urgency == Urgency::High { PROBE_GAP } else { self.gap() };
        self.stated_until.max(self.latest + gap)
    }

    fn next_admission(&self, urgency: Urgency) -> Instant {
        let opens = if self.answers == 0 { self.next_probe(urgency) } else { self.stated_until };
        let is_full = self.unanswered > self.answers.min(MAX_WINDOW);
        if is_full { opens.max(self.last_admission + self.gap().max(PROBE_TIME)) } else { opens }
    }

    fn stated_wait(&self) -> Duration {
        self.stated_until.saturating_duration_since(Instant::now())
    }
}

impl Throttle {
    pub(crate) fn new(quota: &ContentId) -> Self {
        let short_id = quota.0.get(..4).and_then(|hex| u16::from_str_radix(hex, 16).ok()).unwrap_or(0);
        Self { short_id, ..Self::default() }
    }

    /// Takes over what a session's log says about the provider, unless this process knows better.
    pub(crate) fn recall(&self, Retry { failure, since, until }: &Retry) {
        self.state.send_if_modified(|state| {
            let is_news = failure.is_outage
                && failure.asked_of.is_none_or(|id| id == self.short_id)
                && !state.has_had_result
                && state.outage.is_none();
            if is_news {
                let left = since.plus(failure.retry_after()).min(*until).since(clock::now().max(*since));
                let error = ProviderError { retry_after: Some(left), is_outage: true, ..failure.clone().into() };
                state.outage = Some(Outage::new(&error, None));
            }
            is_news
        });
    }

    /// The time until the next probe.
    pub(crate) fn pause(&self, urgency: Urgency) -> Duration {
        let next = self.state.borrow().outage.as_ref().map(|outage| outage.next_probe(urgency));
        next.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
    }

    /// `None` if the request has to wait.
    pub(crate) fn try_admit(self: &Arc<Self>, urgency: Urgency) -> Option<Admission> {
        let is_open = self.state.borrow().outage.is_none();
        let is_first = is_open || self.lines[urgency as usize].try_lock().is_ok();
        is_first.then(|| self.admit_now(urgency).ok())?
    }

    pub(crate) async fn admit(self: &Arc<Self>, urgency: Urgency) -> Admission {
        let _first = self.lines[urgency as usize].lock().await;
        let mut changes = self.state.subscribe();
        loop {
            match self.admit_now(urgency) {
                Ok(admission) => return admission,
                Err(at) => drop(tokio::time::timeout_at(at, changes.changed()).await),
            }
        }
    }

    /// Fails with the time at which to ask again.
    fn admit_now(self: &Arc<Self>, urgency: Urgency) -> Result<Admission, Instant> {
        let (mut round, now) = (Ok(0), Instant::now());
        self.state.send_if_modified(|state| {
            round = Ok(state.round);
            match &mut state.outage {
                Some(outage) if outage.next_admission(urgency) > now => round = Err(outage.next_admission(urgency)),
                Some(outage) => (outage.unanswered, outage.last_admission) = (outage.unanswered + 1, now),
                None => {}
            }
            false
        });
        Ok(Admission { round: Some(round?), throttle: self.clone() })
    }

    /// The next failure that counts for those in line. It comes at once while the provider asks for a long wait.
    pub(crate) async fn shared_failure(&self) -> ProviderError {
        let mut failures = self.shared_failures.subscribe();
        let mut is_due = self.state.borrow().outage.as_ref().is_some_and(|it| it.stated_wait() > QUIET_WAIT);
        loop {
            match self.last_failure() {
                Some(error) if is_due => return error,
                _ => is_due = failures.changed().await.is_ok(),
            }
        }
    }

    /// Why requests are held back, if they are.
    pub(crate) fn last_failure(&self) -> Option<ProviderError> {
        let state = self.state.borrow();
        let outage = state.outage.as_ref()?;
        Some(ProviderError {
            retry_after: Some(outage.stated_wait()).filter(|it| !it.is_zero()),
            ..outage.error.clone()
        })
    }

    fn is_anybody_waiting(&self) -> bool {
        self.lines.iter().any(|line| line.try_lock().is_err())
    }
}

impl Admission {
    /// Makes the request, and lets the other sessions know how it went.
    pub(crate) async fn send(
        mut self,
        client: &Client,
        request: &Request,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let mut on_delta = |delta: Delta<'_>| {
            if !matches!(delta, Delta::Usage { .. }) {
                self.answered();
            }
            on_delta(delta);
        };
        let reply = client.stream(request, &mut on_delta).await;
        match &reply {
            Err(error) if error.is_outage => self.failed(error),
            _ => self.answered(),
        }
        reply
    }

    /// The provider has begun to reply, or has refused the request for a reason of the request's own.
    fn answered(&mut self) {
        let Some(round) = self.round.take() else { return };
        self.throttle.state.send_modify(|state| {
            (state.failures_in_a_row, state.has_had_result) = (0, true);
            if let Some(outage) = state.outage.as_mut().filter(|_| round == state.round) {
                (outage.answers, outage.unanswered) = (outage.answers + 1, outage.unanswered.saturating_sub(1));
                state.outage.take_if(|outage| outage.stated_wait().is_zero() && !self.throttle.is_anybody_waiting());
            }
        });
    }

    fn failed(&mut self, error: &ProviderError) {
        let (round, mut is_shared) = (self.round.take(), false);
        self.throttle.state.send_modify(|state| {
            (state.failures_in_a_row, state.has_had_result) = (state.failures_in_a_row.saturating_add(1), true);
            let is_limited = error.failure.status == Some(429) || error.retry_after.is_some();
            let earlier = state.outage.as_ref();
            let was_probe = round == Some(state.round) && earlier.is_some_and(|outage| outage.answers == 0);
            let is_new = earlier.is_none() || round == Some(state.round);
            is_shared = was_probe || error.retry_after.is_some_and(|wait| wait > QUIET_WAIT);
            if is_shared || (is_new && (is_limited || state.failures_in_a_row >= FAILURES_FOR_OUTAGE)) {
                (state.outage, state.round) = (Some(Outage::new(error, earlier)), state.round + 1);
            } else if let Some(outage) = state.outage.as_mut().filter(|_| is_new) {
                outage.unanswered = outage.unanswered.saturating_sub(1);
            }
        });
        if is_shared {
            self.throttle.shared_failures.send_replace(());
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let Some(round) = self.round else { return };
        self.throttle.state.send_modify(|state| {
            if let Some(outage) = state.outage.as_mut().filter(|_| round == state.round) {
                outage.unanswered = outage.unanswered.saturating_sub(1);
            }
        });
    }
}
