//! The loop: asks `core` for a turn's next step, does it, and records it.

use std::ops::ControlFlow;

use serde_json::json;
use sprag_core::{
    Author, Block, Call, Correction, Ending, Event, MessageKind, ModelFacts, Next, Reply, Session, StepId, Turn,
    next_step,
};
use sprag_tools::kind_of;
use tokio_util::sync::CancellationToken;

use crate::batch::Batch;
use crate::calls::Calls;
use crate::compaction::Compactor;
use crate::hooks::TurnHooks;
use crate::model_call::ModelCall;
use crate::retrier::Retrier;
use crate::slots::Slot;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::wait::{Admitted, Wait};
use crate::window::Window;
use crate::{
    Error, SessionHandle, authorize, clock, command, context, deadline, hand_over, missing_work, resume, slots,
    structured, title, unserved,
};

const VERIFY_TIMEOUT_MS: u64 = 60 * 60 * 1000;

/// Why the loop stops.
enum Stop {
    Finished(Ending),
    /// The session's runner is to choose again what to do.
    Yielded,
    Waiting(Box<Wait>),
}

/// Takes the turn at the head of the queue to its end, or to a wait for which it is to be unloaded. `admitted` is how
/// the last such wait ended.
pub(crate) async fn run(session: &SessionHandle, admitted: Option<Box<Admitted>>) -> Result<Option<Box<Wait>>, Error> {
    let Some(message) = session.log().lock().await?.current_turn().map(|turn| turn.message.clone()) else {
        return Ok(None);
    };
    let log = TurnLog::new(session.log(), &message);
    let driven = drive(session, log, admitted).await;
    *log.secrets.lock() = None;
    let stop = match driven {
        Err(error @ (Error::Setup(_) | Error::Settings(_) | Error::Untrusted(_))) => {
            if unserved::is_for_another(session, log, &error).await? {
                return Err(error);
            }
            unserved::fail_or_hold(log, error).await?.map_or(Stop::Yielded, Stop::Finished)
        }
        driven => driven?,
    };
    match stop {
        Stop::Finished(ending) => finish(session, log, ending).await.map(|()| None),
        Stop::Yielded => Ok(None),
        Stop::Waiting(wait) => Ok(Some(wait)),
    }
}

async fn finish(session: &SessionHandle, log: TurnLog<'_>, ending: Ending) -> Result<(), Error> {
    let (shell, message) = (&session.engine.0.shell, &log.message.id);
    // Their calls are still open only if the turn could not be set up to stop them.
    let subagents = |_: &Session, turn: &Turn| Vec::from_iter(turn.open_calls().filter_map(Call::subagent).cloned());
    for subagent in log.inspect(subagents).await? {
        if let Ok(subagent) = session.engine.session(&subagent).await {
            subagent.cancel().await?;
        }
    }
    if ending == Ending::Cancelled {
        Box::pin(session.end_processes_of_cancelled(message)).await?;
    }
    let kept = Box::pin(session.jobs_after_turn(message, &ending)).await?;
    tracing::info!(session = %session.id(), turn = %message, ?ending, "turn finished");
    *session.state.inherited.lock() = None;
    log.record(|session| Ok(session.finish_turn(message, ending.clone()))).await?;
    // The supervisors' records were kept in case a result was lost. A message that is being expanded still needs its own.
    let folded = log.lock().await?;
    shell.forget_except(session.id(), |call| {
        call.is_in_template_of_other(message) || kept.contains(call) || folded.awaits_hook(call)
    });
    Ok(())
}

async fn drive(session: &SessionHandle, log: TurnLog<'_>, admitted: Option<Box<Admitted>>) -> Result<Stop, Error> {
    let is_ending = log.inspect(|_, turn| turn.pending_ending.is_some() || turn.held).await?;
    let first = next_step(&*log.lock().await?, kind_of, &ModelFacts::default(), None);
    if let (Next::FinishTurn(ending), true) = (first, is_ending) {
        // Broken settings must not stand in the way of a cancel.
        return Ok(Stop::Finished(ending));
    }
    let slot = slots::take(log).await?;
    let (config, cancel) = (TurnConfig::load(session, log.message).await?, CancellationToken::new());
    unserved::check_route(session, log, &config.model).await?;
    *log.secrets.lock() = Some(config.tools.secrets.clone());
    let was_left = !is_ending && session.was_left_running(&log.message.id).await;
    let permit = if was_left { resume::resume(session, log).await? } else { None };
    deadline::stop_if_late(log).await?;
    if log.message.kind.asks_model() {
        Box::pin(session.watch_jobs()).await?;
    }
    if missing_work::hold_if_any(session, log).await? {
        return Ok(Stop::Yielded);
    }
    tokio::select! {
        Err(error) = deadline::watch(log, &cancel) => Err(error),
        Err(error) = resume::hold_until_progress(log, permit) => Err(error),
        stop = steps(session, log, &config, &cancel, slot, admitted) => stop,
    }
}

