//! One attempt at a model request. The wait before the next attempt is in the log, so it outlives a restart.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use sprag_core::{Author, Breach, Cause, Dimension, Event, Failed, Failure, Reply, Session, StepId, Turn, Usage};
use sprag_providers::{Delta, Model, ProviderError, Request, retry_wait};
use sprag_tools::Tools;
use tokio_util::sync::CancellationToken;

use crate::repair::Repairer;
use crate::streamed::Streamed;
use crate::turn_log::TurnLog;
use crate::{Engine, Error, clock};

/// How often streamed text is added to the log. A shorter reply is stored only once, whole.
const BATCH_EVERY: Duration = Duration::from_millis(500);
/// Longer than any wait that is ever recorded, so it only matters when the clock has jumped back.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(10 * 60);

pub(crate) struct ModelCall<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) log: TurnLog<'a>,
    pub(crate) model: &'a Model,
    /// For the secrets to hide in the reply.
    pub(crate) tools: &'a Tools,
    pub(crate) cancel: &'a CancellationToken,
}

impl ModelCall<'_> {
    /// Records the reply, or when to try again. A failure that is not to be retried is returned instead.
    pub(crate) async fn attempt(&self, reply_limit: Option<u64>) -> Result<Option<Failed>, Error> {
        let (log, limits) = (self.log, self.log.message.limits);
        let failed = |failure| Ok(Some(Failed::Request(failure)));
        let open_step = |session: &Session| {
            let turn = log.turn(session)?;
            let needs_step = turn.open_step().is_none() && turn.pending_ending.is_none();
            Ok(Vec::from_iter(needs_step.then(|| step_start(self.model))))
        };
        log.record(open_step).await?;
        let repairer = Repairer { model: self.model, data_dir: Some(&self.engine.0.data_dir) };
        let prepare = |session: &Session, turn: &Turn| {
            let step = turn.open_step()?;
            // Counted from no earlier than the step's start, in case the clock has been set back.
            let wait = step.retry.as_ref().map(|(_, at)| at.since(clock::now().max(step.started_at)));
            let prompt = repairer.prompt(session, turn);
            Some((
                step.id.clone(),
                step.retries,
                wait,
                Request::encode(&with_reply_limit(self.model, reply_limit), &prompt),
            ))
        };
        let Some((step, retries, wait, request)) = log.inspect(prepare).await? else { return Ok(None) };
        if let Some(wait) = wait.filter(|wait| !wait.is_zero())
            && self.cancel.run_until_cancelled(tokio::time::sleep(wait.min(MAX_RETRY_WAIT))).await.is_none()
        {
            return Ok(None);
        }
        if let Some(limit) = limits.max_context_bytes.filter(|limit| request.bytes() as u64 > *limit) {
            let (limit, used) = (limit as f64, request.bytes() as f64);
            return failed(Breach { dimension: Dimension::ContextBytes, limit, used }.into());
        }
        let answered = match within(limits.model_time(), self.stream(&step, &request)).await {
            Ok(answered) => answered?,
            Err(too_slow) => return failed(too_slow),
        };
        let event = match answered {
            Ok(reply) => Event::StepFinished { step, cost_usd: cost_of(self.model, &reply), reply },
            Err(error)
                if let Some(retry) = log.inspect(|session, turn| repairer.retry(session, turn, &error)).await? =>
            {
                retry
            }
            Err(ProviderError { failure, .. }) if failure.cause == Cause::ContextOverflow => return failed(failure),
            Err(error) => {
                let Some(wait) = retry_wait(&error, retries, fastrand::f64()) else { return failed(error.failure) };
                tracing::warn!(session = %log.id, "trying the model again in {wait:.1?}: {}", error.failure);
                // The extra milliseconds make up for the rounding of `now`, so that no retry comes early.
                let retry_at = clock::now().plus(wait + Duration::from_millis(2));
                Event::StepRetrying { step, failure: error.failure, retry_at, repair: None }
            }
        };
        log.append(vec![event]).await.map(|()| None)
    }

    async fn stream(&self, step: &StepId, request: &Request) -> Result<Result<Reply, ProviderError>, Error> {
        let engine = &self.engine.0;
        let streamed = Streamed::new(&engine.store, &self.log.id, step, &self.tools.mask());
        let mut on_delta = |delta: Delta<'_>| streamed.push(delta);
        let mut reply = pin!(engine.client.stream(request, &mut on_delta));
        let mut publishing = pin!(streamed.keep_publishing());
        let mut reply = loop {
            tokio::select! {
                biased;
                () = self.cancel.cancelled() => break Ok(streamed.cut_short()),
                () = tokio::time::sleep(BATCH_EVERY) => self.log.append(streamed.take_batch()).await?,
                never = &mut publishing => match never {},
                reply = &mut reply => break reply.inspect(|_| streamed.flush()),
            }
        };
        streamed.publish();
        if let Ok(reply) = &mut reply {
            let is_hosted = self.log.message.kind == sprag_core::MessageKind::Hosted;
            let session = self.log.lock().await?;
            self.tools.mend_calls(reply, session.context.as_ref().map_or(&[], |context| &context.tools), is_hosted);
        }
        Ok(reply)
    }
}

pub(crate) fn step_start(model: &Model) -> Event {
    Event::StepStarted { step: StepId::new(clock::id_seed()), model: model.id.clone(), author: Author::Model }
}

pub(crate) fn with_reply_limit(model: &Model, output_tokens: Option<u64>) -> Cow<'_, Model> {
    let mut model = Cow::Borrowed(model);
    if output_tokens.is_some() {
        model.to_mut().output_tokens = output_tokens;
    }
    model
}

/// `None` if it is unknown. A reply that reports no usage was not free, unless the model is.
pub(crate) fn cost_of(model: &Model, reply: &Reply) -> Option<f64> {
    let is_free = model.cost_usd(&Usage { input: 1, output: 1, ..Usage::default() }) == Some(0.0);
    reply.stated_cost_usd.or_else(|| model.cost_usd(&reply.usage).filter(|_| is_free || reply.usage.total() > 0))
}

/// Fails with the limit on model time if the request takes longer than `timeout`.
pub(crate) async fn within<T>(timeout: Option<Duration>, request: impl Future<Output = T>) -> Result<T, Failure> {
    let timeout = timeout.unwrap_or(Duration::MAX);
    let limit = timeout.as_secs_f64();
    let breach = Breach { dimension: Dimension::ModelSeconds, limit, used: limit };
    tokio::time::timeout(timeout, request).await.map_err(|_| breach.into())
}
