//! The loop: asks `core` for a turn's next step, does it, and records it.

use sprag_core::{Cause, Ending, Event, Failure, Message, Mode, Next, Policy, Session, Turn, next_step};
use sprag_providers::Catalog;
use sprag_tools::{Surroundings, Tools};
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::secrets::Secrets;
use crate::{Error, SessionHandle};

/// What the steps of one turn share. Settings are read once, when the turn starts or resumes.
pub(crate) struct TurnRun<'a> {
    pub(crate) session: &'a SessionHandle,
    pub(crate) message: &'a Message,
    pub(crate) catalog: Catalog,
    pub(crate) tools: Tools,
    pub(crate) secrets: Secrets,
    pub(crate) cancel: CancellationToken,
}

impl SessionHandle {
    /// Takes the turn at the head of the queue to its end.
    pub(crate) async fn run_turn(&self) -> Result<(), Error> {
        let Some(message) = self.journal().lock().await?.current_turn().map(|turn| turn.message.clone()) else {
            return Ok(());
        };
        let ending = match self.drive(&message).await {
            Ok(Some(ending)) => ending,
            Ok(None) => return Ok(()),
            Err(Error::Setup(why)) => Ending::Failed(Failure::new(Cause::Setup, why)),
            Err(error) => return Err(error),
        };
        let shell = &self.engine.0.shell;
        if ending == Ending::Cancelled {
            shell.end_background(self.id()).await;
        }
        tracing::info!(session = %self.id(), message = %message.id, ?ending, "turn finished");
        let close = |session: &Session| {
            Ok(session.turn(&message.id).map(|turn| turn.close(ending.clone())).unwrap_or_default())
        };
        self.journal().record(close).await?;
        // Until now a lost result could still have been collected again.
        shell.forget(self.id());
        Ok(())
    }

    async fn drive(&self, message: &Message) -> Result<Option<Ending>, Error> {
        let first = next_step(&*self.journal().lock().await?, sprag_tools::kind_of);
        if let Next::FinishTurn(ending) = first {
            // Broken settings must not stand in the way of a cancel.
            return Ok(Some(ending));
        }
        let run = TurnRun::new(self, message).await?;
        let watch_for_cancel = async {
            self.journal().until(|session| session.turn(&message.id)?.cancelled.then_some(())).await?;
            run.cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            ending = run.steps() => ending,
            error = watch_for_cancel => error,
        }
    }
}

impl<'a> TurnRun<'a> {
    async fn new(handle: &'a SessionHandle, message: &'a Message) -> Result<Self, Error> {
        let engine = &handle.engine;
        let directory = handle.journal().lock().await?.setup.directory.clone();
        let workspace = engine.workspace(&directory)?;
        let settings = engine.settings(&directory)?;
        let catalog = Catalog::new(&settings, engine.env());
        let secrets = Secrets::gather(&catalog, &settings, engine.env());
        if message.mode == Mode::Build {
            // The first command need not wait for the walk if it happens while the model thinks.
            let workspace = workspace.clone();
            tokio::task::spawn_blocking(move || workspace.prepare_tracking());
        }
        let setup = &handle.journal().lock().await?.setup;
        let rules = settings.rules.into_iter().chain(setup.rules.iter().cloned());
        let tools = Tools::new(Surroundings {
            session: handle.id().clone(),
            workspace,
            shell: engine.0.shell.clone(),
            policy: Policy::new(message.mode, setup.baseline, rules),
            env: secrets.command_env(engine.env()),
            data_dir: engine.0.data_dir.clone(),
            artifact_dir: engine.0.store.artifact_dir(handle.id()),
        });
        Ok(Self { session: handle, message, catalog, tools, secrets, cancel: CancellationToken::new() })
    }

    /// `None` if the turn is no longer this process's to finish.
    async fn steps(&self) -> Result<Option<Ending>, Error> {
        loop {
            let next = next_step(&*self.journal().lock().await?, sprag_tools::kind_of);
            match next {
                Next::Idle | Next::ApplyRewind => return Ok(None),
                Next::StartTurn => self.start().await?,
                Next::CallModel => {
                    if let Some(failure) = self.call_model().await? {
                        return Ok(Some(Ending::Failed(failure)));
                    }
                }
                Next::Authorize(call) => self.authorize(&call).await?,
                Next::AwaitAnswer(expiry) => self.await_answer(expiry).await?,
                Next::Run(calls) => self.run_calls(&calls).await?,
                Next::Stop(calls) => {
                    self.cancel.cancel();
                    self.run_calls(&calls).await?;
                }
                Next::FinishTurn(ending) => return Ok(Some(ending)),
            }
        }
    }

    async fn start(&self) -> Result<(), Error> {
        let has_context = self.journal().lock().await?.context.is_some();
        let mut events = vec![Event::TurnStarted { message: self.message.id.clone() }];
        if !has_context {
            let context = crate::context::build(self.tools.workspace.root(), self.session.engine.env())?;
            events.push(Event::ContextFixed(context));
        }
        self.journal().append(events).await
    }

    pub(crate) fn journal(&self) -> &Journal {
        self.session.journal()
    }

    pub(crate) fn turn<'s>(&self, session: &'s Session) -> Result<&'s Turn, Error> {
        session.turn(&self.message.id).ok_or(Error::NotFound("message"))
    }
}
