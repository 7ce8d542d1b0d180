//! A session's log, as the steps of one turn use it.

use std::ops::Deref;

use sprag_core::{Event, Message, Session, Turn};

use crate::Error;
use crate::log::SessionLog;

#[derive(Clone, Copy)]
pub(crate) struct TurnLog<'a> {
    log: &'a SessionLog,
    /// The message that the turn answers.
    pub(crate) message: &'a Message,
}

impl Deref for TurnLog<'_> {
    type Target = SessionLog;

    fn deref(&self) -> &SessionLog {
        self.log
    }
}

impl<'a> TurnLog<'a> {
    pub(crate) fn new(log: &'a SessionLog, message: &'a Message) -> Self {
        Self { log, message }
    }

    pub(crate) fn turn<'s>(&self, session: &'s Session) -> Result<&'s Turn, Error> {
        session.turn(&self.message.id).ok_or(Error::NotFound("message"))
    }

    /// Looks at the session and the turn, as this process last saw them.
    pub(crate) async fn inspect<T>(&self, look: impl FnOnce(&Session, &Turn) -> T) -> Result<T, Error> {
        let session = self.lock().await?;
        Ok(look(&session, self.turn(&session)?))
    }

    /// Records nothing if a cancel or a deadline came meanwhile. Open calls are then closed with their turn.
    pub(crate) async fn record_unless_ending(&self, events: Vec<Event>) -> Result<(), Error> {
        self.record(|session| {
            Ok(if self.turn(session)?.pending_ending.is_some() { Vec::new() } else { events.clone() })
        })
        .await
    }
}
