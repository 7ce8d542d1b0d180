//! The updates of all sessions, in the order of the log.

use std::collections::{HashMap, VecDeque};

use sprag_core::{Batch, Interpreter, SessionId, Summary};
use sprag_store::{Query, Tail, TailEntry};

use crate::{Engine, Error};

/// Past this many sessions, the interpreters are dropped, and each is made again when it is next needed.
const MAX_SESSIONS: usize = 10_000;

/// It begins with what is in progress in each session that has work.
pub struct AllUpdates {
    engine: Engine,
    principal: Option<String>,
    tail: Tail,
    position: u64,
    /// The sessions that had work at position `busy_at`. One that has no event before then is joined there.
    busy: Vec<Summary>,
    busy_at: u64,
    /// `None` for another principal's session.
    sessions: HashMap<SessionId, Option<Interpreter>>,
    ready: VecDeque<(SessionId, Batch)>,
    /// Taken from the tail, and kept here until its session's interpreter is made.
    entry: Option<TailEntry>,
}

impl Engine {
    /// The updates of a principal's sessions, or of all, after a position in the log, or from now on.
    pub async fn updates(&self, principal: Option<String>, after: Option<u64>) -> Result<AllUpdates, Error> {
        let position = match after {
            Some(position) => position,
            None => self.position().await?,
        };
        let busy =
            self.all_sessions(Query { with_work: true, principal: principal.clone(), ..Query::default() }).await?;
        Ok(AllUpdates {
            engine: self.clone(),
            principal,
            tail: self.tail(position),
            position,
            busy,
            busy_at: self.position().await?,
            sessions: HashMap::new(),
            ready: VecDeque::new(),
            entry: None,
        })
    }
}

impl AllUpdates {
    /// The position of the last event that has been given out.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<(SessionId, Batch), Error> {
        loop {
            if let Some(ready) = self.ready.pop_front() {
                return Ok(ready);
            }
            if let Some(Summary { id, last_event_seq, .. }) = self.busy.last().filter(|_| self.position >= self.busy_at)
            {
                if !self.sessions.contains_key(id) {
                    self.join(&id.clone(), *last_event_seq).await?;
                }
                self.busy.pop();
                continue;
            }
            match &self.entry {
                None => self.entry = Some(self.tail.next().await?),
                Some(TailEntry::Stored { record, .. }) if !self.sessions.contains_key(&record.session_id) => {
                    let (id, seq) = (record.session_id.clone(), record.seq - 1);
                    self.join(&id, seq).await?;
                }
                Some(_) => self.interpret(),
            }
        }
    }

    async fn join(&mut self, id: &SessionId, seq: u64) -> Result<(), Error> {
        let session = async {
            let session = self.engine.session(id).await?;
            let is_visible = self.principal.is_none() || self.principal.as_deref() == session.principal();
            if is_visible { session.as_of(seq).await.map(Some) } else { Ok(None) }
        };
        let session = match session.await {
            Err(Error::NotFound(_) | Error::BrokenLog(_)) => None,
            session => session?,
        };
        if self.sessions.len() >= MAX_SESSIONS {
            self.sessions.clear();
        }
        self.ready.extend(session.as_ref().map(|it| (id.clone(), it.in_progress())));
        self.sessions.insert(id.clone(), session.as_ref().map(Interpreter::at));
        Ok(())
    }

    fn interpret(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        self.position = entry.position().unwrap_or(self.position);
        match entry {
            TailEntry::Stored { record, .. } => {
                let interpreter = self.sessions.get_mut(&record.session_id).and_then(Option::as_mut);
                if let Some(interpreter) = interpreter.filter(|interpreter| interpreter.seq() < record.seq) {
                    self.ready.push_back((record.session_id.clone(), interpreter.stored(record)));
                }
            }
            TailEntry::Live { session, live } => {
                if let Some(Some(interpreter)) = self.sessions.get_mut(&session) {
                    self.ready.push_back((session, interpreter.live(&live)));
                }
            }
            TailEntry::Deleted { session, .. } => drop(self.sessions.remove(&session)),
        }
    }
}
