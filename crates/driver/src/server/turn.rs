//! One prompt to a server: watches its reply and the event stream together, and works out what came of it.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use sprag_core::AutoApproval;
use sprag_providers::stated_wait;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::RequestError;
use super::events::{self, StreamItem};
use super::reported::Reported;
use super::session::Session;
use super::transcript::{Transcript, needs_of, text_of, words_of};
use crate::retry::{self, AttemptError, Cause, Evidence};
use crate::{Answer, OnProgress, Progress, call_line, refusal_line};

/// How long the stream may trail the reply.
const IDLE_WAIT: Duration = Duration::from_secs(2);
/// How long an aborted turn has to end, and its history to be read.
pub(super) const SETTLE_WAIT: Duration = Duration::from_secs(10);
/// How often the server is asked what the stream or the reply would have told.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// How many such polls in a row may fail.
pub(super) const MAX_FAILED_POLLS: u32 = 20;
/// How far below our session a subagent's request is still ours to answer.
pub(super) const MAX_SUBAGENT_DEPTH: usize = 16;

pub(super) struct Turn<'a, 'p> {
    session: &'a Session,
    approval: AutoApproval,
    on_progress: &'a mut OnProgress<'p>,
    items: BoxStream<'static, StreamItem>,
    transcript: Transcript,
    /// A request for permission may be waiting that the stream has missed, so the server must be polled.
    may_be_asking: bool,
    has_failed: bool,
}

impl<'a, 'p> Turn<'a, 'p> {
    pub(super) async fn subscribe(
        session: &'a Session,
        approval: AutoApproval,
        on_progress: &'a mut OnProgress<'p>,
    ) -> Result<Self, RequestError> {
        let (items, mut transcript) =
            (events::follow(&session.client).await?, Transcript::new(&session.id, session.reported.clone()));
        if session.client.is_sprag() {
            // The turn may be under way already.
            transcript.note_gap();
        }
        Ok(Self {
            session,
            approval,
            on_progress,
            items,
            transcript,
            may_be_asking: session.client.is_sprag(),
            has_failed: false,
        })
    }

    /// Whether the server said that the turn failed, and what has been reported of it.
    pub(super) fn finish(self) -> (bool, Reported) {
        (self.has_failed, self.transcript.reported)
    }

    pub(super) async fn run(&mut self, message: &Value, cancel: &CancellationToken) -> Result<Answer, AttemptError> {
        let result = cancel.run_until_cancelled(self.send_and_follow(message)).await;
        result.unwrap_or_else(|| Err(AttemptError::cancelled(self.transcript.evidence().max(Evidence::Unknown))))
    }

    async fn send_and_follow(&mut self, message: &Value) -> Result<Answer, AttemptError> {
        let Session { client, id, .. } = self.session;
        let mut reply = pin!(client.prompt(id, message).fuse());
        let error = match self.watch(reply.as_mut()).await {
            Ok(entry) => return self.conclude(&entry, message).await,
            Err(error @ RequestError::Unreachable(_)) => return Err(error.into()),
            Err(error) => error,
        };
        // Sprag's turn is left to run, since the next attempt joins it.
        if client.is_sprag() && error.cause() == Cause::Transient {
            return Err(self.error(Cause::Transient, error.to_string()));
        }
        if let Ok(Some(entry)) = timeout(SETTLE_WAIT, self.settle(&error, reply)).await {
            return self.conclude(&entry, message).await;
        }
        // OpenCode's 500 names no cause, but its stream does.
        let reported = self.transcript.error.as_ref().filter(|it| !is_abort(it) && error.cause() == Cause::Permanent);
        let why = reported.map_or_else(|| error.to_string(), describe);
        Err(self.error(if self.is_conflict(message, &why) { Cause::Conflict } else { error.cause() }, why))
    }

