//! One prompt: sends it, answers the requests that follow, and waits until the session and its subagents are done.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use sprag_core::AutoApproval;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::family::Family;
use super::history::{History, Unreported};
use super::requests;
use super::session::{items, set_model};
use super::transcript::Transcript;
use crate::retry::{AttemptError, Cause, Evidence};
use crate::server::client::RequestError;
use crate::server::events::{self, StreamItem};
use crate::server::session::Session;
use crate::server::transcript::text_of;
use crate::server::turn::{MAX_FAILED_POLLS, POLL, SETTLE_WAIT};
use crate::{Answer, OnProgress, Task, call_line, new_key, structured};

/// How often the server is asked while the stream is whole.
const SLOW_POLL: Duration = Duration::from_secs(5);
/// After this many polls that find nobody at work and no end, the turn is taken to be lost.
const MAX_QUIET_POLLS: u32 = 20;
const PAGE_MESSAGES: &str = "50";
/// Of all the pages of a history together, since they may never end.
const MAX_HISTORY_VALUES: usize = 2 * sprag_core::MAX_JSON_VALUES;
const MAX_HISTORY_BYTES: usize = 2 * crate::MAX_MESSAGE_BYTES;
const STILL_RUNNING: &str = "Your next answer is the last, and these background commands are stopped after it. If you \
    need a result from one, wait for it now. Then give your whole answer again.";

pub(in crate::server) async fn ask(
    session: &Session,
    task: &Task,
    on_progress: &mut OnProgress<'_>,
    cancel: &CancellationToken,
) -> Result<Answer, AttemptError> {
    let prepare = async {
        if !task.may_have_begun {
            set_model(session, task).await?;
        }
        // Without a stream, polls find out all that matters.
        Ok::<_, AttemptError>(events::follow(&session.client).await.ok())
    };
    let items = cancel.run_until_cancelled(prepare).await.ok_or(AttemptError::cancelled(Evidence::None))??;
    let mut turn = Turn {
        session,
        approval: task.approval(),
        on_progress,
        has_stream: items.is_some(),
        items: stream::iter(items).flatten().chain(stream::pending()).boxed(),
        family: Family::new(&session.client, &session.id),
        transcript: Transcript::default(),
        prompt: new_key().to_string(),
        has_begun: !session.is_named,
        has_reminded: false,
    };
    let result = cancel.run_until_cancelled(turn.run(task)).await;
    let result = result.unwrap_or_else(|| Err(AttemptError::cancelled(turn.evidence())));
    turn.finish(result).await
}

struct Turn<'a, 'p> {
    session: &'a Session,
    approval: AutoApproval,
    on_progress: &'a mut OnProgress<'p>,
    items: BoxStream<'static, StreamItem>,
    has_stream: bool,
    family: Family<'a>,
    transcript: Transcript,
    /// The prompt's id, which the server takes as an idempotency key.
    prompt: String,
    /// Until then, the caller's session may be busy with another's prompt.
    has_begun: bool,
    has_reminded: bool,
}

/// What a look at the server shows.
enum State {
    Busy,
    /// Nobody is at work. The history is empty if the prompt is not in it.
    Quiet(History),
}

impl Turn<'_, '_> {
    async fn run(&mut self, task: &Task) -> Result<Answer, AttemptError> {
        if !task.may_have_begun {
            // The server has no way to take a schema.
            let text = task.schema.as_ref().map_or(task.prompt.clone(), |it| structured::in_prompt(&task.prompt, it));
            let sent = self.send("prompt", &json!({"id": self.prompt, "text": text, "delivery": "queue"})).await;
            sent.map_err(|(error, may_have_arrived)| if may_have_arrived { self.lost(&error) } else { error.into() })?;
        }
        let history = self.follow().await.map_err(|error| self.lost(&error))?;
        let text = history.result(self.transcript.has_calls())?;
        Ok(Answer { text, structured: None, usage: self.transcript.spend().usage })
    }

