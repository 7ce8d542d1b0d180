//! Record, act, record: the one path that every tool call takes.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use sprag_core::{
    Answer, Author, Baseline, Call, CallId, CallState, CallStatus, Change, EXTERNAL, Event, Format, Intent, Live,
    Millis, Need, Outcome, PRIVATE_NETWORK, Permit, REQUEST_LIFETIME, Request, RequestId, Session, ToolDetail,
    ToolKind, Turn, Verdict,
};
use sprag_tools::{CallContext, ToolError, Tools};
use tokio_util::sync::CancellationToken;

use crate::subagent::Task;
use crate::turn::TurnRun;
use crate::{Error, clock, secrets, structured};

/// How many reads, or subagents, of one step run at once.
const MAX_PARALLEL_CALLS: usize = 8;
/// Timers stand still while the machine sleeps, so a long wait looks at the clock now and then.
const EXPIRY_POLL: Duration = Duration::from_secs(60);

/// What a decision on a call needs from the session.
struct Case {
    call: Call,
    repetition: Option<Need>,
    context: CallContext,
}

impl TurnRun<'_> {
    /// Starts the call, asks about it, or refuses it.
    pub(crate) async fn authorize(&self, id: &CallId) -> Result<(), Error> {
        let Some(case) = self.case(&*self.log().lock().await?, id) else { return Ok(()) };
        self.watch_named_files(&case.call);
        let loss = self.loss_of_secret(&case.call).await?;
        let events = match &self.message.options.format {
            Some(format) if case.call.tool == Format::TOOL => structured::take_call(format, &case.call)?,
            _ => vec![match self.tools.blocking(move |tools| case.decide(tools, loss)).await {
                Ok(event) => event,
                Err(error) => Event::CallFinished { call: id.clone(), outcome: error.into() },
            }],
        };
        if matches!(events[..], [Event::CallStarted { intent: Intent::External | Intent::Fetch { .. }, .. }]) {
            self.unsent.lock().push(id.clone());
        }
        self.record_unless_ending(events).await
    }

    fn case(&self, session: &Session, id: &CallId) -> Option<Case> {
        let turn = session.turn(&self.message.id)?;
        let call = turn.open_call(id)?;
        let mut remembered = session.remembered.clone();
        if session.setup.baseline == Baseline::Trusting {
            remembered.extend(
                self.session.engine.0.folder_rules.lock().get(&self.session.scope).into_iter().flatten().cloned(),
            );
        }
        // Only what this tool looks at is copied.
        let earlier = session.turns.iter().filter(|_| call.tool == "task").flat_map(Turn::calls);
        let subagents = earlier.filter_map(|call| match (&call.intent, call.outcome()) {
            (Some(Intent::Task { session, .. }), Some(_)) => Some(session.clone()),
            _ => None,
        });
        let context = CallContext {
            seen: if call.tool == "write" { session.seen.clone() } else { HashMap::new() },
            remembered,
            subagents: subagents.collect(),
            author: turn.steps.last()?.author,
            seed: clock::id_seed(),
        };
        Some(Case { call: call.clone(), repetition: turn.repetition_need(call), context })
    }

    pub(crate) async fn await_answer(&self, expiry: Millis) -> Result<(), Error> {
        let is_over = |session: &Session| {
            let next = sprag_core::next_step(session, sprag_tools::kind_of);
            (next != sprag_core::Next::AwaitAnswer(expiry)).then_some(())
        };
        let timeout = expiry.since(clock::now()).min(EXPIRY_POLL);
        if let Ok(answered) = tokio::time::timeout(timeout, self.log().until(is_over)).await {
            return answered;
        }
        let expire = |session: &Session| {
            let expired =
                self.turn(session)?.open_calls().filter(|call| call.waits_until().is_some_and(|at| at <= clock::now()));
            let close = |call: &Call| match &call.state {
                CallState::Asking(request) => request.close(Answer::Expired),
                _ => {
                    let outcome = Outcome::new(CallStatus::Failed, "Nobody answered in time. Decide for yourself.");
                    vec![Event::CallFinished { call: call.id.clone(), outcome }]
                }
            };
            Ok(expired.flat_map(close).collect())
        };
        self.log().record(expire).await
    }

    pub(crate) async fn run_calls(&self, ids: &[CallId], cancel: &CancellationToken) -> Result<(), Error> {
        for batch in ids.chunks(MAX_PARALLEL_CALLS) {
            try_join_all(batch.iter().map(|id| self.run_call(id, cancel))).await?;
        }
        Ok(())
    }

    async fn run_call(&self, id: &CallId, cancel: &CancellationToken) -> Result<(), Error> {
        let mut call = self.turn(&*self.log().lock().await?)?.open_call(id).cloned();
        call.iter_mut().for_each(|call| self.restore_typed(call));
        let Some(permit) = call.as_ref().and_then(Permit::of) else { return Ok(()) };
        let mut live = sprag_core::MaskStream::default();
        let mut on_output = |piece: &str| {
            // The command may have just written the `.env` file that it prints.
            live.set_mask(self.tools.mask());
            let text = live.push_str(piece);
            if !text.is_empty() {
                self.session.engine.0.store.publish(self.session.id(), Live::CallOutput { call: id.clone(), text });
            }
        };
        // A failed tool is news for the model. Only a failed log stops the turn.
        let mut outcome = match permit.intent() {
            Intent::Task { session, agent, title, prompt } => {
                Box::pin(self.run_task(Task { call: id, session, agent, title, prompt }, cancel)).await?
            }
            Intent::External | Intent::Fetch { .. } if !self.take_unsent(id) => Outcome::unknown(),
            // An MCP server that has not started yet, or has died, would start from the changed file.
            _ if sprag_tools::kind_of(&permit.call().tool).is_none()
                && let Err(changed) = self.settings.check_servers() =>
            {
                Outcome::new(CallStatus::Failed, format!("Not run: {changed}."))
            }
            Intent::Host { mark } => self.abandon(mark.clone()).await,
            _ => self.tools.run(permit, &mut on_output, cancel).await,
        };
        self.add_instructions(&mut outcome).await?;
        call.iter().for_each(|call| self.watch_named_files(call));
        for artifact in outcome.artifacts() {
            secrets::hide_in_file(&self.tools.mask(), &self.session.artifact_path(artifact)).await;
        }
        let event = Event::CallFinished { call: id.clone(), outcome };
        self.log().record_with_next(|_| Ok(vec![event.clone()]), |session| self.step_if_certain(session)).await
    }

    /// False for a call that an earlier run, or this one, may have sent.
    fn take_unsent(&self, id: &CallId) -> bool {
        self.unsent.lock().extract_if(.., |unsent| unsent == id).count() > 0
    }

    /// A subfolder's instructions come with the first file that is read there.
    async fn add_instructions(&self, outcome: &mut Outcome) -> Result<(), Error> {
        let root = self.session.engine.env().project_dir(self.tools.workspace.root());
        let ToolDetail::Read { seen, loaded } = &mut outcome.detail else { return Ok(()) };
        let file = root.join(&seen.path);
        for found in sprag_config::nested_instructions(root, &file, self.session.engine.env()) {
            let name = found.path.display().to_string();
            let is_known = self.log().lock().await?.outcomes_in_view().any(|earlier| earlier.loaded().contains(&name));
            if !is_known && found.path != file {
                outcome.text += &format!(
                    "\n<note>In this folder, follow these instructions from {name}:\n{}\n</note>",
                    found.text.trim()
                );
                loaded.push(name);
            }
        }
        Ok(())
    }
}

