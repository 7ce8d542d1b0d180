//! What a front end can do with a session.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{
    Answer, ArtifactId, Delivery, Ending, Event, Message, MessageId, Mode, ModelId, Request, RequestId, Session,
    SessionId, Turn,
};
use sprag_store::Subscription;

use crate::journal::Journal;
use crate::runner::Seat;
use crate::{Engine, Error, mint};

pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_QUEUED_MESSAGES: usize = 256;
/// How long a cancel waits for the turn to end. The cancel stands even if it takes longer.
const CANCEL_WAIT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct SessionHandle {
    pub(crate) engine: Engine,
    pub(crate) seat: Arc<Seat>,
    pub(crate) holder: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NewMessage {
    /// Sending the same id again adds nothing; it resumes the turn if that is held.
    pub id: Option<MessageId>,
    pub text: String,
    /// These two stay in force for later messages.
    pub mode: Option<Mode>,
    pub model: Option<ModelId>,
    pub delivery: Delivery,
}

impl NewMessage {
    pub fn awaited(text: impl Into<String>) -> Self {
        Self { id: None, text: text.into(), mode: None, model: None, delivery: Delivery::Awaited }
    }

    pub fn acknowledged(text: impl Into<String>) -> Self {
        Self { delivery: Delivery::Acknowledged, ..Self::awaited(text) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub ending: Ending,
    /// The text of the last reply.
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    AllowOnce,
    /// Also allows what the request's `remember` patterns match, for the rest of the session.
    AllowRule,
    Deny {
        /// Passed on to the model.
        reason: Option<String>,
    },
}

impl SessionHandle {
    pub fn id(&self) -> &SessionId {
        &self.journal().id
    }

    /// The name of the token that made the session.
    pub fn holder(&self) -> Option<&str> {
        self.holder.as_deref()
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.seat.journal
    }

    /// Looks at the session as of one `seq`. Its turn waits meanwhile, so copy what you need and return.
    pub async fn inspect<T>(&self, look: impl FnOnce(&Session) -> T) -> Result<T, Error> {
        Ok(look(&*self.journal().latest().await?))
    }

    /// The events after `seq`, and then whatever happens.
    pub fn subscribe(&self, after: u64) -> Subscription {
        self.engine.0.store.subscribe(self.id(), after)
    }

    pub fn artifact_path(&self, id: &ArtifactId) -> PathBuf {
        self.engine.0.store.artifact_dir(self.id()).join(id.as_str())
    }

    /// Queues a message. It is on disk when this returns.
    pub async fn send(&self, new: NewMessage) -> Result<MessageId, Error> {
        if new.text.trim().is_empty() {
            return Err(Error::Invalid("the message is empty; say what should be done".into()));
        }
        if new.text.len() > MAX_MESSAGE_BYTES {
            let limit = MAX_MESSAGE_BYTES >> 20;
            return Err(Error::Invalid(format!("the message is over {limit} MiB; save it to a file and name that")));
        }
        let id = new.id.clone().unwrap_or_else(|| MessageId::new(mint::seed()));
        let is_reused = |session: &Session| session.turn(&id).is_some_and(|turn| turn.message.text != new.text);
        if self.inspect(is_reused).await? {
            return Err(Error::IdReused(id));
        }
        let (engine, message) = (self.engine.clone(), id.clone());
        self.submit_wanting(vec![id.clone()], move |session| accept(&engine, session, &message, &new)).await?;
        Ok(id)
    }

    /// Waits for a message's turn to end, in whichever process it runs.
    pub async fn wait(&self, message: &MessageId) -> Result<Finished, Error> {
        let result = |session: &Session| match session.turn(message) {
            None => Some(Err(Error::NotFound("message"))),
            Some(turn) if turn.held && !session.has_work() => Some(Err(Error::Interrupted("its process ended".into()))),
            Some(turn) => turn.ending.clone().map(|ending| Ok(Finished { ending, answer: turn.answer() })),
        };
        drop(self.journal().latest().await?);
        self.until(result).await?
    }

    /// Continues the turns that were cut off, or else a last turn whose provider or set-up failed.
    pub async fn resume(&self, delivery: Delivery) -> Result<Vec<MessageId>, Error> {
        let ids = |session: &Session| {
            let turns = if session.has_work() { session.open_turns().collect() } else { session.resumable_turns() };
            turns.iter().map(|turn| turn.id().clone()).collect::<Vec<_>>()
        };
        let turns = self.inspect(ids).await?;
        if turns.is_empty() {
            return Err(Error::NothingTo("resume"));
        }
        let resume =
            move |session: &Session| Ok(session.resumable_turns().iter().map(|turn| resumed(turn, delivery)).collect());
        self.submit_wanting(turns.clone(), resume).await?;
        Ok(turns)
    }

    /// Answers a permission request. An approval is checked against the files as they are now.
    pub async fn answer(&self, id: &RequestId, decision: Decision) -> Result<(), Error> {
        let (directory, turn, request) = {
            let session = self.journal().latest().await?;
            let turn = session.current_turn().map(|turn| turn.id().clone());
            (session.setup.directory.clone(), turn, pending(&session, id)?.clone())
        };
        let mut refusal = None;
        let mut answer = match decision {
            Decision::AllowOnce => Answer::AllowOnce,
            Decision::AllowRule => Answer::AllowRule,
            Decision::Deny { reason } => Answer::Deny { reason },
        };
        if request.expires_at <= mint::now() {
            (answer, refusal) = (Answer::Expired, Some(Error::Expired));
        } else if answer.allows() && !request.changes.is_empty() {
            let workspace = self.engine.workspace(&directory)?;
            let stale = tokio::task::spawn_blocking(move || workspace.stale_paths(&request.changes)).await?;
            if !stale.is_empty() {
                (answer, refusal) = (Answer::Stale, Some(Error::Stale(stale)));
            }
        }
        let id = id.clone();
        self.submit_wanting(turn.into_iter().collect(), move |session| close_request(session, &id, &answer)).await?;
        refusal.map_or(Ok(()), Err)
    }

    /// Ends the running turn and the queued ones, and the session's background children.
    pub async fn cancel(&self) -> Result<(), Error> {
        let request =
            |session: &Session| Ok(session.current_turn().map(|_| Event::CancelRequested {}).into_iter().collect());
        self.submit(request).await?;
        let ended = self.until(|session| session.open_turns().all(|turn| !turn.cancelled).then_some(()));
        tokio::time::timeout(CANCEL_WAIT, ended).await.unwrap_or(Ok(()))?;
        self.engine.0.shell.end_background(self.id()).await;
        Ok(())
    }

    /// Cancels the session and removes its log and artifacts. The workspace is left as it is.
    pub async fn delete(&self) -> Result<(), Error> {
        match self.cancel().await {
            // A log that cannot be read can still be removed.
            Ok(()) | Err(Error::BrokenLog(_) | Error::Store(_)) => {}
            Err(error) => return Err(error),
        }
        self.engine.0.store.delete(self.id()).await?;
        self.engine.0.shell.forget(self.id());
        Ok(())
    }
}

fn resumed(turn: &Turn, delivery: Delivery) -> Event {
    Event::TurnResumed { message: turn.id().clone(), delivery }
}

fn accept(engine: &Engine, session: &Session, id: &MessageId, new: &NewMessage) -> Result<Vec<Event>, Error> {
    if let Some(turn) = session.turn(id) {
        return Ok(turn.held.then(|| resumed(turn, new.delivery)).into_iter().collect());
    }
    if session.open_turns().count() > MAX_QUEUED_MESSAGES {
        return Err(Error::QueueFull(MAX_QUEUED_MESSAGES));
    }
    let model = engine.choose_model(&session.setup.directory, new.model.clone().or_else(|| session.model.clone()))?;
    let mode = new.mode.unwrap_or(session.mode);
    Ok(vec![Event::MessageAccepted(Message {
        id: id.clone(),
        text: new.text.clone(),
        mode,
        model,
        delivery: new.delivery,
    })])
}

fn pending<'s>(session: &'s Session, id: &RequestId) -> Result<&'s Request, Error> {
    session.pending_requests().find(|request| request.id == *id).ok_or_else(|| match session.answer_to(id) {
        None => Error::NotFound("permission request"),
        Some(Answer::Expired) => Error::Expired,
        Some(_) => Error::AlreadyAnswered,
    })
}

fn close_request(session: &Session, id: &RequestId, answer: &Answer) -> Result<Vec<Event>, Error> {
    let request = pending(session, id)?;
    // Whoever answers wants the turn to go on.
    let held = session.current_turn().filter(|turn| turn.held);
    let mut events: Vec<_> = held.map(|turn| resumed(turn, Delivery::Acknowledged)).into_iter().collect();
    events.extend(request.close(answer.clone()));
    if *answer == Answer::AllowRule {
        let covered = session.pending_requests().filter(|other| other.id != *id && request.covers(other));
        events.extend(covered.flat_map(|other| other.close(Answer::AllowOnce)));
    }
    Ok(events)
}
