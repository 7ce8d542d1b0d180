//! Sends a turn's model requests, and records what their failures cost and when they are sent again.

use std::time::Duration;

use parking_lot::Mutex;
use sprag_core::{Author, Event, Failure, MessageKind, ModelFacts, Reply, Session, StepId, Turn, Usage, Waiter};
use sprag_providers::{Delta, Model, ProviderError, Request};

use crate::cost::charge_for;
use crate::throttle::Admission;
use crate::turn_log::TurnLog;
use crate::wait::{ProviderWait, urgency};
use crate::{Engine, Error, clock};

/// A reply that breaks off this often in one outage is not waited for any longer, since each attempt is paid for.
const MAX_BROKEN_REPLIES: u32 = 20;

pub(crate) struct Retrier<'a> {
    engine: &'a Engine,
    log: TurnLog<'a>,
    model: &'a Model,
    facts: &'a ModelFacts,
    /// The usage and stated cost of the request under way. They stay here if it is abandoned.
    reported: Mutex<Option<(Usage, Option<f64>)>>,
}

impl<'a> Retrier<'a> {
    pub(crate) fn new(engine: &'a Engine, log: TurnLog<'a>, model: &'a Model, facts: &'a ModelFacts) -> Self {
        Self { engine, log, model, facts, reported: Mutex::default() }
    }

    /// What comes before the next attempt.
    pub(crate) fn wait(&self, turn: &Turn) -> ProviderWait {
        ProviderWait::of(turn, self.facts, self.engine.throttle(self.model))
    }

    pub(crate) async fn send(
        &self,
        admission: Admission,
        request: &Request,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Reply, ProviderError> {
        let mut has_begun = false;
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Usage { usage, stated_cost_usd } => *self.reported.lock() = Some((usage, stated_cost_usd)),
            Delta::Text(..) | Delta::Call { .. } => {
                has_begun = true;
                on_delta(delta);
            }
        };
        let mut reply = admission.send(&self.engine.0.client, request, &mut on_delta).await;
        *self.reported.lock() = None;
        if let Some(error) = reply.as_mut().err().filter(|error| error.failure.retryable) {
            tracing::warn!(session = %self.log.id, "a model request failed: {}", error.failure);
            error.failure.broke_off = has_begun;
        }
        reply
    }

    /// Records the wait before the next attempt. If there is to be none, it returns the failure.
    pub(crate) async fn retry(&self, error: ProviderError) -> Result<Option<Failure>, Error> {
        let (log, throttle, mut given_up) = (self.log, self.engine.throttle(self.model), None);
        let decide = |session: &Session| {
            let (turn, now) = (log.turn(session)?, clock::now());
            let mut events = Vec::from_iter(self.charge(&error));
            let mut failure = Failure::from(error.clone());
            let keeps_breaking = turn.outage.as_ref().is_some_and(|it| it.broken_replies >= MAX_BROKEN_REPLIES);
            failure.is_outage &= !(failure.broke_off && keeps_breaking);
            failure.is_outage &= !(error.is_unreachable && self.may_be_misconfigured(session, turn));
            failure.asked_of = failure.retry_after_ms.map(|_| throttle.short_id);
            given_up = None;
            let Some(mut wait) = self.facts.retry_wait(turn, &failure, now, fastrand::f64()) else {
                given_up = Some(failure);
                return Ok(events);
            };
            let (step, retries) = match turn.open_step() {
                Some(step) => (step.id.clone(), step.retries),
                None => (self.start_step(&mut events), 0),
            };
            if failure.is_outage {
                wait = wait.max(throttle.pause(urgency(turn, self.facts, retries + 1)));
            }
            // The extra milliseconds make up for the rounding of `now`, so that no retry comes early.
            let retry_at = now.plus(wait + Duration::from_millis(2));
            events.push(Event::StepRetrying { step, failure, retry_at, repair: None });
            Ok(events)
        };
        log.record(decide).await?;
        Ok(given_up)
    }

    pub(crate) fn charge(&self, error: &ProviderError) -> Option<Event> {
        self.charged(error.usage, error.stated_cost_usd)
    }

    /// Records what the provider had reported of a request that was cancelled or ran out of time, if there was one.
    pub(crate) async fn charge_abandoned(&self) -> Result<(), Error> {
        let reported = self.reported.lock().take();
        let Some(event) = reported.and_then(|(usage, cost_usd)| self.charged(usage, cost_usd)) else { return Ok(()) };
        self.log.append(vec![event]).await
    }

    fn charged(&self, usage: Usage, stated_cost_usd: Option<f64>) -> Option<Event> {
        let charge = charge_for(self.model, usage, stated_cost_usd)?;
        Some(Event::Charged { message: self.log.message.id.clone(), charge })
    }

    /// A person learns of a wrong address within seconds, instead of after an hour.
    fn may_be_misconfigured(&self, session: &Session, turn: &Turn) -> bool {
        let mut steps = session.turns.iter().flat_map(|turn| &turn.steps).filter(|step| step.reply.is_some());
        let has_answered = session.setup.lineage.is_some()
            || steps.any(|step| step.author == Author::Model && step.model.provider == self.model.id.provider);
        turn.waiter() == Waiter::Person && self.facts.max_wait.is_none() && !has_answered
    }

    /// A summary becomes a step only when it is whole, so its waits need a step of their own.
    fn start_step(&self, events: &mut Vec<Event>) -> StepId {
        let author = if self.log.message.kind == MessageKind::Compaction { Author::Summary } else { Author::Model };
        let step = StepId::new(clock::id_seed());
        events.push(Event::StepStarted { step: step.clone(), model: self.model.id.clone(), author });
        step
    }
}
