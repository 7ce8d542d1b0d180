//! The loop: asks `core` for a turn's next step, does it, and records it.

use std::time::Duration;

use serde_json::json;
use sprag_config::{Agent, Settings};
use sprag_core::{
    Author, Block, Breach, Cause, Correction, Dimension, Ending, Event, Failure, Message, MessageKind, Next, Reply,
    Session, StepId, Turn, next_step,
};
use sprag_providers::{Catalog, Model};
use sprag_tools::Tools;
use tokio_util::sync::CancellationToken;

use crate::log::SessionLog;
use crate::{Error, SessionHandle, clock, command};

const VERIFY_TIMEOUT_MS: u64 = 60 * 60 * 1000;

/// What the steps of one turn share. Settings are read once, when the turn starts or resumes.
pub(crate) struct TurnRun<'a> {
    pub(crate) session: &'a SessionHandle,
    pub(crate) message: &'a Message,
    pub(crate) settings: Settings,
    pub(crate) agent: Agent,
    pub(crate) catalog: Catalog,
    pub(crate) model: Model,
    pub(crate) tools: Tools,
    pub(crate) cancel: CancellationToken,
    /// Outside calls whose start this run has recorded, and which it has not sent yet.
    pub(crate) unsent: parking_lot::Mutex<Vec<sprag_core::CallId>>,
}

impl SessionHandle {
    /// Takes the turn at the head of the queue to its end.
    pub(crate) async fn run_turn(&self) -> Result<(), Error> {
        let Some(message) = self.log().lock().await?.current_turn().map(|turn| turn.message.clone()) else {
            return Ok(());
        };
        let driven = self.drive(&message).await;
        *self.log().secrets.lock() = None;
        let ending = match driven {
            Ok(Some(ending)) => ending,
            Ok(None) => return Ok(()),
            Err(error @ (Error::Setup(_) | Error::Settings(_) | Error::Untrusted(_))) => {
                match self.meet_obstacle(error).await? {
                    Some(ending) => ending,
                    None => return Ok(()),
                }
            }
            Err(error) => return Err(error),
        };
        let shell = &self.engine.0.shell;
        if ending == Ending::Cancelled {
            shell.end_background(self.id()).await;
        }
        tracing::info!(session = %self.id(), turn = %message.id, ?ending, "turn finished");
        let close = |session: &Session| {
            let open = session.turn(&message.id).filter(|turn| turn.is_open());
            Ok(open.map(|turn| turn.close(ending.clone())).unwrap_or_default())
        };
        self.log().record(close).await?;
        // Until now a lost result could still have been collected again. A message that is being expanded still needs its own.
        shell.forget_except(self.id(), |call| call.is_piece_of_other(&message.id));
        Ok(())
    }

    async fn drive(&self, message: &Message) -> Result<Option<Ending>, Error> {
        let first = next_step(&*self.log().lock().await?, sprag_tools::kind_of);
        if let Next::FinishTurn(ending) = first {
            // Broken settings must not stand in the way of a cancel.
            return Ok(Some(ending));
        }
        let run = TurnRun::new(self, message).await?;
        *self.log().secrets.lock() = Some(run.tools.secrets.clone());
        if run.turn(&*self.log().lock().await?)?.deadline().is_some_and(|deadline| deadline <= clock::now()) {
            run.stop_late().await?;
        }
        tokio::select! {
            Err(error) = run.watch() => Err(error),
            ending = run.steps() => ending,
        }
    }

    /// A lone turn fails. With a result to collect, a queue behind it or trust to wait for, all is held until the
    /// cause is mended.
    async fn meet_obstacle(&self, error: Error) -> Result<Option<Ending>, Error> {
        let (why, needs_trust) = (error.to_string(), matches!(error, Error::Untrusted(_)));
        tracing::warn!(session = %self.id(), "{why}");
        let session = self.log().lock().await?;
        let Some(turn) = session.current_turn() else { return Ok(None) };
        if turn.pending_ending.is_some() || turn.held {
            return Ok(Some(Ending::Cancelled));
        }
        if !needs_trust && turn.open_calls().next().is_none() && session.open_turns().count() == 1 {
            return Ok(Some(Ending::Failed(Failure::new(Cause::Setup, why))));
        }
        drop(session);
        let hold = |turn: &Turn| Event::TurnHeld { message: turn.id().clone(), reason: Some(why.clone()) };
        let hold_all =
            |session: &Session| Ok(session.open_turns().filter(|turn| !turn.is_cancelled()).map(hold).collect());
        self.log().record(hold_all).await.map(|()| None)
    }
}

