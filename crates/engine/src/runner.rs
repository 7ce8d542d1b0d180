//! Takes ownership of a session while it has work, and runs its queued turns and undos.
//!
//! Any process may add a message, an answer or a cancel to the log. Only the owner acts on them.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sprag_config::Settings;
use sprag_core::{Event, MessageId, Problem, RecoveryContext, Session, Summary, describe};
use sprag_store::{Ownership, WaiterLock};
use tokio::sync::{Mutex, watch};

use crate::log::SessionLog;
use crate::{Error, SessionHandle, clock, rewind, turn};

/// How often a process with an interest in a session checks whether its owner has gone.
const OWNER_POLL: Duration = Duration::from_millis(100);
/// A full disk or a locked database may pass. After these waits, callers are told that their turn was interrupted.
const STORE_RETRY_WAITS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16)];
/// A server then takes the session over again after this long, since nobody else waits for acknowledged work.
const STORE_RESTART_WAIT: Duration = Duration::from_secs(10);

/// What this process keeps in memory for a session. All handles to the session share it.
pub(crate) struct SessionState {
    pub(crate) log: SessionLog,
    /// A subagent works with the settings that its parent's turn began with, since a command may have edited the files.
    pub(crate) inherited: parking_lot::Mutex<Option<Arc<Settings>>>,
    /// The arguments of typed commands that hold a secret, which the log has only masked.
    pub(crate) typed: parking_lot::Mutex<HashMap<MessageId, String>>,
    control: Mutex<Control>,
    /// Why the runner gave up, for those who wait on it.
    stopped_by: watch::Sender<Option<Arc<Problem>>>,
}

#[derive(Default)]
struct Control {
    ownership: Option<Ownership>,
    is_running: bool,
    /// Turns that were sent or resumed through this process, each with a lock that tells other processes so.
    wanted: HashMap<MessageId, WaiterLock>,
}

impl SessionState {
    pub(crate) fn new(log: SessionLog) -> Self {
        Self {
            log,
            inherited: None.into(),
            typed: Default::default(),
            control: Mutex::default(),
            stopped_by: watch::Sender::new(None),
        }
    }
}

impl SessionHandle {
    /// Records a caller's request and sees to it that somebody acts on it.
    pub(crate) async fn submit(
        &self,
        decide: impl FnMut(&Session) -> Result<Vec<Event>, Error> + Send + 'static,
    ) -> Result<(), Error> {
        self.submit_wanting(Vec::new(), decide).await
    }

    /// As `submit`, for a caller who waits for the `wanted` turns, so that a new owner resumes them.
    pub(crate) async fn submit_wanting(
        &self,
        wanted: Vec<MessageId>,
        decide: impl FnMut(&Session) -> Result<Vec<Event>, Error> + Send + 'static,
    ) -> Result<(), Error> {
        let this = self.clone();
        // A task of its own, so that a caller who hangs up cannot leave recorded work without a runner.
        let task = self.engine.0.tasks.spawn(async move {
            let mut control = this.state.control.lock().await;
            for message in wanted {
                if let Entry::Vacant(entry) = control.wanted.entry(message) {
                    let lock = this.engine.0.store.attend(this.id(), entry.key())?;
                    entry.insert(lock);
                }
            }
            let recorded = match this.try_own(&mut control).await {
                Ok(()) => this.log().record(decide).await,
                Err(error) => Err(error),
            };
            this.start_runner(&mut control);
            recorded
        });
        task.await?
    }

    /// It is not async, or the future of a subagent's runner would contain itself.
    fn start_runner(&self, control: &mut Control) {
        if !std::mem::replace(&mut control.is_running, true) {
            self.state.stopped_by.send_replace(None);
            self.engine.0.tasks.spawn(run(self.clone()));
        }
    }

    /// Holds the turns of a dead owner, so that they are not shown as running. Only a server starts work here.
    pub(crate) async fn notice_crash(&self) -> Result<Option<Summary>, Error> {
        let mut control = self.state.control.lock().await;
        if control.is_running {
            return Ok(None);
        }
        let Some(ownership) = self.engine.0.store.try_own(self.id())? else { return Ok(None) };
        drop(self.log().latest().await?);
        let holds = |session: &Session| {
            let mut events = self.recovery_events(session);
            events.retain(|event| matches!(event, Event::TurnHeld { .. }));
            Ok(events)
        };
        self.log().record(holds).await?;
        let summary = self.log().lock().await?.summary();
        // A runner that has just given up is not restarted just because somebody opened the session.
        if summary.has_work
            && self.engine.0.recovers_work.load(Ordering::Relaxed)
            && self.state.stopped_by.borrow().is_none()
        {
            drop(ownership);
            self.start_runner(&mut control);
        }
        Ok(Some(summary))
    }

