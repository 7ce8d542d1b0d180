//! What a turn waits for when it has nothing to do: its provider, or a person.
//!
//! A few turns wait in memory. The rest are unloaded, and cost only what a [`Wait`] holds.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{Millis, ModelFacts, QUICK_RETRIES, Retry, Session, Turn, Waiter};
use sprag_providers::ProviderError;

use crate::clock;
use crate::engine::Shared;
use crate::log::SessionLog;
use crate::throttle::{Admission, Throttle, Urgency};

/// A first attempt that has been in line for this long is recorded as failed, so that front ends show why.
const UNEXPLAINED_WAIT: Duration = Duration::from_secs(5);
const RELOAD_GAP: Duration = Duration::from_millis(4);

/// How a wait for a provider ends: the request may go, or another request has failed in its place.
pub(crate) type Admitted = Result<Admission, ProviderError>;

/// The wait of a turn that is unloaded. It also ends when the log grows, since that may change what comes next.
pub(crate) struct Wait {
    /// `None` for a person.
    provider: Option<ProviderWait>,
    /// The last event that was known when the wait was chosen.
    seq: u64,
    /// When the turn runs out of time, or a request expires.
    ends_at: Millis,
}

pub(crate) struct ProviderWait {
    throttle: Arc<Throttle>,
    /// The start and the end of the wait that is in the log.
    logged: Option<(Millis, Millis)>,
    urgency: Urgency,
    /// Set if, until this time, another failure would change nothing but the log.
    unchanged_until: Option<Millis>,
}

impl Wait {
    pub(crate) fn for_provider(wait: ProviderWait, session: &Session, turn: &Turn) -> Box<Self> {
        Box::new(Self { provider: Some(wait), ..*Self::for_person(Millis(u64::MAX), session, turn) })
    }

    pub(crate) fn for_person(expiry: Millis, session: &Session, turn: &Turn) -> Box<Self> {
        Box::new(Self {
            provider: None,
            seq: session.seq,
            ends_at: turn.deadline().map_or(expiry, |it| it.min(expiry)),
        })
    }

    pub(crate) async fn unloaded(&self, log: &SessionLog, engine: &Shared) -> Option<Admitted> {
        let mut watch = engine.store.watch(&log.id);
        log.unload().await;
        let provider = async {
            let Some(wait) = &self.provider else { return pending().await };
            let admitted = Box::pin(wait.admitted_ignoring_failures(wait.unchanged_until)).await;
            if admitted.is_err() {
                space_out(engine).await;
            }
            admitted
        };
        let ended = async {
            clock::sleep_until(self.ends_at, clock::now()).await;
            space_out(engine).await;
        };
        let admitted = tokio::select! {
            biased;
            () = watch.beyond(self.seq) => None,
            () = ended => None,
            admitted = provider => Some(admitted),
        };
        log.keep_loaded();
        admitted
    }
}

/// One failure or one hour can end thousands of waits, whose sessions must not all be loaded at once.
async fn space_out(engine: &Shared) {
    let _next = engine.reloads.lock().await;
    tokio::time::sleep(RELOAD_GAP).await;
}

impl ProviderWait {
    /// For the next attempt of the turn's open step.
    pub(crate) fn of(turn: &Turn, facts: &ModelFacts, throttle: Arc<Throttle>) -> Self {
        let (retries, retry) = turn.open_step().map_or((0, None), |step| (step.retries, step.retry.as_ref()));
        retry.inspect(|retry| throttle.recall(retry));
        // After a restart one more failure is recorded, to show that the turn did not cause it.
        let only_waits = |retry: &&Retry| {
            retry.failure.is_outage
                && turn.resumes_without_progress == 0
                && facts.next_model(turn, &retry.failure).is_none()
        };
        let gives_up = |_| Some(turn.outage.as_ref()?.since.plus(facts.max_wait_of(turn)?));
        let unchanged_until = retry.filter(only_waits).and_then(gives_up);
        let logged = retry.map(|retry| (retry.since, retry.until));
        Self { throttle, logged, urgency: urgency(turn, facts, retries), unchanged_until }
    }

    /// For a request that is no part of a turn's steps.
    pub(crate) fn new(throttle: Arc<Throttle>) -> Self {
        Self { throttle, logged: None, urgency: Urgency::High, unchanged_until: None }
    }

    /// `None` if there is anything to wait for.
    pub(crate) fn skip(&self) -> Option<Admission> {
        self.logged.is_none_or(|(_, until)| until <= clock::now()).then(|| self.throttle.try_admit(self.urgency))?
    }

    pub(crate) async fn admitted(&self) -> Admitted {
        self.admitted_ignoring_failures(None).await
    }

    async fn admitted_ignoring_failures(&self, until: Option<Millis>) -> Admitted {
        if let Some((since, until)) = self.logged {
            clock::sleep_until(until, since).await;
        }
        let failure = async {
            if let Some(until) = until {
                clock::sleep_until(until, clock::now()).await;
            }
            self.throttle.shared_failure().await
        };
        let explanation = async {
            if self.logged.is_none() {
                tokio::time::sleep(UNEXPLAINED_WAIT).await;
                if let Some(error) = self.throttle.last_failure() {
                    return error;
                }
            }
            pending().await
        };
        tokio::select! {
            biased;
            admission = self.throttle.admit(self.urgency) => Ok(admission),
            error = failure => Err(error),
            error = explanation => Err(error),
        }
    }
}

/// Of the turn's request after this many failures.
pub(crate) fn urgency(turn: &Turn, facts: &ModelFacts, retries: u32) -> Urgency {
    let is_pressed = turn.waiter() != Waiter::Nobody || !facts.fallbacks.is_empty();
    if retries == 0 || (is_pressed && retries <= QUICK_RETRIES) { Urgency::High } else { Urgency::Low }
}
