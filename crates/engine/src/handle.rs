//! A front end's handle to a session. Sending, answering, undo, forking and deleting have modules of their own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{Amendment, ArtifactId, Ending, Event, Mask, MessageId, Session, SessionId};
use sprag_store::Subscription;

use crate::log::SessionLog;
use crate::runner::SessionState;
use crate::{Engine, Error};

/// How long a cancel waits for the turn to end. The cancel stands even if it takes longer.
const CANCEL_WAIT: Duration = Duration::from_secs(15);
const MAX_AMENDMENT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct SessionHandle {
    pub(crate) engine: Engine,
    pub(crate) state: Arc<SessionState>,
    pub(crate) scope: Scope,
}

/// Where a session works, and for whom. Neither ever changes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) directory: String,
    pub(crate) principal: Option<String>,
}

impl SessionHandle {
    pub fn id(&self) -> &SessionId {
        &self.log().id
    }

    /// The workspace: an absolute path without symlinks.
    pub fn directory(&self) -> &str {
        &self.scope.directory
    }

    /// The name of the token that made the session.
    pub fn principal(&self) -> Option<&str> {
        self.scope.principal.as_deref()
    }

    /// Hides the secrets that the session's log never holds.
    pub fn mask(&self) -> Mask {
        self.log().mask(self.directory())
    }

    pub(crate) fn log(&self) -> &SessionLog {
        &self.state.log
    }

    /// Looks at the session as of one `seq`. Its turn waits meanwhile, so copy what you need and return.
    pub async fn inspect<T>(&self, look: impl FnOnce(&Session) -> T) -> Result<T, Error> {
        Ok(look(&*self.log().latest().await?))
    }

    /// As `inspect`, but content with any state from `seq` on, which usually spares a query.
    pub async fn inspect_from<T>(&self, seq: u64, look: impl FnOnce(&Session) -> T) -> Result<T, Error> {
        let session = self.log().lock().await?;
        if session.seq >= seq {
            return Ok(look(&session));
        }
        drop(session);
        self.inspect(look).await
    }

    /// The events after `seq`, and then whatever happens.
    pub fn subscribe(&self, after: u64) -> Subscription {
        self.engine.0.store.subscribe(self.id(), after)
    }

    pub fn artifact_path(&self, id: &ArtifactId) -> PathBuf {
        self.engine.0.store.artifact_dir(self.id()).join(id.as_str())
    }

    /// New rules apply from the next turn on.
    pub async fn amend(&self, amendment: Amendment) -> Result<(), Error> {
        if amendment == Amendment::default() {
            return Ok(());
        }
        self.log().append(vec![amended(amendment)?]).await
    }

    /// Ends the running turn and the queued ones, their subagents, and the background processes of them all.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.end(|session| {
            session.current_turn().map(|_| Event::CancelRequested { message: None }).into_iter().collect()
        })
        .await?;
        self.end_processes().await
    }

    /// Ends one turn, and leaves the others alone.
    pub async fn cancel_turn(&self, message: &MessageId) -> Result<(), Error> {
        let message = message.clone();
        self.end(move |session| match session.open_turns().enumerate().find(|(_, turn)| *turn.id() == message) {
            Some((0, _)) => vec![Event::CancelRequested { message: Some(message.clone()) }],
            Some((_, queued)) => queued.close(Ending::Cancelled),
            None => Vec::new(),
        })
        .await
    }

    async fn end(&self, request: impl Fn(&Session) -> Vec<Event> + Send + 'static) -> Result<(), Error> {
        self.submit(move |session| Ok(request(session))).await?;
        let ended = self.until(|session| session.open_turns().all(|turn| !turn.is_cancelled()).then_some(()));
        tokio::time::timeout(CANCEL_WAIT, ended).await.unwrap_or(Ok(()))
    }
}

/// The event for an amendment, unless that is too large.
pub(crate) fn amended(amendment: Amendment) -> Result<Event, Error> {
    if serde_json::to_vec(&amendment).is_ok_and(|json| json.len() > MAX_AMENDMENT_BYTES) {
        let most = MAX_AMENDMENT_BYTES >> 20;
        return Err(Error::invalid(format!("a title, rules and metadata take at most {most} MiB")));
    }
    Ok(Event::SessionAmended(amendment))
}