impl TurnRun<'_> {
    /// Interrupts whatever the turn is doing, once it is cancelled or out of time.
    async fn watch(&self) -> Result<(), Error> {
        let id = &self.message.id;
        // Counted from no earlier than the turn's start, in case the clock has been set back.
        let time_left = |turn: &Turn| Some(turn.deadline()?.since(clock::now().max(turn.started_at?)));
        let time_left = self
            .log()
            .until(|session| {
                session.turn(id).filter(|it| it.is_started() || it.pending_ending.is_some()).map(time_left)
            })
            .await?;
        let ending = self.log().until(|session| session.turn(id)?.pending_ending.as_ref().map(drop));
        match tokio::time::timeout(time_left.unwrap_or(Duration::MAX), ending).await {
            Ok(ending) => ending?,
            Err(_) => self.stop_late().await?,
        }
        self.cancel.cancel();
        Ok(())
    }

    async fn stop_late(&self) -> Result<(), Error> {
        let stop = |session: &Session| {
            let turn = self.turn(session)?;
            let (Some(limit), Some(started_at)) = (turn.message.limits.max_seconds, turn.started_at) else {
                return Ok(Vec::new());
            };
            let used = clock::now().since(started_at).as_secs_f64().max(limit);
            let breach = Breach { dimension: Dimension::Seconds, limit, used };
            Ok((turn.is_due() && turn.pending_ending.is_none())
                .then(|| Event::TurnStopped { failure: breach.into() })
                .into_iter()
                .collect())
        };
        self.log().record(stop).await
    }

    /// A cancel or a deadline that came meanwhile wins: open calls are then closed with their turn.
    pub(crate) async fn record_unless_ending(&self, events: Vec<Event>) -> Result<(), Error> {
        self.log()
            .record(|session| {
                Ok(if self.turn(session)?.pending_ending.is_some() { Vec::new() } else { events.clone() })
            })
            .await
    }

    /// `None` if the turn is no longer this run's to finish.
    async fn steps(&self) -> Result<Option<Ending>, Error> {
        loop {
            let next = {
                let session = self.log().lock().await?;
                if self.turn(&session)?.is_open() { next_step(&session, sprag_tools::kind_of) } else { Next::Idle }
            };
            match next {
                Next::Idle | Next::ApplyRewind => return Ok(None),
                Next::StartTurn => self.start().await?,
                Next::Propose(author) => self.propose(author).await?,
                Next::HandOver => self.hand_over().await?,
                Next::Correct(correction) => self.correct(correction).await?,
                Next::CallModel => {
                    if let Some(failure) = self.call_model().await? {
                        return self.give_up(failure).await;
                    }
                }
                Next::Compact => {
                    if let Some(failure) = Box::pin(self.compact_on_request()).await? {
                        return self.give_up(failure).await;
                    }
                }
                Next::CheckAnswer => self.check_answer().await?,
                Next::Authorize(call) => self.authorize(&call).await?,
                Next::AwaitAnswer(expiry) => self.await_answer(expiry).await?,
                Next::Run(calls) => self.run_calls(&calls, &self.cancel).await?,
                Next::Stop(calls) => {
                    let at_once = CancellationToken::new();
                    at_once.cancel();
                    self.run_calls(&calls, &at_once).await?;
                }
                Next::FinishTurn(ending) => return Ok(Some(ending)),
            }
        }
    }

    async fn start(&self) -> Result<(), Error> {
        let (recipe, wants_title) = {
            let session = self.log().lock().await?;
            (
                session.context.as_ref().map(|context| context.recipe.clone()),
                session.setup.interactive && session.title.is_none(),
            )
        };
        let asks_model = self.message.kind.asks_model();
        let context = if asks_model && self.message.kind != MessageKind::Hosted {
            self.new_context(recipe.as_ref()).await?
        } else {
            None
        };
        let started = Event::TurnStarted { message: self.message.id.clone() };
        self.log().append([started].into_iter().chain(context.map(Event::ContextFixed)).collect()).await?;
        if wants_title && asks_model {
            self.name_session();
        }
        Ok(())
    }

    async fn propose(&self, author: Author) -> Result<(), Error> {
        let (step, options) = (StepId::new(clock::id_seed()), &self.message.options);
        let call = match options.contract.as_ref().filter(|_| author == Author::Check) {
            Some(contract) => {
                command::proposal("bash", json!({"command": contract.verify, "timeout": VERIFY_TIMEOUT_MS}))
            }
            None => self.message.user_call.clone(),
        };
        let reply = Reply { blocks: call.into_iter().map(Block::Call).collect(), ..Reply::default() };
        let started = Event::StepStarted { step: step.clone(), model: self.message.model.clone(), author };
        self.record_unless_ending(vec![started, Event::StepFinished { step, reply, cost_usd: Some(0.0) }]).await
    }

    pub(crate) async fn correct(&self, correction: Correction) -> Result<(), Error> {
        let last = self.turn(&*self.log().lock().await?)?.steps.last().map(|step| step.id.clone());
        self.log().append(last.map(|step| Event::AnswerRejected { step, correction }).into_iter().collect()).await
    }

    pub(crate) fn log(&self) -> &SessionLog {
        self.session.log()
    }

    pub(crate) fn turn<'s>(&self, session: &'s Session) -> Result<&'s Turn, Error> {
        session.turn(&self.message.id).ok_or(Error::NotFound("message"))
    }
}
