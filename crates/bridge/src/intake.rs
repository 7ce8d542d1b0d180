//! Turns a `chat` request into what it asks of a session: a new turn, results for its calls, or approvals.

use serde::Deserialize;
use serde_json::Value;
use sprag_engine::core::{
    Baseline, CallId, Cause, Delivery, Extras, Failure, MessageId, Mode, ModelId, Outcome, RequestId, Session,
    SessionId, Turn,
};
use sprag_engine::{Decision, Engine, Error, NewMessage, NewSession, Project, Sequel, SessionHandle};

use crate::fault::Fault;
use crate::history::{self, HostTurn};
use crate::receipt::Receipt;
use crate::request::{Chat, Message, Role};

/// A deleted session's id is never used again, so a host's id moves on to the next of so many.
const MAX_GENERATIONS: u32 = 1000;

/// Where a response begins: the turn, and the first of its steps that the host has not had.
pub(crate) struct Start {
    pub(crate) message: MessageId,
    pub(crate) step: usize,
}

/// Returns the session, and the id by which the host knows it.
pub(crate) async fn open_session(
    engine: &Engine,
    project: &Project,
    chat: &Chat,
) -> Result<(SessionHandle, String), Fault> {
    let new = |id| NewSession { id, mode: Mode::Build, baseline: Baseline::ReadOnly, ..NewSession::default() };
    let Some(name) = chat.session_id.as_ref().filter(|name| !chat.new_session && !name.is_empty()) else {
        let session = engine.create_session(&project.id, new(None)).await?;
        return Ok((session.clone(), session.id().to_string()));
    };
    if let Ok(id) = name.parse()
        && let Ok(session) = engine.session(&id).await
        && session.directory() == project.path
    {
        return Ok((session, name.clone()));
    }
    for generation in 0..MAX_GENERATIONS {
        let id = SessionId::known_as(&project.id, &format!("host {generation} {name}"));
        match engine.create_session(&project.id, new(Some(id))).await {
            Err(Error::NotFound(_)) => {}
            session => return Ok((session?, name.clone())),
        }
    }
    Err(Fault::invalid("this session has been deleted too often; use a new session_id"))
}

pub(crate) struct Intake<'a> {
    pub(crate) session: &'a SessionHandle,
    pub(crate) chat: &'a Chat,
    pub(crate) model: Option<ModelId>,
}

