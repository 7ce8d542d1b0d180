//! One session's log together with its fold. All changes to a session go through `SessionLog::record`,
//! which masks them.

use std::cell::OnceCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sprag_config::{Environment, Secrets};
use sprag_core::{Event, Intent, Mask, Millis, ProjectId, Record, Session, SessionId, Setup, TaskId};
use sprag_process::descriptors::retry_in_shortage;
use sprag_process::shortage;
use sprag_store::{Append, Store, StoreError};
use tokio::sync::{Mutex, MutexGuard};

use crate::observer::Observer;
use crate::{Error, clock};

/// How often a decision is taken again because another process wrote first.
const MAX_CONFLICTS: usize = 100;

pub(crate) struct SessionLog {
    pub(crate) id: SessionId,
    store: Store,
    observer: Observer,
    env: Arc<Environment>,
    /// The secrets of the running turn. Without a turn, they are gathered when they are needed.
    pub(crate) secrets: parking_lot::Mutex<Option<Secrets>>,
    /// `None` until loaded, and whenever it may be ahead of the log.
    session: Mutex<Option<Box<Session>>>,
    /// The session is read again for each look, instead of staying in memory.
    is_unloaded: AtomicBool,
}

pub(crate) struct SessionGuard<'a> {
    log: &'a SessionLog,
    session: MutexGuard<'a, Option<Box<Session>>>,
}

impl SessionGuard<'_> {
    async fn catch_up(&mut self) -> Result<(), Error> {
        match &mut *self.session {
            Some(session) => self.log.catch_up(session).await,
            None => Ok(()),
        }
    }
}

impl Deref for SessionGuard<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_ref().expect("a guard is made only for a loaded session")
    }
}

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        self.session.take_if(|_| self.log.is_unloaded.load(Ordering::Relaxed));
    }
}

impl SessionLog {
    pub(crate) fn new(id: SessionId, store: Store, observer: Observer, env: Arc<Environment>) -> Self {
        Self { id, store, observer, env, secrets: None.into(), session: Mutex::new(None), is_unloaded: false.into() }
    }