impl Case {
    fn decide(mut self, tools: &Tools, loss: Option<String>) -> Result<Event, ToolError> {
        let mut needs = tools.needs(&self.call)?;
        needs.extend(tools.address_need(&self.call, &self.context)?);
        if self.context.author != Author::Model {
            return Ok(self.start(tools.intend(&self.call, &needs, &self.context)?));
        }
        needs.extend(self.repetition.take());
        let kind = sprag_tools::kind_of(&self.call.tool).unwrap_or(ToolKind::Execute);
        // An allowed call is judged again, because rules and symlinks may have changed while it waited.
        match (tools.policy.judge(kind, &needs, &self.context.remembered), &self.call.state) {
            (Verdict::Deny(reason), _) => Ok(self.finish(Outcome::new(CallStatus::Denied, reason))),
            _ if let Some(why) = loss => Err(ToolError::new(why)),
            // Where a name leads is found out only once its URL has been approved.
            (Verdict::Ask(asked), CallState::Allowed(request)) if is_private(&asked) && !is_private(&request.needs) => {
                self.ask(tools, kind, &needs, asked)
            }
            (Verdict::Ask(asked), CallState::Allowed(request))
                if asked.iter().any(|need| !request.needs.contains(need)) =>
            {
                Ok(self.finish(Outcome::stale()))
            }
            (_, CallState::Allowed(request)) => {
                let intent = tools.intend(&self.call, &needs, &self.context)?;
                let is_as_shown =
                    request.input_hash == self.call.input_hash() && request.changes == changes_of(&intent);
                Ok(if is_as_shown { self.start(intent) } else { self.finish(Outcome::stale()) })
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

    fn finish(&self, outcome: Outcome) -> Event {
        Event::CallFinished { call: self.call.id.clone(), outcome }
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