async fn steps(
    session: &SessionHandle,
    log: TurnLog<'_>,
    config: &TurnConfig,
    cancel: &CancellationToken,
    mut slot: Slot,
    mut admitted: Option<Box<Admitted>>,
) -> Result<Stop, Error> {
    let (engine, TurnConfig { model, tools, .. }) = (&session.engine, config);
    let retrier = &Retrier::new(engine, log, model, &config.facts);
    let model_call = ModelCall { engine, log, model, tools, cancel, retrier };
    let hooks = TurnHooks::new(session, log, config, cancel).await?;
    let calls = Calls::new(session, log, config, hooks.as_deref());
    let (mut failed, mut window, mut batch) = (None, Window::new(config), Batch::default());
    // A server that has just failed another session's request is not asked for its window either.
    if log.message.kind != MessageKind::NoReply && !matches!(admitted.as_deref(), Some(Err(_))) {
        window.find(&engine.0.client, cancel).await;
    }
    // A turn that has come from a pack is under way, and has no system prompt yet.
    let lacks_context =
        |it: &Session, turn: &Turn| it.setup.task.is_some() && it.context.is_none() && turn.is_started();
    if log.inspect(lacks_context).await? {
        let context = context::renewed(log, config, window.warning.as_deref(), engine.env(), cancel).await?;
        log.append(Vec::from_iter(context.map(Event::ContextFixed))).await?;
    }
    loop {
        let facts = &window.facts;
        let decide = |session: &Session, turn: &Turn| {
            if turn.is_open() { next_step(session, kind_of, facts, failed.take()) } else { Next::Idle }
        };
        let admitted = admitted.take();
        let mut next = log.inspect(decide).await?;
        if let Some(hooks) = &hooks {
            let Some(after_hooks) = Box::pin(hooks.before(next, facts)).await? else { continue };
            next = after_hooks;
        }
        if matches!(next, Next::CallModel { .. } | Next::Compact(_))
            && let Some(failure) = batch.overspent(session).await?
        {
            return Ok(Stop::Finished(Ending::Failed(failure)));
        }
        match next {
            Next::Idle | Next::ApplyRewind => return Ok(Stop::Yielded),
            Next::StartTurn => start(session, log, config, window.warning.as_deref(), cancel).await?,
            Next::Propose(author) => propose(log, author).await?,
            Next::CallModel { reply_limit } => {
                let admitted = match model_call.admit(admitted).await? {
                    ControlFlow::Continue(admitted) => admitted,
                    ControlFlow::Break(wait) => return Ok(wait.map_or(Stop::Yielded, Stop::Waiting)),
                };
                let is_sent = admitted.is_ok();
                failed = model_call.attempt(admitted, reply_limit).await?;
                retrier.charge_abandoned().await?;
                if is_sent {
                    window.find(&engine.0.client, cancel).await;
                }
            }
            Next::Compact(plan) => {
                failed = Box::pin(Compactor { engine, log, model, facts, cancel, retrier }.compact(plan)).await?;
                retrier.charge_abandoned().await?;
            }
            Next::FallBack(model, failure) => {
                tracing::warn!(session = %session.id(), "going on with {model}: {failure}");
                log.record_unless_ending(vec![Event::ModelReplaced { model, failure }]).await?;
                // The turn is then taken up again, and its configuration loaded for that model.
                return Ok(Stop::Yielded);
            }
            Next::CheckAnswer => match structured::find_answer(log).await? {
                Ok(value) => log.append(vec![Event::AnswerAccepted { value }]).await?,
                Err(correction) => correct(log, correction).await?,
            },
            Next::Correct(correction) => correct(log, correction).await?,
            Next::HandOver => hand_over::hand_over(log, tools, engine.env()).await?,
            Next::Authorize(call) => calls.authorize(&call).await?,
            Next::AwaitAnswer(expiry) => {
                if let Some(wait) = authorize::await_answer(engine, log, expiry).await? {
                    return Ok(Stop::Waiting(wait));
                }
            }
            Next::Run(started) => {
                // Subagents need slots of their own, and may wait for a day.
                let delegates = |_: &Session, turn: &Turn| turn.open_calls().any(|call| call.subagent().is_some());
                let lent = if log.inspect(delegates).await? { slot.take().is_some() } else { false };
                calls.run(&started, cancel).await?;
                if lent {
                    slot = slots::take(log).await?;
                }
            }
            Next::Stop(started) => calls.stop(&started).await?,
            Next::StopJobs => Box::pin(session.stop_jobs_of_turn(&log.message.id)).await?,
            Next::FinishTurn(ending) => return Ok(Stop::Finished(ending)),
        }
    }
}

async fn start(
    session: &SessionHandle,
    log: TurnLog<'_>,
    config: &TurnConfig,
    warning: Option<&str>,
    cancel: &CancellationToken,
) -> Result<(), Error> {
    let message = log.message;
    let context = match message.kind {
        MessageKind::Prompt | MessageKind::Steering => {
            context::renewed(log, config, warning, session.engine.env(), cancel).await?
        }
        MessageKind::Hosted | MessageKind::NoReply | MessageKind::Compaction => None,
    };
    let started = Event::TurnStarted { message: message.id.clone() };
    log.append([started].into_iter().chain(context.map(Event::ContextFixed)).collect()).await?;
    if message.kind.asks_model() && log.inspect(|it, _| it.setup.interactive && it.title.is_none()).await? {
        title::request(session, message, config);
    }
    Ok(())
}

async fn propose(log: TurnLog<'_>, author: Author) -> Result<(), Error> {
    let (step, message) = (StepId::new(clock::id_seed()), log.message);
    let call = match message.options.contract.as_ref().filter(|_| author == Author::Check) {
        Some(contract) => command::proposal("bash", json!({"command": contract.verify, "timeout": VERIFY_TIMEOUT_MS})),
        None => message.user_call.clone(),
    };
    let reply = Reply { blocks: call.into_iter().map(Block::Call).collect(), ..Reply::default() };
    let started = Event::StepStarted { step: step.clone(), model: message.model.clone(), author };
    log.record_unless_ending(vec![started, Event::StepFinished { step, reply, cost_usd: Some(0.0) }]).await
}

async fn correct(log: TurnLog<'_>, correction: Correction) -> Result<(), Error> {
    let last = log.inspect(|_, turn| turn.steps.last().map(|step| step.id.clone())).await?;
    log.append(Vec::from_iter(last.map(|step| Event::AnswerRejected { step, correction }))).await
}