    /// Waits for the turn's last message: the reply or, if that is lost, the one that the turn leaves.
    async fn watch(
        &mut self,
        mut reply: Pin<&mut Fuse<impl Future<Output = Result<Value, RequestError>>>>,
    ) -> Result<Value, RequestError> {
        let Session { client, id, .. } = self.session;
        let (mut lost, mut failed_polls) = (None, 0);
        let mut polls = interval(POLL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        polls.reset();
        loop {
            tokio::select! {
                result = &mut reply => match result {
                    Err(error @ (RequestError::Lost(_) | RequestError::Status(502 | 504, _))) if !client.is_sprag() => {
                        (self.on_progress)(Progress::Note(&format!("Rejoining the turn: {error}")));
                        lost = Some(error);
                    }
                    result => return result,
                },
                item = self.items.next() => match item {
                    Some(item) => self.take(item).await,
                    None => return Err(lost.unwrap_or(RequestError::lost("its event stream broke"))),
                },
                _ = polls.tick(), if lost.is_some() || self.may_be_asking => {
                    if self.may_be_asking {
                        self.may_be_asking = self.answer_waiting().await.is_err_and(|it| it.cause() == Cause::Transient);
                    }
                    let Some(error) = &lost else { continue };
                    match client.is_busy(id).await {
                        Ok(true) => failed_polls = 0,
                        Ok(false) => return self.last_message().await.ok_or_else(|| error.clone()),
                        Err(_) if failed_polls < MAX_FAILED_POLLS => failed_polls += 1,
                        Err(_) => return Err(error.clone()),
                    }
                }
            }
        }
    }

    /// Ends a turn that can no longer be followed, and reads what it did. Returns its answer if it had one after all.
    async fn settle(
        &mut self,
        error: &RequestError,
        reply: Pin<&mut Fuse<impl Future<Output = Result<Value, RequestError>>>>,
    ) -> Option<Value> {
        let Session { client, id, .. } = self.session;
        // A prompt that was turned down began nothing, and a named session may be busy with another's.
        if !matches!(error, RequestError::Status(..500, _)) {
            let _ = client.abort(id).await;
            if !reply.is_terminated()
                && let Ok(entry) = reply.await
                && is_ending(&entry["info"])
            {
                return Some(entry);
            }
            while client.is_busy(id).await.ok()? {
                sleep(POLL).await;
            }
            self.drain().await;
        }
        self.read_history(matches!(error, RequestError::Status(..=500, _))).await;
        None
    }

    async fn conclude(&mut self, entry: &Value, message: &Value) -> Result<Answer, AttemptError> {
        self.drain().await;
        let _ = timeout(SETTLE_WAIT, self.read_history(true)).await;
        self.transcript.take_entry(entry, self.on_progress);
        let (info, error) = (&entry["info"], &entry["info"]["error"]);
        let answer = Answer {
            text: words_of(entry),
            structured: info.get("structured").cloned(),
            usage: self.transcript.usage(),
        };
        // The model answered in words instead of through the tool, and they may well fit.
        let is_in_words = error["name"] == "StructuredOutputError" && !answer.text.is_empty();
        if answer.structured.is_some() || is_in_words {
            return Ok(answer);
        }
        if !error.is_null() {
            self.has_failed = true;
            let data = &error["data"];
            let retry_after = stated_wait(|name| data["responseHeaders"][name].as_str(), text_of(&data["message"]));
            return Err(AttemptError { retry_after, ..self.error(self.cause_of(error, message), describe(error)) });
        }
        match (text_of(&info["role"]), text_of(&info["finish"])) {
            (_, "length") => Err(self.error(Cause::BadResult, "the answer was cut at the model's output limit".into())),
            ("assistant", finish) if finish != "tool-calls" => Ok(answer),
            _ => Err(self.error(Cause::BadResult, "the turn ended without an answer".into())),
        }
    }

    fn cause_of(&self, error: &Value, message: &Value) -> Cause {
        let data = &error["data"];
        let words = format!("{}\n{}", text_of(&data["message"]), text_of(&data["responseBody"]));
        let status = data["statusCode"].as_u64().and_then(|status| status.try_into().ok());
        match text_of(&error["name"]) {
            "MessageAbortedError" | "StructuredOutputError" | "MessageOutputLengthError" | "ContentFilterError" => {
                Cause::BadResult
            }
            _ if data["isRetryable"] != true && self.is_conflict(message, &words) => Cause::Conflict,
            _ => Cause::of(data["isRetryable"].as_bool(), status, &words),
        }
    }

    /// Sprag gets past a conflict by itself.
    fn is_conflict(&self, message: &Value, words: &str) -> bool {
        !self.session.client.is_sprag() && message.get("format").is_some() && retry::is_thinking_conflict(words)
    }

    fn error(&self, cause: Cause, message: String) -> AttemptError {
        AttemptError::new(cause, self.transcript.evidence(), message)
    }

    async fn take(&mut self, item: StreamItem) {
        match item {
            StreamItem::Gap => self.transcript.note_gap(),
            StreamItem::Rejoined => self.may_be_asking = true,
            StreamItem::Event(event) => {
                self.transcript.take_event(&event, self.on_progress);
                if let Some(kind @ ("permission" | "question")) = text_of(&event["type"]).strip_suffix(".asked") {
                    self.may_be_asking |= self.answer(kind, &event["properties"]).await.is_err();
                }
            }
        }
    }

    /// Lets the stream catch up with a turn that has ended.
    async fn drain(&mut self) {
        let rest = async {
            while self.transcript.awaits_idle()
                && let Some(item) = self.items.next().await
            {
                self.take(item).await;
            }
        };
        let _ = timeout(IDLE_WAIT, rest).await;
    }

    /// Fills in what the stream missed, once the turn has ended. OpenCode cannot show a turn that had a schema.
    async fn read_history(&mut self, has_arrived: bool) {
        let Session { client, id, earlier, is_named, .. } = self.session;
        if self.transcript.is_complete() {
            return;
        }
        let Ok(entries) = client.list(&["session", id, "message"], &[]).await else { return };
        let start = entries.iter().position(|entry| entry["info"]["id"].as_str() == earlier.as_deref());
        let ours = &entries[start.map_or(0, |at| at + 1)..];
        // A prompt that is still on its way could yet start in a session that is not deleted.
        if has_arrived || !is_named || !ours.is_empty() {
            self.transcript.take_history(ours, self.on_progress);
        }
    }

    async fn last_message(&self) -> Option<Value> {
        let Session { client, id, earlier, .. } = self.session;
        let last = client.list(&["session", id, "message"], &[("limit", "1")]).await.ok()?.pop()?;
        (is_ending(&last["info"]) && last["info"]["id"].as_str() != earlier.as_deref()).then_some(last)
    }

    async fn answer_waiting(&mut self) -> Result<(), RequestError> {
        for kind in ["permission", "question"] {
            for request in self.session.client.list(&[kind], &[]).await? {
                self.answer(kind, &request).await?;
            }
        }
        Ok(())
    }

    async fn answer(&mut self, kind: &str, request: &Value) -> Result<(), RequestError> {
        if !self.is_ours(text_of(&request["sessionID"])).await? {
            return Ok(());
        }
        let (client, id, metadata) = (&self.session.client, text_of(&request["id"]), &request["metadata"]);
        let needs = needs_of(&request["permission"], metadata);
        let (verb, body) = match self.approval.objection(&needs, metadata["mightBeDenied"] == true) {
            _ if kind == "question" => ("reject", json!({})),
            None => ("reply", json!({"reply": "once"})),
            Some(objection) => {
                let call = call_line(needs[0], text_of(&request["patterns"][0]));
                (self.on_progress)(Progress::Note(&refusal_line(&call, &objection)));
                ("reply", json!({"reply": "reject", "message": objection.for_model}))
            }
        };
        match client.post(&[kind, id, verb], &body).await {
            Ok(_) | Err(RequestError::Status(404 | 409, _)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn is_ours(&self, session: &str) -> Result<bool, RequestError> {
        let mut id = session.to_owned();
        for _ in 0..MAX_SUBAGENT_DEPTH {
            if id == self.session.id || id.is_empty() {
                break;
            }
            id = text_of(&self.session.client.get(&["session", &id], &[]).await?["parentID"]).into();
        }
        Ok(id == self.session.id)
    }
}

/// Whether a turn came to its own end with this message.
fn is_ending(info: &Value) -> bool {
    let is_last = info["finish"] != "tool-calls" || info.get("structured").is_some();
    let is_complete = info["role"] == "assistant" && info["time"]["completed"].is_number();
    if info["error"].is_null() {
        is_complete && is_last && info["finish"].is_string()
    } else {
        !is_abort(&info["error"])
    }
}

fn is_abort(error: &Value) -> bool {
    error["name"] == "MessageAbortedError"
}

fn describe(error: &Value) -> String {
    format!("{:.2000}", error["data"]["message"].as_str().unwrap_or(text_of(&error["name"])))
}
