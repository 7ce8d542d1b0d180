//! Takes ownership of a session while it has work, and runs its queued turns and undos.
//!
//! Any process may add a message, an answer or a cancel to the log. Only the owner acts on them.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use sprag_config::Settings;
use sprag_core::{Delivery, Event, MessageId, Problem, RecoveryContext, Session, SessionId, Summary, describe};
use sprag_store::{SessionLock, WaiterLock};
use tokio::sync::{Mutex, watch};

use crate::hooks::Transcript;
use crate::log::SessionLog;
use crate::wait::{Admitted, Wait};
use crate::{Error, SessionHandle, clock, rewind, turn};

/// How often a process with an interest in a session checks whether its owner has gone.
const OWNER_POLL: Duration = Duration::from_millis(100);
/// A full disk or a locked database may pass. After these waits, callers are told that their turn was interrupted.
const STORE_RETRY_WAITS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16)];
/// A server tries a session that it had to leave again after this long, since nobody else waits for acknowledged work.
/// The wait doubles each time.
const RESTART_WAIT: Duration = Duration::from_secs(10);
const MAX_RESTART_WAIT: Duration = Duration::from_secs(10 * 60);

/// What this process keeps in memory for a session. All handles to the session share it.
pub(crate) struct SessionState {
    pub(crate) log: SessionLog,
    /// A subagent works with the settings that its parent's turn began with, since a command may have edited the files.
    pub(crate) inherited: parking_lot::Mutex<Option<Arc<Settings>>>,
    /// The arguments of typed commands that hold a secret, which the log has only masked.
    pub(crate) typed: parking_lot::Mutex<HashMap<MessageId, String>>,
    /// The jobs that this process watches.
    pub(crate) watched_jobs: parking_lot::Mutex<std::collections::HashSet<u32>>,
    pub(crate) transcript: parking_lot::Mutex<Transcript>,
    control: Mutex<Control>,
    /// Why the runner gave up, for those who wait on it.
    stopped_by: watch::Sender<Option<Arc<Problem>>>,
    /// How often the runner has given up since a turn last went on.
    restarts: AtomicU32,
}

#[derive(Default)]
struct Control {
    ownership: Option<SessionLock>,
    /// The turn that the last owner left running. It is resumed only once this process is known to be able to.
    left_running: Option<MessageId>,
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
            watched_jobs: Default::default(),
            transcript: Default::default(),
            control: Mutex::default(),
            stopped_by: watch::Sender::new(None),
            restarts: 0.into(),
        }
    }

    pub(crate) fn has_runner(&self) -> bool {
        self.stopped_by.borrow().is_some() || self.control.try_lock().is_ok_and(|control| control.is_running)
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
            if this.is_left_to_worker().await? {
                return this.record_for_worker(decide).await;
            }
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
            self.log().keep_loaded();
            self.engine.0.tasks.spawn(run(self.clone()));
        }
    }

    /// Holds the turns of a dead owner, so that they are not shown as running. Only a server starts work here.
    /// `None` if the session has an owner.
    pub(crate) async fn notice_crash(&self) -> Result<Option<Summary>, Error> {
        let mut control = self.state.control.lock().await;
        if control.is_running {
            return Ok(None);
        }
        let Some(ownership) = self.engine.0.store.try_own(self.id())? else { return Ok(None) };
        // What a task's worker has left is for the next worker.
        if let Some(session) = Some(self.log().latest().await?).filter(|session| session.setup.task.is_some()) {
            return Ok(Some(session.summary()));
        }
        self.hold_left_turns().await?;
        let session = self.log().lock().await?;
        // An awaited turn that is still due has a live caller, whose own process takes it over.
        let due = session.open_turns().find(|turn| turn.is_due() && !turn.is_cancelled());
        let is_ours = session.has_work() && due.is_none_or(|turn| turn.message.delivery == Delivery::Acknowledged);
        let summary = session.summary();
        drop((session, ownership));
        // A runner that has just given up is not restarted just because somebody opened the session.
        let may_start = self.engine.0.recovers_work.load(Ordering::Relaxed) && self.state.stopped_by.borrow().is_none();
        if is_ours && may_start && !self.is_called_by(summary.parent.as_ref()).await? {
            self.start_runner(&mut control);
        }
        Ok(Some(summary))
    }

    /// A subagent goes on only through its parent's call, since the parent may turn out to be held or cancelled.
    async fn is_called_by(&self, parent: Option<&SessionId>) -> Result<bool, Error> {
        let Some(parent) = parent else { return Ok(false) };
        let Some(parent) = self.engine.0.store.summary(parent).await? else { return Ok(false) };
        let calls = |parent: &Session| parent.open_calls().any(|call| call.subagent() == Some(self.id()));
        self.engine.handle(&parent).inspect(calls).await
    }

    /// Whether the last owner left this turn running, and it has not been resumed since.
    pub(crate) async fn was_left_running(&self, message: &MessageId) -> bool {
        self.state.control.lock().await.left_running.as_ref() == Some(message)
    }

    pub(crate) async fn note_resumed(&self) {
        self.state.control.lock().await.left_running = None;
        self.state.restarts.store(0, Ordering::Relaxed);
    }

    /// Whether the message was sent or resumed through this process.
    pub(crate) async fn is_wanted(&self, message: &MessageId) -> bool {
        self.state.control.lock().await.wanted.contains_key(message)
    }

    /// Waits for a state of the session, unless this process stops working on it first.
    pub async fn until<T>(&self, find: impl FnMut(&Session) -> Option<T>) -> Result<T, Error> {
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
            control.left_running = self.hold_left_turns().await?;
            control.ownership = ownership;
        }
        Ok(())
    }

    /// Holds the turns that must wait for their callers. Returns the started turn that is to be resumed, if there is one.
    async fn hold_left_turns(&self) -> Result<Option<MessageId>, Error> {
        let mut resumed = None;
        let holds = |session: &Session| {
            let open = session.open_turns().map(|turn| turn.id().clone());
            let wanted: Vec<_> = open.filter(|message| self.engine.0.store.has_waiter(self.id(), message)).collect();
            let workspace_exists = Path::new(self.directory()).is_dir();
            let mut events =
                session.recovery_events(RecoveryContext { now: clock::now(), workspace_exists, wanted: &wanted });
            resumed = None;
            events.retain(|event| {
                let Event::TurnResumed { message, .. } = event else { return true };
                resumed = Some(message.clone());
                false
            });
            Ok(events)
        };
        self.log().record(holds).await.map(|()| resumed)
    }

    /// Keeps the session without a descriptor, except for callers who wait.
    async fn close_locks(&self) -> Result<(), Error> {
        let mut control = self.state.control.lock().await;
        let session = self.log().lock().await?;
        control.wanted.retain(|id, _| session.turn(id).is_some_and(|turn| turn.message.delivery == Delivery::Awaited));
        control.wanted.shrink_to_fit();
        if let Some(lock) = &mut control.ownership {
            self.engine.0.store.close_lock(lock)?;
        }
        Ok(())
    }
}