    /// Does nothing if the log has been begun already.
    pub(crate) async fn begin(&self, setup: Setup, events: Vec<Event>) -> Result<(), Error> {
        let events = self.masked(&self.folder_to_mask(&setup), events).await?;
        let (now, created) = (clock::now(), Event::SessionCreated(Box::new(setup)));
        let (session, append) = beginning(&self.id, [created].into_iter().chain(events).map(|event| (now, event)))?;
        let mut slot = self.session.lock().await;
        match self.store.append(append).await {
            Ok(()) => *slot = Some(session.into()),
            Err(StoreError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// The session as this process last saw it.
    pub(crate) async fn lock(&self) -> Result<SessionGuard<'_>, Error> {
        let mut slot = self.session.lock().await;
        *slot = Some(self.take_or_load(&mut slot).await?);
        Ok(SessionGuard { log: self, session: slot })
    }

    /// The session with whatever other processes have added.
    pub(crate) async fn latest(&self) -> Result<SessionGuard<'_>, Error> {
        let mut guard = self.lock().await?;
        guard.catch_up().await?;
        Ok(guard)
    }

    /// Frees the session's memory, now and after each look, until `keep_loaded`.
    pub(crate) async fn unload(&self) {
        self.is_unloaded.store(true, Ordering::Relaxed);
        *self.session.lock().await = None;
    }

    pub(crate) fn keep_loaded(&self) {
        self.is_unloaded.store(false, Ordering::Relaxed);
    }

    /// Commits the events that `decide` returns, provided that the session is still the one it was shown.
    pub(crate) async fn record(&self, decide: impl FnMut(&Session) -> Result<Vec<Event>, Error>) -> Result<(), Error> {
        self.record_with_next(decide, |_| None).await
    }

    /// `next` is shown the session after those events, and may add one more to their commit.
    pub(crate) async fn record_with_next(
        &self,
        mut decide: impl FnMut(&Session) -> Result<Vec<Event>, Error>,
        next: impl Fn(&Session) -> Option<Event>,
    ) -> Result<(), Error> {
        let mut slot = self.session.lock().await;
        for _ in 0..MAX_CONFLICTS {
            let mut session = self.take_or_load(&mut slot).await?;
            let events = match decide(&session) {
                Ok(events) if !events.is_empty() => self.masked(&self.folder_to_mask(&session.setup), events).await?,
                nothing => {
                    *slot = Some(session);
                    return nothing.map(drop);
                }
            };
            let (mut records, now) = (Vec::new(), clock::now());
            for event in events {
                records.push(session.apply_next(event, now)?);
            }
            if let Some(event) = next(&session) {
                records.push(session.apply_next(event, clock::now())?);
            }
            match self.store.append(append_of(&session, records.clone())).await {
                Err(StoreError::Conflict) => continue,
                result => result?,
            }
            self.observer.notify(&session, &records);
            *slot = Some(session);
            return Ok(());
        }
        Err(Error::Busy)
    }

    /// Commits events that stay valid whatever another process adds meanwhile.
    pub(crate) async fn append(&self, events: Vec<Event>) -> Result<(), Error> {
        self.record(|_| Ok(events.clone())).await
    }

    /// Waits for a state of the session, whichever process brings it about.
    pub(crate) async fn until<T>(&self, mut find: impl FnMut(&Session) -> Option<T>) -> Result<T, Error> {
        let mut watch = self.store.watch(&self.id);
        let mut session = self.lock().await?;
        loop {
            if let Some(found) = find(&session) {
                return Ok(found);
            }
            let seq = session.seq;
            drop(session);
            watch.beyond(seq).await;
            session = self.lock().await?;
            if session.seq == seq {
                session.catch_up().await?;
            }
        }
    }

    async fn take_or_load(&self, slot: &mut Option<Box<Session>>) -> Result<Box<Session>, Error> {
        if let Some(session) = slot.take() {
            return Ok(session);
        }
        let page = self.store.read(&self.id, 0).await?;
        let (first, rest) = page.split_first().ok_or(Error::NotFound("session"))?;
        let mut session = Box::new(Session::begin(first)?);
        rest.iter().try_for_each(|record| session.apply(record))?;
        self.catch_up(&mut session).await?;
        Ok(session)
    }

    async fn catch_up(&self, session: &mut Session) -> Result<(), Error> {
        let last = self.store.summary(&self.id).await?.ok_or(Error::NotFound("session"))?.last_event_seq;
        while session.seq < last {
            let page = self.store.read(&self.id, session.seq).await?;
            if page.is_empty() {
                return Err(Error::NotFound("session"));
            }
            page.iter().try_for_each(|record| session.apply(record))?;
        }
        Ok(())
    }

    pub(crate) fn mask(&self, directory: &str) -> Mask {
        let secrets = self.secrets.lock().clone();
        secrets.unwrap_or_else(|| crate::secrets_in(directory.as_ref(), &self.env)).mask(directory.as_ref())
    }

    /// Outside of a turn, a task's checkout may not exist, and only the user's folder is sure to have its secrets.
    fn folder_to_mask(&self, setup: &Setup) -> String {
        if self.secrets.lock().is_some() {
            setup.directory.clone()
        } else {
            crate::settings_folder(&setup.directory, setup.task.as_deref())
        }
    }

    /// An incomplete mask would hide all of their text for good, so it waits for a whole one, or fails.
    async fn masked(&self, directory: &str, mut events: Vec<Event>) -> Result<Vec<Event>, Error> {
        let hide = || {
            let (mask, nothing) = (OnceCell::new(), Mask::default());
            let read = || shortage::check(|| self.mask(directory));
            events.iter_mut().for_each(|event| event.hide(|| mask.get_or_init(read).as_ref().unwrap_or(&nothing)));
            mask.into_inner().transpose()
        };
        retry_in_shortage(hide).await.map_err(|_| Error::Overloaded)?;
        Ok(events)
    }
}

/// A new log, from its `SessionCreated` on: the session that it makes, and what stores it.
pub(crate) fn beginning(
    id: &SessionId,
    timeline: impl Iterator<Item = (Millis, Event)>,
) -> Result<(Session, Append), Error> {
    let record = |(seq, (created_at, event))| Arc::new(Record { session_id: id.clone(), seq, event, created_at });
    let records: Vec<_> = (1..).zip(timeline).map(record).collect();
    let mut session = Session::begin(&records[0])?;
    records[1..].iter().try_for_each(|record| session.apply(record))?;
    let append = append_of(&session, records);
    Ok((session, append))
}

pub(crate) fn append_of(session: &Session, records: Vec<Arc<Record>>) -> Append {
    let events = || records.iter().map(|record| &record.event);
    let (keys, sync) =
        (events().flat_map(|event| keys_of(session, event)).collect(), events().any(Event::must_survive_power_loss));
    Append { summary: session.summary_with(sprag_tools::title_of), records, keys, sync }
}

/// The ids that clients use without naming the session.
fn keys_of(session: &Session, event: &Event) -> Vec<String> {
    match event {
        Event::SessionCreated(setup) if session.task.is_some() => {
            setup.task.iter().map(|task| task_key(&setup.project_id, &task.id)).collect()
        }
        Event::SessionImported { origin } => vec![import_key(&session.setup.project_id, origin)],
        Event::PermissionAsked(request) => vec![request.id.to_string()],
        Event::CallStarted { intent: Intent::Question { id, .. }, .. } | Event::ElicitationOpened { id, .. } => {
            vec![id.to_string()]
        }
        Event::CallFinished { outcome, .. } | Event::JobEnded { outcome, .. } => {
            outcome.artifacts().map(ToString::to_string).collect()
        }
        _ => Vec::new(),
    }
}

/// Finds a project's copy of a session for as long as that copy exists.
pub(crate) fn import_key(project: &ProjectId, origin: &SessionId) -> String {
    format!("import {project} {origin}")
}

/// Finds a task's session. Some file systems could not tell apart ids that differ only in case.
pub(crate) fn task_key(project: &ProjectId, task: &TaskId) -> String {
    format!("task {project} {}", task.as_str().to_lowercase())
}
