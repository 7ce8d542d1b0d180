//! Record, act, record: the one path that every tool call takes.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::json;
use sprag_core::{
    Author, Call, CallId, CallState, CallStatus, Event, Intent, Live, MASK, MaskStream, Next, Outcome, Permit, Session,
    Turn, next_step,
};
use sprag_process::descriptors;
use sprag_tools::{ToolError, kind_of};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::call_secrets::CallSecrets;
use crate::elicitation::CallAsker;
use crate::hooks::TurnHooks;
use crate::subagent::Subagent;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::{
    Error, SessionHandle, authorize, hand_over, instructions, job_call, model_call, secrets, task, web_search,
};

/// How many reads, or subagents, of one step run at once.
const MAX_PARALLEL_CALLS: usize = 8;

const COMMAND_NOT_STORED: &str = "echo 'Not run: it held a secret, which was not stored. Type it again.' >&2; false";

pub(crate) struct Calls<'a> {
    session: &'a SessionHandle,
    log: TurnLog<'a>,
    config: &'a TurnConfig,
    hooks: Option<&'a TurnHooks<'a>>,
    /// The calls whose start this run has recorded, and which it has not acted on yet.
    fresh: Mutex<Vec<CallId>>,
}

impl<'a> Calls<'a> {
    pub(crate) fn new(
        session: &'a SessionHandle,
        log: TurnLog<'a>,
        config: &'a TurnConfig,
        hooks: Option<&'a TurnHooks<'a>>,
    ) -> Self {
        Self { session, log, config, hooks, fresh: Mutex::default() }
    }

    /// Starts the call, asks about it, or refuses it.
    pub(crate) async fn authorize(&self, id: &CallId) -> Result<(), Error> {
        self.session.engine.wait_if_calls_are_held().await;
        descriptors::wait_for_room().await;
        let mut events = authorize::decide(self.session, self.log, self.config, id).await?;
        if let (Some(hooks), [Event::PermissionAsked(_)]) = (self.hooks, &events[..])
            && Box::pin(hooks.before_request(id)).await?
        {
            return Ok(());
        }
        let is_in_task = self.log.lock().await?.setup.task.is_some();
        for event in &mut events {
            if is_in_task {
                task::never_expire(event);
            }
            let Event::CallStarted { intent, .. } = event else { continue };
            // The reservation comes first, so that a crash just after the start does not make the command unknown.
            if matches!(intent, Intent::Command { .. })
                && let Err(error) = self.session.engine.0.shell.reserve(self.session.id(), id).await
            {
                *event = Event::CallFinished { call: id.clone(), outcome: ToolError::from(error).into() };
            } else {
                self.fresh.lock().push(id.clone());
            }
        }
        // A cancel, a deadline or a message that steers may have come while the call was judged.
        let unless_late = |session: &Session| {
            let is_late = session.holds_calls_back() || self.log.turn(session)?.pending_ending.is_some();
            Ok(if is_late { Vec::new() } else { events.clone() })
        };
        self.log.record(unless_late).await
    }

    /// Ends started calls at once, and records what they did.
    pub(crate) async fn stop(&self, ids: &[CallId]) -> Result<(), Error> {
        let cancelled = CancellationToken::new();
        cancelled.cancel();
        self.run(ids, &cancelled).await
    }

    /// A call takes the place of whichever ends first. A neighbour that a person allows meanwhile joins them.
    pub(crate) async fn run(&self, ids: &[CallId], cancel: &CancellationToken) -> Result<(), Error> {
        let places = Semaphore::new(MAX_PARALLEL_CALLS);
        let run = |id: CallId, is_started: bool| {
            let places = &places;
            async move {
                if !is_started {
                    self.authorize(&id).await?;
                }
                let _place = places.acquire().await;
                cancel.run_until_cancelled(descriptors::wait_for_room()).await;
                self.run_call(&id, cancel).await
            }
        };
        let mut running: FuturesUnordered<_> = ids.iter().map(|id| run(id.clone(), true)).collect();
        let asks = |call: &&Call| matches!(call.state, CallState::Asking(_));
        let asking = |_: &Session, turn: &Turn| turn.open_calls().filter(asks).map(|call| call.id.clone()).collect();
        let mut asking: Vec<_> = self.log.inspect(asking).await?;
        loop {
            let allowed = |session: &Session| {
                let is_allowed = |call: &Call| matches!(call.state, CallState::Allowed(_));
                asking.iter().position(|id| session.open_calls().any(|call| call.id == *id && is_allowed(call)))
            };
            let allowed = tokio::select! {
                done = running.next() => match done.transpose()? {
                    Some(()) => continue,
                    None => return Ok(()),
                },
                allowed = self.log.until(allowed), if !asking.is_empty() => allowed?,
            };
            running.push(run(asking.swap_remove(allowed), false));
        }
    }

