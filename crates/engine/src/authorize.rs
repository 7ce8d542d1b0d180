//! Decides whether a call starts, asks a person first, or is refused.

use std::collections::HashMap;

use sprag_core::{
    Answer, Author, Baseline, Call, CallId, CallState, CallStatus, Change, EXTERNAL, Event, Format, Intent, Millis,
    ModelFacts, Need, Next, Outcome, PRIVATE_NETWORK, REQUEST_LIFETIME, Request, RequestId, Session, ToolKind, Turn,
    Verdict, next_step,
};
use sprag_process::shortage;
use sprag_tools::{CallContext, ToolError, Tools};

use crate::call_secrets::CallSecrets;
use crate::hooks::GuardsSay;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::wait::Wait;
use crate::{Engine, Error, SessionHandle, clock, job_call, structured};

/// The events that start the call, ask about it or finish it. None, if the call is no longer open.
pub(crate) async fn decide(
    handle: &SessionHandle,
    log: TurnLog<'_>,
    config: &TurnConfig,
    id: &CallId,
) -> Result<Vec<Event>, Error> {
    let tools = &config.tools;
    let Some(pending) = log.inspect(|session, turn| PendingCall::of(handle, config, session, turn, id)).await? else {
        return Ok(Vec::new());
    };
    let secrets = CallSecrets { log: &log, tools, env: handle.engine.env() };
    secrets.watch_named_files(&pending.call);
    let loss = secrets.loss_of_secret(&pending.call).await?;
    if let Some(format) = log.message.options.format.as_ref().filter(|_| pending.call.tool == Format::TOOL) {
        return structured::take_call(format, &pending.call);
    }
    let decided = tools.blocking(move |tools| shortage::check(|| pending.decide(tools, loss))?).await;
    Ok(vec![decided.unwrap_or_else(|error| Event::CallFinished { call: id.clone(), outcome: error.into() })])
}

/// Waits until a person answers, and closes the requests and questions that expire first. Returns the wait instead if
/// too many turns wait in memory already.
pub(crate) async fn await_answer(
    engine: &Engine,
    log: TurnLog<'_>,
    expiry: Millis,
) -> Result<Option<Box<Wait>>, Error> {
    let is_waiting = |session: &Session| {
        next_step(session, sprag_tools::kind_of, &ModelFacts::default(), None) == Next::AwaitAnswer(expiry)
    };
    if clock::now() < expiry {
        let Ok(_loaded) = engine.0.loaded_waits.try_acquire() else {
            return log
                .inspect(|session, turn| is_waiting(session).then(|| Wait::for_person(expiry, session, turn)))
                .await;
        };
        tokio::select! {
            answered = log.until(|session| (!is_waiting(session)).then_some(())) => return answered.map(|()| None),
            () = clock::sleep_until(expiry, clock::now()) => {}
        }
    }
    let expire = |session: &Session| {
        let expired =
            log.turn(session)?.open_calls().filter(|call| call.waits_until().is_some_and(|at| at <= clock::now()));
        let close = |call: &Call| match &call.state {
            CallState::Asking(request) => request.close(Answer::Expired),
            _ => vec![call.close(Outcome::new(CallStatus::Failed, "Nobody answered in time. Decide for yourself."))],
        };
        Ok(expired.flat_map(close).collect())
    };
    log.record(expire).await.map(|()| None)
}

/// A call, with copies of what its decision needs from the session, so that the log is not locked meanwhile.
struct PendingCall {
    call: Call,
    /// False for what the user has written.
    is_judged: bool,
    repetition: Option<Need>,
    /// The tools of the model's request, if the call may be for one that does not exist.
    offered: Vec<String>,
    /// The command of the job that it types into.
    typed_into: Option<String>,
    guards: GuardsSay,
    context: CallContext,
}