    /// Sends an input again if its answer is lost, which its id makes safe. An error says whether it may have arrived.
    async fn send(&self, kind: &str, input: &Value) -> Result<(), (RequestError, bool)> {
        let (Session { client, id, .. }, mut losses) = (self.session, 0);
        loop {
            let Err(error) = client.post(&["session", id, kind], input).await else { return Ok(()) };
            if losses == 0 && matches!(error, RequestError::Unreachable(_) | RequestError::Status(..500, _)) {
                return Err((error, false));
            }
            if error.cause() != Cause::Transient || losses == MAX_FAILED_POLLS {
                return Err((error, true));
            }
            losses += 1;
            sleep(POLL).await;
        }
    }

    async fn follow(&mut self) -> Result<History, RequestError> {
        let (mut next_look, mut failed_polls, mut quiet_polls) = (Instant::now() + POLL, 0, 0);
        loop {
            tokio::select! {
                Some(item) = self.items.next() => {
                    if self.take(item) {
                        // Events must not use up the polls that measure how long a failure or a silence has lasted.
                        let pause = if failed_polls + quiet_polls == 0 { Duration::ZERO } else { POLL };
                        next_look = next_look.min(Instant::now() + pause);
                    }
                    continue;
                }
                () = sleep_until(next_look) => {}
            }
            match self.look().await {
                Ok(State::Busy) => (failed_polls, quiet_polls) = (0, 0),
                Ok(State::Quiet(history)) => {
                    if quiet_polls == MAX_QUIET_POLLS || self.is_done(&history).await? {
                        return Ok(history);
                    }
                    (failed_polls, quiet_polls) = (0, quiet_polls + 1);
                }
                Err(error) if error.cause() != Cause::Transient || failed_polls == MAX_FAILED_POLLS => {
                    return Err(error);
                }
                Err(_) => failed_polls += 1,
            }
            let is_calm = self.has_stream && failed_polls + quiet_polls == 0;
            next_look = Instant::now() + if is_calm { SLOW_POLL } else { POLL };
        }
    }

    /// Returns whether there is reason to look at the server.
    fn take(&mut self, item: StreamItem) -> bool {
        let StreamItem::Event(event) = item else {
            self.has_stream = matches!(item, StreamItem::Rejoined);
            self.transcript.note_gap();
            return true;
        };
        let (kind, data) = (text_of(&event["type"]), &event["data"]);
        if data["sessionID"] == self.session.id {
            self.has_begun |= kind == "session.inbox.delivered" && data["inboxID"] == self.prompt;
            if self.has_begun {
                self.transcript.take_event(kind, data, self.on_progress);
            }
        }
        matches!(kind, "permission.asked" | "form.created")
            || kind.strip_prefix("session.execution.").is_some_and(|state| state != "started")
    }

    async fn look(&mut self) -> Result<State, RequestError> {
        if self.family.active().await?.is_empty() {
            return Ok(State::Quiet(self.read_history().await?));
        }
        // A request that belongs to another's prompt is for that person to answer.
        if !self.has_begun {
            let Session { client, id, .. } = self.session;
            let inbox = client.get(&["session", id, "inbox"], &[]).await?;
            self.has_begun = items(&inbox)?.iter().all(|input| input["id"] != self.prompt);
        }
        if self.has_begun {
            requests::answer_all(&self.session.client, &mut self.family, self.approval, self.on_progress).await?;
        }
        Ok(State::Busy)
    }

    /// Whether the history is final. The end of background work would wake the session, and bring another answer.
    async fn is_done(&mut self, history: &History) -> Result<bool, RequestError> {
        if history.result(true).is_err() {
            return Ok(history.has_ended());
        }
        let mut reminder = STILL_RUNNING.to_owned();
        let unreported = history.unreported();
        for call in &unreported {
            match call {
                Unreported::Command(command) => reminder.extend(["\n- ", &call_line("shell", command)]),
                // It is no longer at work, so its report is on the way.
                Unreported::Subagent => return Ok(false),
            }
        }
        if unreported.is_empty() || self.has_reminded {
            return Ok(true);
        }
        // A command may be a server that never ends, so the model decides whether to wait for it.
        self.has_reminded = true;
        self.send("synthetic", &json!({"id": new_key(), "text": reminder})).await.map_err(|(error, _)| error)?;
        Ok(false)
    }