/// The task that works on a session until it has no more work, or the work has to stop.
async fn run(handle: SessionHandle) {
    let (engine, mut admitted) = (&handle.engine.0, None);
    let error = loop {
        // A task of its own, whose memory is freed while the turn waits.
        let mut work = engine.tasks.spawn(work_with_retries(handle.clone(), admitted.take()));
        let worked = match engine.stopping.run_until_cancelled(&mut work).await {
            Some(result) => result.map_err(Error::from).flatten(),
            None => {
                work.abort();
                let _ = work.await;
                break None;
            }
        };
        drop(work);
        match worked {
            Ok(None) => return,
            Ok(Some(wait)) => match engine.stopping.run_until_cancelled(wait.unloaded(handle.log(), engine)).await {
                Some(outcome) => admitted = outcome.map(Box::new),
                None => break None,
            },
            Err(error) => break Some(error),
        }
    };
    Box::pin(give_up(&handle, error)).await;
}

/// Lets go of the session, and tells those who wait why. `None` stands for the engine's shutdown.
async fn give_up(handle: &SessionHandle, error: Option<Error>) {
    let (engine, state, mut may_pass) = (&handle.engine.0, &handle.state, false);
    let stopped_by = match error {
        None => "the engine is shutting down".into(),
        Some(Error::NotFound(_)) => "the session was deleted".into(),
        Some(error @ (Error::Setup(_) | Error::Settings(_) | Error::Untrusted(_))) => {
            tracing::warn!(session = %handle.id(), "leaving its turn until this process or another can serve it: {error}");
            may_pass = true;
            Problem::of(error)
        }
        Some(error) => {
            tracing::error!(session = %handle.id(), "stopped working: {}", describe(&error));
            may_pass = matches!(&error, Error::Store(error) if error.is_transient());
            // The wait for a disk does not grow.
            state.restarts.store(0, Ordering::Relaxed);
            Problem::of(error)
        }
    };
    let mut control = state.control.lock().await;
    *control = Control::default();
    state.stopped_by.send_replace(Some(Arc::new(stopped_by)));
    if !may_pass || !engine.recovers_work.load(Ordering::Relaxed) {
        return;
    }
    state.log.unload().await;
    drop(control);
    let factor = 2u32.saturating_pow(state.restarts.fetch_add(1, Ordering::Relaxed));
    let wait = tokio::time::sleep(RESTART_WAIT.saturating_mul(factor).min(MAX_RESTART_WAIT));
    if engine.stopping.run_until_cancelled(wait).await.is_some() {
        state.stopped_by.send_replace(None);
        state.log.keep_loaded();
        Box::pin(handle.engine.take_over(handle.id().clone())).await;
    }
}

/// Returns when the session has no more work, or has a turn that is to wait unloaded.
async fn work_with_retries(
    handle: SessionHandle,
    mut admitted: Option<Box<Admitted>>,
) -> Result<Option<Box<Wait>>, Error> {
    let (mut failures, mut failed_at) = (0, 0);
    loop {
        let error = match work(&handle, admitted.take()).await {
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

async fn work(handle: &SessionHandle, mut admitted: Option<Box<Admitted>>) -> Result<Option<Box<Wait>>, Error> {
    loop {
        let mut control = handle.state.control.lock().await;
        if control.ownership.as_mut().map(SessionLock::reopen).transpose()? == Some(false) {
            (control.ownership, admitted) = (None, None);
        }
        handle.try_own(&mut control).await?;
        let session = handle.log().lock().await?;
        if !session.has_work() {
            *control = Control::default();
            return Ok(None);
        }
        control.wanted.retain(|message, _| session.turn(message).is_some_and(|turn| turn.is_open()));
        let (is_owner, rewind) = (control.ownership.is_some(), session.rewinding.clone());
        drop((control, session));
        match (is_owner, rewind) {
            (false, _) => tokio::time::sleep(OWNER_POLL).await,
            (true, Some(rewind)) => rewind::apply(handle, rewind).await?,
            (true, None) => {
                if let Some(wait) = turn::run(handle, admitted.take()).await? {
                    return handle.close_locks().await.map(|()| Some(wait));
                }
            }
        }
    }
}