impl PendingCall {
    fn of(handle: &SessionHandle, config: &TurnConfig, session: &Session, turn: &Turn, id: &CallId) -> Option<Self> {
        let call = turn.open_call(id)?;
        let mut remembered = session.remembered.clone();
        if session.setup.baseline == Baseline::Trusting {
            remembered.extend(handle.engine.0.folder_rules.lock().get(&handle.scope).into_iter().flatten().cloned());
        }
        // Only what this tool looks at is copied.
        let earlier = session.turns.iter().filter(|_| call.tool == "task").flat_map(Turn::calls);
        let subagents = earlier.filter(|call| call.outcome().is_some()).filter_map(Call::subagent).cloned();
        let context = CallContext {
            seen: if sprag_tools::kind_of(&call.tool) == Some(ToolKind::Edit) {
                session.seen()
            } else {
                HashMap::new()
            },
            remembered,
            subagents: subagents.collect(),
            author: turn.steps.last()?.author,
            next_job: (session.running_jobs().count() < sprag_core::MAX_JOBS).then(|| session.next_job_id()),
            seed: clock::id_seed(),
        };
        let is_foreign_check = context.author == Author::Check
            && turn.message.options.contract.as_ref().is_some_and(|contract| contract.needs_permission);
        let is_models = context.author == Author::Model;
        let repetition = turn.repetition_need(call).filter(|_| is_models);
        let guards = GuardsSay::of(session, config, id);
        let request = session.context.iter().filter(|_| sprag_tools::kind_of(&call.tool).is_none());
        let offered = request.flat_map(|it| &it.tools).map(|tool| tool.name.clone()).collect();
        Some(Self {
            call: call.clone(),
            is_judged: is_models || is_foreign_check,
            repetition,
            offered,
            typed_into: job_call::command_to_type_into(session, call),
            guards,
            context,
        })
    }

    /// `loss` says how the call would overwrite a secret, if it would.
    fn decide(mut self, tools: &Tools, loss: Option<String>) -> Result<Event, ToolError> {
        tools.check_name(&self.call, &self.offered)?;
        let mut needs = tools.needs(&self.call)?;
        if let Some(command) = &self.typed_into {
            sprag_tools::judge_as_input(command, &mut needs);
        }
        needs.extend(tools.address_need(&self.call, &self.context)?);
        if !self.is_judged {
            return Ok(self.start(tools.intend(&self.call, &needs, &self.context)?));
        }
        needs.extend(self.repetition.take());
        let kind = sprag_tools::kind_of(&self.call.tool).unwrap_or(ToolKind::Execute);
        // An allowed call is judged again, because rules and symlinks may have changed while it waited.
        match (self.guards.judge(&tools.policy, kind, &needs, &self.context.remembered), &self.call.state) {
            (Verdict::Deny(reason), _) => {
                let reason = tools.own_refusal(sprag_core::permission_of(&self.call.tool)).unwrap_or(reason);
                Ok(self.call.close(Outcome::new(CallStatus::Denied, reason)))
            }
            _ if let Some(why) = loss => Err(ToolError::new(why)),
            // Where a name leads is found out only once its URL has been approved.
            (Verdict::Ask(asked), CallState::Allowed(request)) if is_private(&asked) && !is_private(&request.needs) => {
                self.ask(tools, kind, &needs, asked)
            }
            (Verdict::Ask(asked), CallState::Allowed(request))
                if asked.iter().any(|need| !request.needs.contains(need)) =>
            {
                Ok(self.call.close(Outcome::stale()))
            }
            (_, CallState::Allowed(request)) => {
                let intent = tools.intend(&self.call, &needs, &self.context)?;
                let is_as_shown =
                    request.input_hash == self.call.input_hash() && request.changes == changes_of(&intent);
                Ok(if is_as_shown { self.start(intent) } else { self.call.close(Outcome::stale()) })
            }
            (Verdict::Ask(asked), _) => self.ask(tools, kind, &needs, asked),
            (Verdict::Allow, _) => Ok(self.start(tools.intend(&self.call, &needs, &self.context)?)),
        }
    }

    fn ask(&self, tools: &Tools, kind: ToolKind, needs: &[Need], asked: Vec<Need>) -> Result<Event, ToolError> {
        let changes = match (kind == ToolKind::Edit).then(|| tools.intend(&self.call, needs, &self.context)) {
            Some(Ok(intent)) => changes_of(&intent).to_vec(),
            // Why an edit fails says something about the file, which outside the workspace needs consent first.
            Some(Err(error)) if asked.iter().all(|need| need.permission != EXTERNAL) => return Err(error),
            _ => Vec::new(),
        };
        Ok(Event::PermissionAsked(Request {
            id: RequestId::new(clock::id_seed()),
            call: self.call.id.clone(),
            input_hash: self.call.input_hash(),
            might_be_denied: tools.policy.might_deny(&asked),
            needs: asked,
            diff: tools.diff(&self.call.id, &changes).0,
            changes,
            expires_at: clock::now().plus(REQUEST_LIFETIME),
        }))
    }

    fn start(&self, intent: Intent) -> Event {
        Event::CallStarted { call: self.call.id.clone(), intent }
    }
}

fn is_private(needs: &[Need]) -> bool {
    needs.iter().any(|need| need.permission == PRIVATE_NETWORK)
}

fn changes_of(intent: &Intent) -> &[Change] {
    match intent {
        Intent::Edit { changes, .. } => changes,
        _ => &[],
    }
}