    async fn run_call(&self, id: &CallId, cancel: &CancellationToken) -> Result<(), Error> {
        let (engine, log, config, tools) = (&self.session.engine, self.log, self.config, &self.config.tools);
        let Some(mut call) = log.inspect(|_, turn| turn.open_call(id).cloned()).await? else { return Ok(()) };
        self.restore_typed(&mut call);
        let Some(permit) = Permit::of(&call) else { return Ok(()) };
        let is_fresh = self.fresh.lock().extract_if(.., |fresh| fresh == id).count() > 0;
        let mut live = MaskStream::default();
        let mut on_output = |piece: &str| {
            // The command may have just written the `.env` file that it prints.
            live.set_mask(tools.mask());
            let text = live.push_str(piece);
            if !text.is_empty() {
                engine.0.store.publish(self.session.id(), Live::CallOutput { call: id.clone(), text });
            }
        };
        let asker = CallAsker::new(log, self.hooks, id, tools.policy.may_ever("question"));
        // A failed tool is reported to the model. Only a failed log stops the turn.
        let mut outcome = match permit.intent() {
            Intent::Task { session, agent, title, prompt } => {
                Box::pin(Subagent { engine, parent: log, config, call: id, session, agent, title, prompt }.run(cancel))
                    .await?
            }
            Intent::External | Intent::Fetch { .. } if !is_fresh => Outcome::unknown(),
            // An MCP server that has not started yet, or has died, would start from the changed file.
            _ if kind_of(&call.tool).is_none()
                && let Err(changed) = config.settings.check_servers() =>
            {
                Outcome::new(CallStatus::Failed, format!("Not run: {changed}."))
            }
            Intent::Host { mark } => hand_over::abandon(tools, mark.clone()).await,
            _ if call.tool == "job" => Box::pin(job_call::run(self.session, tools, &call, cancel)).await?,
            _ if call.tool == "websearch" => Box::pin(web_search::run(engine, log, config, &call, cancel)).await?,
            _ => tools.run(permit, &mut on_output, &asker, cancel).await,
        };
        // An earlier run may have made the edit, or part of it, before whatever now keeps it from being finished.
        if !is_fresh && matches!(call.intent, Some(Intent::Edit { .. })) && outcome.status == CallStatus::Failed {
            let unknown = Outcome::unknown();
            outcome = Outcome { text: format!("{}\nFinishing it failed: {}", unknown.text, outcome.text), ..unknown };
            outcome.files.untracked = true;
        }
        outcome.text.extend(asker.note());
        outcome.text.extend(tools.note_on_arguments(&call));
        instructions::add(log, config, engine.env(), &call, &mut outcome).await?;
        CallSecrets { log: &log, tools, env: engine.env() }.watch_named_files(&call);
        for artifact in outcome.artifacts() {
            secrets::hide_in_file(&tools.mask(), &self.session.artifact_path(artifact)).await;
        }
        let (is_job, event) = (outcome.starts_job(), call.close(outcome));
        log.record_with_next(|_| Ok(vec![event.clone()]), |session| self.step_if_certain(session)).await?;
        if is_job {
            Box::pin(self.session.watch_jobs()).await?;
        }
        Ok(())
    }

    /// The start of the next step, if that is a model request. Sharing a commit with the call's result saves a write.
    fn step_if_certain(&self, session: &Session) -> Option<Event> {
        // Hooks must be told of the result first.
        let follows_model = self.hooks.is_none() && self.log.turn(session).ok()?.steps.last()?.author == Author::Model;
        let is_next =
            follows_model && matches!(next_step(session, kind_of, &self.config.facts, None), Next::CallModel { .. });
        is_next.then(|| model_call::step_start(&self.config.model))
    }

    /// A command that the user typed is stored masked, and only the process that took it has the original.
    fn restore_typed(&self, call: &mut Call) {
        let is_typed = self.log.message.user_call.as_ref().is_some_and(|typed| typed.arguments == call.arguments);
        if is_typed && call.tool == "bash" && call.arguments.contains(MASK) {
            let original = self.session.state.typed.lock().remove(&self.log.message.id);
            call.arguments = original.unwrap_or_else(|| json!({"command": COMMAND_NOT_STORED}).to_string());
        }
    }
}
