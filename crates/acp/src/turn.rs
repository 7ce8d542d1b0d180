//! Sends a prompt and follows its turn: shows it, asks for its permissions, and answers with why it stopped.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{ContentBlock, Cost, PromptResponse, SessionUpdate, StopReason, UsageUpdate};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use sprag_core::{Ask, Ending, MessageId, ModelId, RequestId, Turn, Update, Usage};
use sprag_engine::{Decision, Error, Followed, SessionUpdates};
use tokio_util::sync::CancellationToken;

use crate::choices::Choices;
use crate::editor::EditorSession;
use crate::error::{self, RequestError};
use crate::transcript::Transcript;
use crate::{approval, login, prompt};

pub(crate) async fn run(
    editor: &EditorSession,
    choices: &Choices,
    prompt: Vec<ContentBlock>,
    cancel: &CancellationToken,
) -> Result<Value, RequestError> {
    let session = &editor.session;
    let mut new = prompt::message_of(prompt)?;
    choices.apply_to(&mut new);
    let commands = if new.text.starts_with('/') { editor.commands()? } else { Vec::new() };
    let updates = session.updates().await?;
    let model = new.model.clone();
    let is_command = |name: &str| {
        commands.iter().any(|command| command.name == name) || editor.engine.is_mcp_prompt(session.directory(), name)
    };
    let sent = match prompt::invocation_in(&new.text, is_command) {
        Some(invocation) => session.send_command(invocation, new).await,
        None => session.send(new).await,
    };
    if let Err(Error::Setup(_)) = sent {
        login::check_model(&editor.engine, session.directory(), model)?;
    }
    let message = sent?;
    let mut turn =
        RunningTurn { editor, choices, transcript: Transcript::new(editor), queued: VecDeque::new(), asking: None };
    let ending = turn.follow(updates, &message, cancel).await;
    if ending.is_err() && editor.engine.is_stopping() {
        return Ok(response(StopReason::Cancelled, None));
    }
    let reason = match ending? {
        _ if cancel.is_cancelled() => StopReason::Cancelled,
        Ending::Answered => StopReason::EndTurn,
        Ending::Cancelled | Ending::Superseded | Ending::Steered | Ending::Declined => StopReason::Cancelled,
        Ending::Failed(failure) => {
            let reason = error::stop_reason(&failure).ok_or(&failure)?;
            turn.transcript.note(&failure.message);
            reason
        }
    };
    let usage = session.inspect(|session| Some(session.turn(&message)?.spend.usage)).await;
    Ok(response(reason, usage.ok().flatten()))
}

/// `usage` is that of the turn with its subagents. The protocol has not made that field stable, so its type lacks it.
fn response(reason: StopReason, usage: Option<Usage>) -> Value {
    let mut response = json!(PromptResponse::new(reason));
    if let Some(usage) = usage {
        response["usage"] = json!({
            "totalTokens": usage.total(), "inputTokens": usage.input, "outputTokens": usage.output,
            "thoughtTokens": usage.reasoning, "cachedReadTokens": usage.cache_read, "cachedWriteTokens": usage.cache_write,
        });
    }
    response
}

struct RunningTurn<'a> {
    editor: &'a EditorSession,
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
        let (session, mut follower) = (&self.editor.session, updates.follow(message, &[]));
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
                    if self.editor.engine.is_stopping() {
                        return Ok(Ending::Cancelled);
                    }
                    (is_cancelled, self.asking) = (true, None);
                    session.cancel_turn(message).await?;
                    // Cancelling has a time limit. If the turn outlives it, the editor is answered all the same.
                    if session.inspect(|session| session.turn(message).is_some_and(Turn::is_open)).await? {
                        return Ok(Ending::Cancelled);
                    }
                }
                Some((decision, request)) = answer => {
                    self.asking = None;
                    match session.answer(&request, decision).await {
                        // The user learns from the call's result that the answer came too late.
                        Err(error) if error.is_late_answer() => {}
                        result => result?,
                    }
                }
                followed = follower.next() => match followed? {
                    Followed::Batch(batch) => {
                        for update in batch.updates {
                            self.handle(update).await?;
                        }
                    }
                    Followed::Finished(finished) => return Ok(finished.ending),
                },
            }
        }
    }

    async fn handle(&mut self, update: Update) -> Result<(), Error> {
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
            if self.editor.session.is_pending(&ask.request.id).await? {
                self.asking = Some((ask.request.id.clone(), approval::ask(self.editor, &ask).await));
            }
        }
        Ok(())
    }

    /// Tells the editor how full the model's context window is, if its size is known.
    async fn report_usage(&mut self, model: &ModelId, usage: Usage) -> Result<(), Error> {
        if let Some(window) = self.choices.info(model).and_then(|it| it.context_tokens).filter(|_| usage.total() > 0) {
            let cost = self.editor.session.inspect(|session| session.spend.known_cost_usd()).await?;
            let usage = UsageUpdate::new(usage.total(), window).cost(cost.map(|usd| Cost::new(usd, "USD")));
            self.editor.notify(SessionUpdate::UsageUpdate(usage));
        }
        Ok(())
    }
}
