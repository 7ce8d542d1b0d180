//! One attempt at a model request. The wait before the next attempt is in the log, so it outlives a restart.

use std::pin::pin;
use std::time::Duration;

use sprag_core::{
    Author, Breach, Cause, Dimension, Ending, Event, Failure, Next, Prompt, Reply, Session, StepId, Usage, next_step,
};
use sprag_providers::{Delta, ProviderError, Request, retry_wait};

use crate::compaction::{Room, limited};
use crate::streamed::Streamed;
use crate::turn::TurnRun;
use crate::{Error, clock};

/// How often streamed text is added to the log. A shorter reply is stored only once, whole.
const BATCH_EVERY: Duration = Duration::from_millis(500);
/// Longer than any wait that is ever recorded, so it only matters when the clock has jumped back.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(10 * 60);

impl TurnRun<'_> {
    /// Returns the failure that ends the turn, if there is one.
    pub(crate) async fn call_model(&self) -> Result<Option<Failure>, Error> {
        let limits = self.message.limits;
        if limits.max_cost_usd.is_some() && self.model.price.is_none() {
            return Ok(Some(Failure::unpriced()));
        }
        let reply_limit = match self.make_room().await? {
            Room::Enough(reply_limit) => reply_limit,
            Room::Changed(failure) => return Ok(failure),
        };
        self.log().record(|session| self.open_step(session)).await?;
        let (step, retries, wait, request) = {
            let session = self.log().lock().await?;
            let turn = self.turn(&session)?;
            let Some(step) = turn.open_step() else { return Ok(None) };
            // Counted from no earlier than the step's start, in case the clock has been set back.
            let wait = step.retry.as_ref().map(|(_, at)| at.since(clock::now().max(step.started_at)));
            let prompt = Prompt { force_tool: !turn.unforced && self.may_force_tool(), ..session.prompt() };
            (step.id.clone(), step.retries, wait, Request::encode(&limited(&self.model, reply_limit), &prompt))
        };
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            let wait = tokio::time::sleep(wait.min(MAX_RETRY_WAIT));
            if self.cancel.run_until_cancelled(wait).await.is_none() {
                return Ok(None);
            }
        }
        if let Some(limit) = limits.max_context_bytes.filter(|limit| request.bytes() as u64 > *limit) {
            return Ok(Some(
                Breach { dimension: Dimension::ContextBytes, limit: limit as f64, used: request.bytes() as f64 }.into(),
            ));
        }
        let attempt = match self.in_time(self.stream(&step, &request)).await {
            Ok(attempt) => attempt,
            Err(failure) => return Ok(Some(failure)),
        };
        let event = match attempt? {
            Ok(reply) => Event::StepFinished { step, cost_usd: self.cost_of(&reply), reply },
            Err(ProviderError { failure, .. }) if failure.cause == Cause::ContextOverflow => {
                return self.meet_overflow(failure).await;
            }
            Err(ProviderError { failure, .. }) if failure.cause == Cause::ForcedToolRefused => {
                self.remember_refusal();
                Event::StepRetrying { step, failure, retry_at: clock::now() }
            }
            Err(error) => {
                let Some(wait) = retry_wait(&error, retries, fastrand::f64()) else { return Ok(Some(error.failure)) };
                tracing::warn!(session = %self.session.id(), "trying the model again in {wait:.1?}: {}", error.failure);
                // The extra milliseconds make up for the rounding of `now`, so that no retry comes early.
                let retry_at = clock::now().plus(wait + Duration::from_millis(2));
                Event::StepRetrying { step, failure: error.failure, retry_at }
            }
        };
        self.log().append(vec![event]).await.map(|()| None)
    }

    /// Holds a model request to the turn's limit on its time.
    pub(crate) async fn in_time<T>(&self, request: impl Future<Output = T>) -> Result<T, Failure> {
        within(self.message.limits.model_time(), request).await
    }

    /// A reply that reports no usage was not free, unless the model is.
    pub(crate) fn cost_of(&self, reply: &Reply) -> Option<f64> {
        let is_free = self.model.cost_usd(&Usage { input: 1, output: 1, ..Usage::default() }) == Some(0.0);
        self.model.cost_usd(&reply.usage).filter(|_| is_free || reply.usage.total() > 0)
    }

    /// Ends the turn, unless a fallback model can take it over. The loop then starts anew, with that model.
    pub(crate) async fn give_up(&self, failure: Failure) -> Result<Option<Ending>, Error> {
        let models = &self.settings.fallback_models;
        let tried =
            models.iter().position(|id| *id == self.model.id && *id != self.message.model).map_or(0, |at| at + 1);
        let next = models[tried..].iter().find(|id| **id != self.message.model && self.catalog.resolve(id).is_ok());
        match next.filter(|_| matches!(failure.cause, Cause::Provider | Cause::Auth)) {
            Some(model) => {
                tracing::warn!(session = %self.session.id(), "going on with {model}: {failure}");
                self.record_unless_ending(vec![Event::ModelReplaced { model: model.clone(), failure }])
                    .await
                    .map(|()| None)
            }
            None => Ok(Some(Ending::Failed(failure))),
        }
    }

    fn open_step(&self, session: &Session) -> Result<Vec<Event>, Error> {
        let turn = self.turn(session)?;
        Ok((turn.open_step().is_none() && turn.pending_ending.is_none())
            .then(|| self.step_start())
            .into_iter()
            .collect())
    }

    /// The start of the next step, if nothing can come before it. It then needs no commit of its own.
    pub(crate) fn step_if_certain(&self, session: &Session) -> Option<Event> {
        let follows_model = self.turn(session).ok()?.steps.last()?.author == Author::Model;
        let is_next = follows_model && next_step(session, sprag_tools::kind_of) == Next::CallModel;
        (is_next && self.has_room(session)).then(|| self.step_start())
    }

    fn step_start(&self) -> Event {
        Event::StepStarted { step: StepId::new(clock::id_seed()), model: self.model.id.clone(), author: Author::Model }
    }

    async fn stream(&self, step: &StepId, request: &Request) -> Result<Result<Reply, ProviderError>, Error> {
        let engine = &self.session.engine.0;
        let streamed = Streamed::new(&engine.store, self.session.id(), step, &self.tools.mask());
        let mut on_delta = |delta: Delta<'_>| streamed.push(delta);
        let mut reply = pin!(engine.client.stream(request, &mut on_delta));
        let mut publishing = pin!(streamed.keep_publishing());
        let reply = loop {
            tokio::select! {
                biased;
                () = self.cancel.cancelled() => break Ok(streamed.cut_short()),
                () = tokio::time::sleep(BATCH_EVERY) => self.log().append(streamed.take_batch()).await?,
                never = &mut publishing => match never {},
                reply = &mut reply => break reply.inspect(|_| streamed.flush()),
            }
        };
        streamed.publish();
        Ok(reply)
    }
}

/// A model request that takes longer is a breach.
pub(crate) async fn within<T>(timeout: Option<Duration>, request: impl Future<Output = T>) -> Result<T, Failure> {
    let timeout = timeout.unwrap_or(Duration::MAX);
    let limit = timeout.as_secs_f64();
    let breach = Breach { dimension: Dimension::ModelSeconds, limit, used: limit };
    tokio::time::timeout(timeout, request).await.map_err(|_| breach.into())
}
