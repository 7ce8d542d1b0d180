//! Record, act, record: the one path that every tool call takes.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use sprag_core::{
    Answer, Call, CallId, CallState, CallStatus, Change, ContentId, Event, Intent, Live, Millis, Need, Outcome, Permit,
    REQUEST_LIFETIME, Request, RequestId, Rule, Session, ToolKind, Verdict,
};
use sprag_tools::{ToolError, Tools};

use crate::turn::TurnRun;
use crate::{Error, mint};

const MAX_PARALLEL_READS: usize = 8;
/// Timers stand still while the machine sleeps, so a long wait looks at the clock now and then.
const EXPIRY_POLL: Duration = Duration::from_secs(60);

/// What a decision on a call needs from the session.
struct Case {
    call: Call,
    repetition: Option<Need>,
    remembered: Vec<Rule>,
    seen: HashMap<String, ContentId>,
}

impl TurnRun<'_> {
    /// Starts the call, asks about it, or refuses it.
    pub(crate) async fn authorize(&self, id: &CallId) -> Result<(), Error> {
        let case = {
            let session = self.journal().lock().await?;
            let turn = self.turn(&session)?;
            let Some(call) = turn.open_call(id) else { return Ok(()) };
            let is_edit = sprag_tools::kind_of(&call.tool) == Some(ToolKind::Edit);
            Case {
                call: call.clone(),
                repetition: turn.repetition_need(call),
                remembered: session.remembered.clone(),
                seen: if is_edit { session.seen.clone() } else { HashMap::new() },
            }
        };
        let mut event = match self.tools.blocking(move |tools| case.decide(tools)).await {
            Ok(event) => event,
            Err(error) => Event::CallFinished { call: id.clone(), outcome: error.into() },
        };
        self.secrets.hide_in(&mut event);
        // A cancel that came meanwhile wins: the call is then closed with its turn.
        let unless_cancelled =
            |session: &Session| Ok(if self.turn(session)?.cancelled { vec![] } else { vec![event.clone()] });
        self.journal().record(unless_cancelled).await
    }

    pub(crate) async fn await_answer(&self, expiry: Millis) -> Result<(), Error> {
        let is_over = |session: &Session| {
            let next = sprag_core::next_step(session, sprag_tools::kind_of);
            (next != sprag_core::Next::AwaitAnswer(expiry)).then_some(())
        };
        let patience = expiry.since(mint::now()).min(EXPIRY_POLL);
        if let Ok(answered) = tokio::time::timeout(patience, self.journal().until(is_over)).await {
            return answered;
        }
        let expire = |session: &Session| {
            let expired = session.pending_requests().filter(|request| request.expires_at <= mint::now());
            Ok(expired.flat_map(|request| request.close(Answer::Expired)).collect())
        };
        self.journal().record(expire).await
    }

    pub(crate) async fn run_calls(&self, ids: &[CallId]) -> Result<(), Error> {
        for batch in ids.chunks(MAX_PARALLEL_READS) {
            try_join_all(batch.iter().map(|id| self.run_call(id))).await?;
        }
        Ok(())
    }

    async fn run_call(&self, id: &CallId) -> Result<(), Error> {
        let call = self.turn(&*self.journal().lock().await?)?.open_call(id).cloned();
        let Some(permit) = call.as_ref().and_then(Permit::of) else { return Ok(()) };
        let mut on_output = |text: &str| {
            let mut text = text.to_owned();
            self.secrets.hide(&mut text);
            self.session.engine.0.store.publish(self.session.id(), Live::CallOutput { call: id.clone(), text });
        };
        // A failed tool is news for the model. Only a failed log stops the turn.
        let outcome = self.tools.run(permit, &mut on_output, &self.cancel).await;
        let mut event = Event::CallFinished { call: id.clone(), outcome };
        self.secrets.hide_in(&mut event);
        self.journal().append(vec![event]).await
    }
}

impl Case {
    fn decide(mut self, tools: &Tools) -> Result<Event, ToolError> {
        let mut needs = tools.needs(&self.call)?;
        needs.extend(self.repetition.take());
        let kind = sprag_tools::kind_of(&self.call.tool).unwrap_or(ToolKind::Execute);
        // An allowed call is judged again, because rules and symlinks may have changed while it waited.
        match (tools.policy.judge(kind, &needs, &self.remembered), &self.call.state) {
            (Verdict::Deny(reason), _) => Ok(self.finish(Outcome::new(CallStatus::Denied, reason))),
            (Verdict::Ask(asked), CallState::Allowed(request))
                if asked.iter().any(|need| !request.needs.contains(need)) =>
            {
                Ok(self.finish(Outcome::stale()))
            }
            (_, CallState::Allowed(request)) => {
                let intent = self.intend(tools)?;
                let is_as_shown =
                    request.input_hash == self.call.input_hash() && request.changes == changes_of(&intent);
                Ok(if is_as_shown { self.start(intent) } else { self.finish(Outcome::stale()) })
            }
            (Verdict::Ask(asked), _) => self.ask(tools, kind, asked),
            (Verdict::Allow, _) => Ok(self.start(self.intend(tools)?)),
        }
    }

    fn ask(&self, tools: &Tools, kind: ToolKind, needs: Vec<Need>) -> Result<Event, ToolError> {
        let changes = match (kind == ToolKind::Edit).then(|| self.intend(tools)) {
            Some(Ok(intent)) => changes_of(&intent).to_vec(),
            // Why an edit fails says something about the file, which outside the workspace needs consent first.
            Some(Err(error)) if needs.iter().all(|need| need.permission != "external_directory") => return Err(error),
            _ => Vec::new(),
        };
        Ok(Event::PermissionAsked(Request {
            id: RequestId::new(mint::seed()),
            call: self.call.id.clone(),
            input_hash: self.call.input_hash(),
            needs,
            diff: tools.diff(&self.call.id, &changes).0,
            changes,
            expires_at: mint::now().plus(REQUEST_LIFETIME),
        }))
    }

    fn intend(&self, tools: &Tools) -> Result<Intent, ToolError> {
        tools.intend(&self.call, |path| self.seen.get(path).cloned())
    }

    fn start(&self, intent: Intent) -> Event {
        Event::CallStarted { call: self.call.id.clone(), intent }
    }

    fn finish(&self, outcome: Outcome) -> Event {
        Event::CallFinished { call: self.call.id.clone(), outcome }
    }
}

fn changes_of(intent: &Intent) -> &[Change] {
    match intent {
        Intent::Edit { changes, .. } => changes,
        _ => &[],
    }
}