    /// Waits for a state of the session, unless this process stops working on it first.
    pub(crate) async fn until<T>(&self, find: impl FnMut(&Session) -> Option<T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            found = self.log().until(find) => found,
            error = self.interruption() => Err(error),
        }
    }

    /// Completes if this process has to stop working on the session, as when its log cannot be written.
    pub async fn interruption(&self) -> Error {
        let mut stopped_by = self.state.stopped_by.subscribe();
        let stopped_by = stopped_by.wait_for(Option::is_some).await.ok().and_then(|stopped_by| stopped_by.clone());
        Error::Interrupted(stopped_by.map_or_else(|| "its runner has gone".into(), Problem::of))
    }

    async fn try_own(&self, control: &mut Control) -> Result<(), Error> {
        let ownership = match control.ownership {
            Some(_) => None,
            None => self.engine.0.store.try_own(self.id())?,
        };
        drop(self.log().latest().await?);
        if ownership.is_some() {
            self.log().record(|session| Ok(self.recovery_events(session))).await?;
            control.ownership = ownership;
        }
        Ok(())
    }

    fn recovery_events(&self, session: &Session) -> Vec<Event> {
        let open = session.open_turns().map(|turn| turn.id().clone());
        let wanted: Vec<_> = open.filter(|message| self.engine.0.store.has_waiter(self.id(), message)).collect();
        session.recovery_events(RecoveryContext {
            now: clock::now(),
            workspace_exists: Path::new(self.directory()).is_dir(),
            wanted: &wanted,
        })
    }
}

/// The task that works on a session until it has no more work, or the work has to stop.
async fn run(handle: SessionHandle) {
    let mut work = handle.engine.0.tasks.spawn(work_with_retries(handle.clone()));
    let mut is_transient = false;
    let stopped_by = tokio::select! {
        result = &mut work => match result.map_err(Error::from).flatten() {
            Ok(()) => return,
            Err(Error::NotFound(_)) => "the session was deleted".into(),
            Err(error) => {
                tracing::error!(session = %handle.id(), "stopped working: {}", describe(&error));
                is_transient = matches!(&error, Error::Store(error) if error.is_transient());
                Problem::of(error)
            }
        },
        () = handle.engine.0.stopping.cancelled() => {
            work.abort();
            let _ = work.await;
            "the engine is shutting down".into()
        }
    };
    let mut control = handle.state.control.lock().await;
    *control = Control::default();
    handle.state.stopped_by.send_replace(Some(Arc::new(stopped_by)));
    drop(control);
    let wait = handle.engine.0.stopping.run_until_cancelled(tokio::time::sleep(STORE_RESTART_WAIT));
    if is_transient && handle.engine.0.recovers_work.load(Ordering::Relaxed) && wait.await.is_some() {
        handle.start_runner(&mut *handle.state.control.lock().await);
    }
}

async fn work_with_retries(handle: SessionHandle) -> Result<(), Error> {
    let (mut failures, mut failed_at) = (0, 0);
    loop {
        let error = match work(&handle).await {
            Err(Error::Store(error)) => error,
            done => return done,
        };
        let seq = handle.log().lock().await.map_or(failed_at, |session| session.seq);
        failures = if seq == failed_at { failures + 1 } else { 0 };
        failed_at = seq;
        let Some(wait) = STORE_RETRY_WAITS.get(failures) else { return Err(Error::Store(error)) };
        tracing::warn!(session = %handle.id(), "cannot use the log, trying again in {wait:?}: {}", describe(&error));
        tokio::time::sleep(*wait).await;
    }
}

async fn work(handle: &SessionHandle) -> Result<(), Error> {
    loop {
        let mut control = handle.state.control.lock().await;
        handle.try_own(&mut control).await?;
        let session = handle.log().lock().await?;
        if !session.has_work() {
            *control = Control::default();
            return Ok(());
        }
        control.wanted.retain(|message, _| session.turn(message).is_some_and(|turn| turn.is_open()));
        let (is_owner, rewind) = (control.ownership.is_some(), session.rewinding.clone());
        drop((control, session));
        match (is_owner, rewind) {
            (false, _) => tokio::time::sleep(OWNER_POLL).await,
            (true, Some(rewind)) => rewind::apply(handle, rewind).await?,
            (true, None) => turn::run(handle).await?,
        }
    }
}