impl Intake<'_> {
    pub(crate) async fn take(&self) -> Result<Start, Fault> {
        let spoken: Vec<_> = self.chat.messages.iter().filter(|message| message.role != Role::System).collect();
        let results = &spoken[spoken.iter().rposition(|message| message.role != Role::Tool).map_or(0, |at| at + 1)..];
        let approvals: Vec<_> =
            results.iter().filter_map(|it| serde_json::from_str::<Vec<Approval>>(it.text()).ok()).flatten().collect();
        match spoken.last().map(|message| message.role) {
            Some(Role::User) => self.prompt().await,
            Some(Role::Tool) if !approvals.is_empty() && self.chat.host_tools().is_empty() => {
                self.approve(approvals).await
            }
            Some(Role::Tool) => self.resume(results).await,
            _ => Err(Fault::invalid("`messages` must end with a user's or a tool's message")),
        }
    }

    async fn prompt(&self) -> Result<Start, Fault> {
        let mut turns = history::turns_of(self.chat);
        let last = turns.pop().ok_or_else(|| Fault::invalid("there is no user message"))?;
        // Results that come with a new prompt are kept, though the model is not asked about them alone.
        let late = self.outcomes(&self.chat.messages.iter().collect::<Vec<_>>()).await?;
        if !late.is_empty() {
            self.session.report(late, Sequel::Rest).await?;
        }
        self.make_way(&turns).await?;
        Ok(Start { message: self.session.send(self.message(&last)).await?, step: 0 })
    }

    /// Closes an unfinished turn, and makes our history the host's.
    async fn make_way(&self, past: &[HostTurn<'_>]) -> Result<(), Fault> {
        let open = |session: &Session| session.open_turns().map(|turn| turn.id().clone()).collect::<Vec<_>>();
        for message in self.session.inspect(open).await?.iter().rev() {
            self.session.cancel_turn(message).await?;
        }
        if history::is_whole(self.chat) {
            let parting = |session: &Session| {
                let agreed = history::agreed(session, past);
                (agreed, session.turns_in_effect().nth(agreed).map(|turn| turn.id().clone()))
            };
            let (agreed, ours) = self.session.inspect(parting).await?;
            if let Some(message) = ours {
                self.session.forget_from(&message).await?;
            }
            for turn in &past[agreed..] {
                let mut new = self.message(turn);
                (new.extras.format, new.extras.contract) = (None, None);
                self.session.import(new, turn.steps(self.chat.max_result_bytes()), true).await?;
            }
        }
        if self.chat.is_hosted() {
            self.session.set_context(self.chat.system(), self.chat.host_tools(), self.chat.format().as_ref()).await?;
        }
        Ok(())
    }

    fn message(&self, turn: &HostTurn) -> NewMessage {
        let (chat, hosted) = (self.chat, self.chat.is_hosted());
        let extras = Extras {
            hosted,
            // The host has agents of its own, and Sprag's default one is not what it asked for.
            agent: hosted.then(|| "build".into()),
            system: chat.system().filter(|_| !hosted),
            format: chat.format(),
            contract: chat.contract(),
            temperature: chat.temperature,
            ..Extras::default()
        };
        let (model, limits, attachments) = (self.model.clone(), chat.limits(), turn.attachments());
        NewMessage { model, mode: Some(Mode::Build), limits, attachments, extras, ..NewMessage::awaited(turn.text()) }
    }

    /// The results among these messages that the session is waiting for.
    async fn outcomes(&self, messages: &[&Message]) -> Result<Vec<(CallId, Outcome)>, Fault> {
        let pending = |session: &Session| {
            session
                .current_turn()
                .filter(|turn| turn.waits_for_host())
                .into_iter()
                .flat_map(Turn::open_calls)
                .cloned()
                .collect::<Vec<_>>()
        };
        let mut outcomes = Vec::new();
        for call in self.session.inspect(pending).await? {
            let result = messages.iter().find(|message| message.tool_call_id.as_deref() == Some(call.id.as_str()));
            let Some(receipt) = result.map(|message| Receipt::of(message)) else { continue };
            if let Some(root) = receipt.foreign_root(self.session.directory().as_ref()) {
                let ours = self.session.directory();
                return Err(Fault::new(
                    "receipt_refused",
                    format!("the receipt is for {root:.300}, but the session works in {ours}"),
                ));
            }
            outcomes.push((call.id, receipt.outcome(&call.arguments, self.chat.max_result_bytes())));
        }
        Ok(outcomes)
    }

    async fn resume(&self, results: &[&Message]) -> Result<Start, Fault> {
        let ids: Vec<_> = results.iter().map(|message| message.tool_call_id.as_deref().unwrap_or_default()).collect();
        let places =
            self.session.inspect(|session| ids.iter().map(|id| after_call(session, id)).collect::<Vec<_>>()).await?;
        if let Some(unknown) = places.iter().position(Option::is_none) {
            return match history::turns_of(self.chat).split_last() {
                Some((last, past)) if history::is_whole(self.chat) && ids.iter().all(|id| last.has_call(id)) => {
                    self.rebuild(past, last).await
                }
                _ => Err(Fault::new("unknown_tool_call", format!("this session made no call {:.100}", ids[unknown]))),
            };
        }
        let start = places
            .into_iter()
            .flatten()
            .max_by_key(|start| start.step)
            .ok_or_else(|| Fault::invalid("there is no result"))?;
        let outcomes = self.outcomes(results).await?;
        if outcomes.is_empty() {
            // These results have come before. If their process died, the turn goes on from where it was.
            let is_cut_off = |session: &Session| {
                session.turn(&start.message).is_some_and(|it| it.held && !it.waits_for_host() && !it.is_asking())
            };
            if self.session.inspect(is_cut_off).await? {
                self.session.resume(Delivery::Awaited).await?;
            }
            return Ok(start);
        }
        let tools = self.chat.host_tools();
        if !tools.is_empty() {
            let format =
                self.session.inspect(|session| session.turn(&start.message)?.message.extras.format.clone()).await?;
            self.session.set_context(self.chat.system(), tools, format.as_ref()).await?;
        }
        let broken: Vec<_> = results.iter().flat_map(|message| Receipt::of(message).violations(false)).collect();
        let violation = || {
            Failure::new(
                Cause::Violation,
                format!("a call changed {:.500}, against the host's rules", broken.join(", ")),
            )
        };
        self.session
            .report(outcomes, if broken.is_empty() { Sequel::Resume } else { Sequel::Fail(violation()) })
            .await?;
        Ok(start)
    }

    /// The host is in the middle of a turn that we know nothing of.
    async fn rebuild(&self, past: &[HostTurn<'_>], last: &HostTurn<'_>) -> Result<Start, Fault> {
        self.make_way(past).await?;
        let steps = last.steps(self.chat.max_result_bytes());
        let step = steps.len();
        Ok(Start { message: self.session.import(self.message(last), steps, false).await?, step })
    }

    async fn approve(&self, approvals: Vec<Approval>) -> Result<Start, Fault> {
        let find = |session: &Session| {
            let request = |approval: &Approval| -> Option<RequestId> {
                Some(
                    session
                        .asks()
                        .into_iter()
                        .find(|ask| ask.request.call.as_str() == approval.tool_call_id)?
                        .request
                        .id,
                )
            };
            let current = session.current_turn().filter(|_| approvals.iter().any(|it| request(it).is_some()));
            let current = current.map(|turn| Start { message: turn.id().clone(), step: turn.steps.len() });
            (
                approvals.iter().map(request).collect::<Vec<_>>(),
                current.or_else(|| after_call(session, &approvals[0].tool_call_id)),
            )
        };
        let (requests, start) = self.session.inspect(find).await?;
        let start = start.ok_or_else(|| Fault::new("unknown_tool_call", "no such call waits for approval"))?;
        for (request, approval) in
            requests.into_iter().zip(approvals).filter_map(|(request, approval)| Some((request?, approval)))
        {
            match self.session.answer(&request, approval.decision()).await {
                // The model hears of these, and so does the host, in the call's result.
                Ok(()) | Err(Error::Stale(_) | Error::Expired | Error::AlreadyAnswered) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(start)
    }
}

/// The place after the step that made a call.
fn after_call(session: &Session, id: &str) -> Option<Start> {
    session.turns_in_effect().rev().find_map(|turn| {
        let step = turn
            .steps
            .iter()
            .rposition(|step| (0..step.calls.len()).any(|ordinal| history::is_called(step, ordinal, id)))?;
        Some(Start { message: turn.id().clone(), step: step + 1 })
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    tool_call_id: String,
    approved: bool,
    reason: Option<String>,
    modified_args: Option<Value>,
}

impl Approval {
    fn decision(self) -> Decision {
        match (self.approved, self.modified_args) {
            (true, None) => Decision::AllowOnce,
            (true, Some(arguments)) => {
                Decision::Deny { reason: Some(format!("make it with these arguments instead: {arguments}")) }
            }
            (false, _) => Decision::Deny { reason: self.reason },
        }
    }
}
