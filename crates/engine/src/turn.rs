//! The loop: asks `core` for a turn's next step, does it, and records it.

use serde_json::json;
use sprag_core::{
    Author, Block, Cause, Correction, Ending, Event, Failure, MessageKind, ModelFacts, Next, Reply, Session, StepId,
    Turn, next_step,
};
use sprag_tools::kind_of;
use tokio_util::sync::CancellationToken;

use crate::calls::Calls;
use crate::compaction::Compactor;
use crate::model_call::ModelCall;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::window::Window;
use crate::{
    Error, SessionHandle, authorize, clock, command, context, deadline, hand_over, missing_work, slots, structured,
    title,
};

const VERIFY_TIMEOUT_MS: u64 = 60 * 60 * 1000;

/// Takes the turn at the head of the queue to its end.
pub(crate) async fn run(session: &SessionHandle) -> Result<(), Error> {
    let Some(message) = session.log().lock().await?.current_turn().map(|turn| turn.message.clone()) else {
        return Ok(());
    };
    let log = TurnLog::new(session.log(), &message);
    let _slot = slots::take(log).await?;
    let driven = drive(session, log).await;
    *log.secrets.lock() = None;
    let ending = match driven {
        Err(error @ (Error::Setup(_) | Error::Settings(_) | Error::Untrusted(_))) => fail_or_hold(log, error).await?,
        driven => driven?,
    };
    let Some(ending) = ending else { return Ok(()) };
    let shell = &session.engine.0.shell;
    if ending == Ending::Cancelled {
        session.end_processes().await?;
    }
    tracing::info!(session = %session.id(), turn = %message.id, ?ending, "turn finished");
    let close = |session: &Session| {
        let open = session.turn(&message.id).filter(|turn| turn.is_open());
        Ok(open.map(|turn| turn.close(ending.clone())).unwrap_or_default())
    };
    log.record(close).await?;
    // The supervisors' records were kept in case a result was lost. A message that is being expanded still needs its own.
    shell.forget_except(session.id(), |call| call.is_in_template_of_other(&message.id));
    Ok(())
}

/// `None` if the turn is not this run's to finish.
async fn drive(session: &SessionHandle, log: TurnLog<'_>) -> Result<Option<Ending>, Error> {
    if missing_work::hold_if_any(session, log).await? {
        return Ok(None);
    }
    let first = next_step(&*log.lock().await?, kind_of, &ModelFacts::default(), None);
    if let Next::FinishTurn(ending) = first {
        // Broken settings must not stand in the way of a cancel.
        return Ok(Some(ending));
    }
    let (config, cancel) = (TurnConfig::load(session, log.message).await?, CancellationToken::new());
    *log.secrets.lock() = Some(config.tools.secrets.clone());
    deadline::stop_if_late(log).await?;
    tokio::select! {
        Err(error) = deadline::watch(log, &cancel) => Err(error),
        ending = steps(session, log, &config, &cancel) => ending,
    }
}

async fn steps(
    session: &SessionHandle,
    log: TurnLog<'_>,
    config: &TurnConfig,
    cancel: &CancellationToken,
) -> Result<Option<Ending>, Error> {
    let (engine, TurnConfig { model, tools, .. }) = (&session.engine, config);
    let model_call = ModelCall { engine, log, model, tools, cancel };
    let calls = Calls::new(session, log, config);
    let (mut failed, mut window) = (None, Window::new(config));
    if log.message.kind != MessageKind::NoReply {
        window.find(&engine.0.client, cancel).await;
    }
    loop {
        let facts = &window.facts;
        let decide = |session: &Session, turn: &Turn| {
            if turn.is_open() { next_step(session, kind_of, facts, failed.take()) } else { Next::Idle }
        };
        match log.inspect(decide).await? {
            Next::Idle | Next::ApplyRewind => return Ok(None),
            Next::StartTurn => start(session, log, config, window.warning.as_deref(), cancel).await?,
            Next::Propose(author) => propose(log, author).await?,
            Next::CallModel { reply_limit } => {
                failed = model_call.attempt(reply_limit).await?;
                window.find(&engine.0.client, cancel).await;
            }
            Next::Compact(plan) => {
                failed = Box::pin(Compactor { engine, log, model, facts, cancel }.compact(plan)).await?
            }
            Next::FallBack(model, failure) => {
                tracing::warn!(session = %session.id(), "going on with {model}: {failure}");
                log.record_unless_ending(vec![Event::ModelReplaced { model, failure }]).await?;
                // The turn is then taken up again, and its configuration loaded for that model.
                return Ok(None);
            }
            Next::CheckAnswer => match structured::find_answer(log).await? {
                Ok(value) => log.append(vec![Event::AnswerAccepted { value }]).await?,
                Err(correction) => correct(log, correction).await?,
            },
            Next::Correct(correction) => correct(log, correction).await?,
            Next::HandOver => hand_over::hand_over(log, tools, engine.env()).await?,
            Next::Authorize(call) => calls.authorize(&call).await?,
            Next::AwaitAnswer(expiry) => authorize::await_answer(log, expiry).await?,
            Next::Run(started) => calls.run(&started, cancel).await?,
            Next::Stop(started) => calls.stop(&started).await?,
            Next::FinishTurn(ending) => return Ok(Some(ending)),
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

/// The settings, the model or the folder cannot be used. A turn that is alone fails. If there is a result to collect,
/// a queue or trust to wait for, every open turn is held until the cause is fixed.
async fn fail_or_hold(log: TurnLog<'_>, error: Error) -> Result<Option<Ending>, Error> {
    let (why, needs_trust) = (error.to_string(), matches!(error, Error::Untrusted(_)));
    tracing::warn!(session = %log.id, "{why}");
    let session = log.lock().await?;
    let Some(turn) = session.current_turn() else { return Ok(None) };
    if turn.pending_ending.is_some() || turn.held {
        return Ok(Some(Ending::Cancelled));
    }
    if !needs_trust && turn.open_calls().next().is_none() && session.open_turns().count() == 1 {
        return Ok(Some(Ending::Failed(Failure::new(Cause::Setup, why))));
    }
    drop(session);
    let hold = |turn: &Turn| Event::TurnHeld { message: turn.id().clone(), reason: Some(why.clone()) };
    let hold_all = |session: &Session| Ok(session.open_turns().filter(|turn| !turn.is_cancelled()).map(hold).collect());
    log.record(hold_all).await.map(|()| None)
}
