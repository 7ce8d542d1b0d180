//! Sends a prompt, and stays with its turn: reports it, asks for its permissions, and says why it stopped.

use std::collections::HashSet;

use agent_client_protocol::v1::schema::{ContentBlock, Cost, SessionUpdate, StopReason, UsageUpdate};
use futures_util::future::BoxFuture;
use sprag_core::{Author, Ending, Event, MessageId, RequestId, Session};
use sprag_engine::{Decision, Error, Notice, Subscription};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::choices::Choices;
use crate::fault::{self, Fault};
use crate::report::Report;
use crate::thread::Thread;
use crate::{approval, intake};

pub(crate) async fn run(
    thread: &Thread,
    choices: &Choices,
    prompt: Vec<ContentBlock>,
    cancel: &CancellationToken,
) -> Result<StopReason, Fault> {
    let session = &thread.session;
    let mut new = intake::message_of(prompt)?;
    choices.apply_to(&mut new);
    let commands = if new.text.starts_with('/') { thread.commands()? } else { Vec::new() };
    let seq = session.inspect(|session| session.seq).await?;
    let notices = session.subscribe(seq);
    let message = match intake::invocation_in(&new.text, &commands) {
        Some(invocation) => session.send_command(invocation, new).await?,
        None => session.send(new).await?,
    };
    let report = Report::new(thread);
    let mut follower = Follower {
        thread,
        choices,
        message,
        notices,
        seq,
        is_running: false,
        report,
        asking: None,
        asked: HashSet::new(),
    };
    match follower.see_through(cancel).await? {
        _ if cancel.is_cancelled() => Ok(StopReason::Cancelled),
        Ending::Answered => Ok(StopReason::EndTurn),
        Ending::Cancelled | Ending::Superseded | Ending::Steered | Ending::Declined => Ok(StopReason::Cancelled),
        Ending::Failed(failure) => {
            let reason = fault::stop_reason(&failure).ok_or(&failure)?;
            follower.report.note(&failure.message);
            Ok(reason)
        }
    }
}

struct Follower<'a> {
    thread: &'a Thread,
    choices: &'a Choices,
    message: MessageId,
    notices: Subscription,
    /// The last event taken.
    seq: u64,
    /// The events are this turn's, and not those of one that it waits behind.
    is_running: bool,
    report: Report<'a>,
    /// One at a time, since an "always" may settle the others.
    asking: Option<(RequestId, BoxFuture<'static, Decision>)>,
    /// A subagent's request stays listed for a moment after its answer.
    asked: HashSet<RequestId>,
}

impl Follower<'_> {
    async fn see_through(&mut self, cancel: &CancellationToken) -> Result<Ending, Error> {
        let session = &self.thread.session;
        // A task of its own: a wait that is not polled while an event is reported could hold the session's lock.
        let (waiter, message) = (session.clone(), self.message.clone());
        let mut wait = AbortOnDropHandle::new(tokio::spawn(async move { waiter.wait(&message).await }));
        let ending = loop {
            let asking = &mut self.asking;
            let answer = async move {
                let (request, decision) = asking.as_mut()?;
                Some((decision.await, request.clone()))
            };
            tokio::select! {
                biased;
                () = cancel.cancelled() => {
                    session.cancel_turn(&self.message).await?;
                    break Ending::Cancelled;
                }
                Some((decision, request)) = answer => self.answer(&request, decision).await?,
                notice = self.notices.next() => self.take(notice?).await?,
                finished = &mut wait => break finished??.ending,
            }
        };
        let last = session.inspect(|session| session.seq).await?;
        while self.seq < last {
            let notice = self.notices.next().await?;
            self.take(notice).await?;
        }
        Ok(ending)
    }

    async fn take(&mut self, notice: Option<Notice>) -> Result<(), Error> {
        let record = match notice.ok_or(Error::NotFound("session"))? {
            Notice::Stored(record) => record,
            Notice::Live(live) => {
                self.report.live(&live);
                return Ok(());
            }
        };
        self.seq = record.seq;
        if let Event::TurnStarted { message } = &record.event {
            self.is_running = *message == self.message;
        }
        if !self.is_running {
            return Ok(());
        }
        self.report.event(&record.event).await;
        match record.event {
            Event::PermissionAsked(_) | Event::PermissionAnswered { .. } | Event::AsksRelayed { .. } => {
                self.ask_next().await
            }
            Event::StepFinished { .. } => self.report_usage().await,
            _ => Ok(()),
        }
    }

    async fn ask_next(&mut self) -> Result<(), Error> {
        let message = &self.message;
        let ours =
            |session: &Session| session.current_turn().filter(|turn| turn.id() == message).map(|_| session.asks());
        let asks = self.thread.session.inspect(ours).await?.unwrap_or_default();
        // It has expired, or was answered somewhere else.
        self.asking.take_if(|(id, _)| asks.iter().all(|ask| ask.request.id != *id));
        if self.asking.is_none()
            && let Some(ask) = asks.iter().find(|ask| !self.asked.contains(&ask.request.id))
            && self.report.introduce(ask)
        {
            self.asked.insert(ask.request.id.clone());
            self.asking = Some((ask.request.id.clone(), approval::ask(self.thread, ask).await));
        }
        Ok(())
    }

    async fn answer(&mut self, request: &RequestId, decision: Decision) -> Result<(), Error> {
        self.asking = None;
        match self.thread.session.answer(request, decision).await {
            // The call's result says so.
            Ok(()) | Err(Error::Stale(_) | Error::Expired | Error::AlreadyAnswered) => self.ask_next().await,
            Err(error) => Err(error),
        }
    }

    /// How full the model's window is, if its size is known.
    async fn report_usage(&mut self) -> Result<(), Error> {
        let (message, choices) = (&self.message, self.choices);
        let usage = |session: &Session| {
            let mut steps = session.turn(message)?.steps.iter().rev().filter(|step| step.author == Author::Model);
            let (step, reply) = steps.find_map(|step| Some((step, step.reply.as_ref()?)))?;
            let used = Some(reply.usage.total()).filter(|used| *used > 0)?;
            let cost = session.spend.known_cost_usd().map(|usd| Cost::new(usd, "USD"));
            Some(UsageUpdate::new(used, choices.info(&step.model)?.context_tokens?).cost(cost))
        };
        if let Some(usage) = self.thread.session.inspect(usage).await? {
            self.thread.tell(SessionUpdate::UsageUpdate(usage));
        }
        Ok(())
    }
}