    async fn read_history(&mut self) -> Result<History, RequestError> {
        let Session { client, id, is_named, .. } = self.session;
        let (mut messages, mut cursor) = (Vec::new(), None::<String>);
        let (mut bytes, mut values) = (0, 0);
        loop {
            let place = cursor.as_deref().map_or(("order", "desc"), |cursor| ("cursor", cursor));
            let page = client.get(&["session", id, "message"], &[("limit", PAGE_MESSAGES), place]).await?;
            let listed = items(&page)?;
            let prompt = listed.iter().position(|message| message["id"] == self.prompt);
            messages.extend_from_slice(&listed[..prompt.unwrap_or(listed.len())]);
            cursor = page["cursor"]["next"].as_str().map(Into::into);
            if prompt.is_some() {
                break;
            }
            let text = page.to_string();
            (bytes, values) = (bytes + text.len(), values + sprag_core::json_values(text.as_bytes()));
            if bytes > MAX_HISTORY_BYTES || values > MAX_HISTORY_VALUES {
                let size = format!("{} MiB or {MAX_HISTORY_VALUES} JSON values", MAX_HISTORY_BYTES >> 20);
                return Err(RequestError::Unreadable(format!("a history of over {size}")));
            }
            if listed.is_empty() || cursor.is_none() {
                // All in a session of our own is ours: a dead process's prompt, or a failure that came before delivery.
                messages.retain(|_| !is_named);
                break;
            }
        }
        messages.reverse();
        let history = History::new(messages);
        self.transcript.take_history(&history, self.on_progress);
        Ok(history)
    }

    /// For a turn whose end is not known.
    fn evidence(&self) -> Evidence {
        if self.transcript.has_calls() { Evidence::Ran } else { Evidence::Unknown }
    }

    fn lost(&self, error: &RequestError) -> AttemptError {
        AttemptError::new(error.cause(), self.evidence(), error.to_string())
    }

    /// Leaves nothing behind that could go on with the task.
    async fn finish(&mut self, result: Result<Answer, AttemptError>) -> Result<Answer, AttemptError> {
        match result {
            // Deleting the session ends its commands.
            Ok(_) if !self.session.is_named || !self.has_reminded => result,
            Err(AttemptError { evidence: Evidence::None, .. }) => result,
            Ok(_) => {
                let _ = timeout(SETTLE_WAIT, self.family.stop(&self.transcript.commands)).await;
                result
            }
            Err(error) => {
                let ran_no_tool = matches!(timeout(SETTLE_WAIT, self.stop()).await, Ok(Ok(true)));
                // What a cancelled reply has cost stays unknown.
                let is_proved = ran_no_tool && error.cause != Cause::Cancelled;
                Err(AttemptError { evidence: if is_proved { Evidence::None } else { self.evidence() }, ..error })
            }
        }
    }

    /// Returns true if no tool has run, and none can any more.
    async fn stop(&mut self) -> Result<bool, RequestError> {
        let Session { client, id, is_named, .. } = self.session;
        client.delete(&["session", id, "inbox", &self.prompt], &[]).await?;
        if *is_named && self.is_unsent().await? {
            return Ok(false);
        }
        // The history names the commands that the stream has missed.
        self.read_history().await?;
        self.family.stop(&self.transcript.commands).await?;
        self.read_history().await?;
        // A prompt that is still on its way could yet start in a session that is not deleted.
        if *is_named || self.transcript.has_calls() {
            return Ok(false);
        }
        client.delete(&["session", id], &[]).await.map(|()| true)
    }

    /// Whether the prompt never reached the model, so that any work in the session is another's.
    async fn is_unsent(&self) -> Result<bool, RequestError> {
        let Session { client, id, .. } = self.session;
        match client.get(&["session", id, "message", &self.prompt], &[]).await {
            Err(RequestError::Status(404, _)) => Ok(true),
            found => found.map(|_| false),
        }
    }
}
