//! Sends a prompt, and stays with its turn: reports it, asks for its permissions, and says why it stopped.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{ContentBlock, Cost, SessionUpdate, StopReason, UsageUpdate};
use futures_util::future::BoxFuture;
use sprag_core::{Ask, Ending, MessageId, ModelId, RequestId, Update, Usage};
use sprag_engine::{Decision, Error, Followed, SessionUpdates};
use tokio_util::sync::CancellationToken;

use crate::choices::Choices;
use crate::fault::{self, Fault};
use crate::thread::Thread;
use crate::transcript::Transcript;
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
    let updates = session.updates().await?;
    let message = match intake::invocation_in(&new.text, &commands) {
        Some(invocation) => session.send_command(invocation, new).await?,
        None => session.send(new).await?,
    };
    let mut turn =
        RunningTurn { thread, choices, transcript: Transcript::new(thread), queued: VecDeque::new(), asking: None };
    match turn.follow(updates, &message, cancel).await? {
        _ if cancel.is_cancelled() => Ok(StopReason::Cancelled),
        Ending::Answered => Ok(StopReason::EndTurn),
        Ending::Cancelled | Ending::Superseded | Ending::Steered | Ending::Declined => Ok(StopReason::Cancelled),
        Ending::Failed(failure) => {
            let reason = fault::stop_reason(&failure).ok_or(&failure)?;
            turn.transcript.note(&failure.message);
            Ok(reason)
        }
    }
}

struct RunningTurn<'a> {
    thread: &'a Thread,
    choices: &'a Choices,
    transcript: Transcript<'a>,
    /// The editor is asked one request at a time, since an "always" may close the others.
    queued: VecDeque<Ask>,
    asking: Option<(RequestId, BoxFuture<'static, Decision>)>,
}

impl RunningTurn<'_> {
    async fn follow(
        &mut self,
        updates: SessionUpdates,
        message: &MessageId,
        cancel: &CancellationToken,
    ) -> Result<Ending, Error> {
        let (session, mut follower) = (&self.thread.session, updates.follow(message, &[]));
        let mut is_cancelled = false;
        loop {
            self.ask_next().await?;
            let asking = &mut self.asking;
            let answer = async move {
                let (request, decision) = asking.as_mut()?;
                Some((decision.await, request.clone()))
            };
            tokio::select! {
                biased;
                () = cancel.cancelled(), if !is_cancelled => {
                    (is_cancelled, self.asking) = (true, None);
                    session.cancel_turn(message).await?;
                }
                Some((decision, request)) = answer => {
                    self.asking = None;
                    match session.answer(&request, decision).await {
                        // The call's result says so.
                        Err(error) if error.is_late_answer() => {}
                        result => result?,
                    }
                }
                followed = follower.next() => match followed? {
                    Followed::Batch(batch) => {
                        for update in batch.updates {
                            self.take(update).await?;
                        }
                    }
                    Followed::Finished(finished) => return Ok(finished.ending),
                },
            }
        }
    }

    async fn take(&mut self, update: Update) -> Result<(), Error> {
        self.transcript.show(&update).await;
        match update {
            Update::RequestOpened(ask) => self.queued.push_back(*ask),
            // It has expired, or was answered somewhere else.
            Update::RequestClosed(id) => drop(self.asking.take_if(|(asking, _)| *asking == id)),
            Update::ReplyFinished { model, usage, .. } => self.report_usage(&model, usage).await?,
            _ => {}
        }
        Ok(())
    }

    async fn ask_next(&mut self) -> Result<(), Error> {
        while self.asking.is_none()
            && let Some(ask) = self.queued.pop_front()
        {
            if self.thread.session.is_pending(&ask.request.id).await? {
                self.asking = Some((ask.request.id.clone(), approval::ask(self.thread, &ask).await));
            }
        }
        Ok(())
    }

    /// How full the model's window is, if its size is known.
    async fn report_usage(&mut self, model: &ModelId, usage: Usage) -> Result<(), Error> {
        if let Some(window) = self.choices.info(model).and_then(|it| it.context_tokens).filter(|_| usage.total() > 0) {
            let cost = self.thread.session.inspect(|session| session.spend.known_cost_usd()).await?;
            let usage = UsageUpdate::new(usage.total(), window).cost(cost.map(|usd| Cost::new(usd, "USD")));
            self.thread.tell(SessionUpdate::UsageUpdate(usage));
        }
        Ok(())
    }
}
