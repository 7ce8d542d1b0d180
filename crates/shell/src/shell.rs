//! The engine's side: launches a supervisor or finds the one that is there, and collects its report.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, mem, slice};

use parking_lot::Mutex;
use sprag_core::{CallId, Mask, SessionId};
use sprag_process::descriptors::retry_in_shortage;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::git_guard::GitGuard;
use crate::output::{self, LiveOutput};
use crate::protocol::{Request, SupervisorSocket};
use crate::spool::{CallFiles, Record, State, Status, create_pipe};
use crate::{
    Background, CommandResult, End, Sandbox, Scope, ShellCommand, ShellError, confinement, processes, supervisor,
};

/// How often live output is passed on, and how often a supervisor of an earlier engine is looked at.
const TICK: Duration = Duration::from_millis(50);
/// The longer a command has been silent, the less often, down to this. A thousand silent commands then cost little.
const LONGEST_TICK: Duration = Duration::from_millis(500);
/// How often a supervisor that was asked to end is looked at.
const ENDING_TICK: Duration = Duration::from_millis(5);
/// Supervisors that wait for their session's next command. Past this many, the one that has waited longest ends,
/// unless its session has background processes: only its commands can reach those.
const MAX_SPARES: usize = 16;
/// How long a supervisor may take, after a call is over, to say whether it will serve another.
const READY_WAIT: Duration = Duration::from_secs(1);
/// For one call. A supervisor that dies before its claim, as a spare may have long ago, has run nothing and is replaced.
const MAX_LAUNCHES: usize = 3;

/// Runs each call's script at most once, whichever processes die meanwhile.
#[derive(Debug)]
pub struct Shell {
    pub(crate) spool: PathBuf,
    program: PathBuf,
    /// The calls that `run` has taken up and not reported.
    unfinished: Mutex<BTreeSet<CallFiles>>,
    /// Collected calls whose supervisors stayed on for background children.
    background: Mutex<BTreeSet<CallFiles>>,
    spares: Mutex<Vec<(SessionId, SupervisorSocket)>>,
}

impl Shell {
    /// `program` must call [`supervise_if_asked`](crate::supervise_if_asked) before anything else.
    pub fn new(spool_dir: PathBuf, program: PathBuf) -> Self {
        Self {
            spool: spool_dir,
            program,
            unfinished: Mutex::default(),
            background: Mutex::default(),
            spares: Mutex::default(),
        }
    }

    /// The running program. On Linux the path holds even after an upgrade has replaced or removed the file.
    pub fn this_program() -> PathBuf {
        let link = PathBuf::from("/proc/self/exe");
        if cfg!(target_os = "linux") { link } else { std::env::current_exe().unwrap_or(link) }
    }

    /// The words to put before a program and its arguments, so that it runs inside the sandbox.
    pub fn confinement(&self, sandbox: &Sandbox) -> io::Result<Vec<OsString>> {
        confinement::words(&self.program, sandbox)
    }

    /// Notes that a call has not begun, unless something else is known of it. Do this before recording its start, and
    /// never after.
    pub async fn reserve(&self, session: &SessionId, call: &CallId) -> Result<(), ShellError> {
        let call_files = CallFiles::new(&self.spool, session, call);
        retry_in_shortage(|| Record::reserve(&call_files)).await.map_err(|error| ShellError::Start {
            reason: format!("cannot write {}: {error}", call_files.record().display()),
        })
    }

    /// Runs a reserved command, or joins the run that an earlier engine began, or repeats the report of one that is over.
    /// Any other command may have run, so its end is unknown.
    ///
    /// Dropping the future leaves the command running. `cancel` ends all of its processes, or keeps it from starting.
    pub async fn run(
        &self,
        command: ShellCommand,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<CommandResult, ShellError> {
        let report = self.run_or_leave(command, None, on_output, cancel).await?;
        Ok(report.expect("a command is left running only if it may go to the background"))
    }

    /// As `run`, but returns `None` once the command has gone to the `background`. See [`collect`](Self::collect).
    pub async fn run_or_leave(
        &self,
        command: ShellCommand,
        background: Option<Background>,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<Option<CommandResult>, ShellError> {
        let call_files = CallFiles::new(&self.spool, &command.session, &command.call);
        let mut live = LiveOutput::new(call_files.output());
        let mut forward_output = || live.next_piece().map(|piece| on_output(&piece)).is_some();
        self.unfinished.lock().insert(call_files.clone());
        let status = self.wait_for_status(&command, background, &call_files, &mut forward_output, cancel).await;
        self.unfinished.lock().remove(&call_files);
        let Some(status) = status? else { return Ok(None) };
        while forward_output() {}

        if cancel.is_cancelled() {
            end_all(BTreeSet::from([call_files.clone()])).await;
        }
        self.report(call_files, status, command.mask, command.artifact, command.sandbox).await.map(Some)
    }

    pub(crate) async fn report(
        &self,
        call_files: CallFiles,
        status: Status,
        mask: Mask,
        artifact: PathBuf,
        sandbox: Option<Sandbox>,
    ) -> Result<CommandResult, ShellError> {
        if call_files.is_supervised() {
            let mut background = self.background.lock();
            background.retain(CallFiles::is_supervised);
            background.insert(call_files.clone());
        }
        let spooled = call_files.output();
        if status.total_bytes > 0 {
            // The result is known, and must not be lost to a passing shortage.
            let _ = retry_in_shortage(|| fs::File::open(&spooled)).await;
        }
        let report = move || output::report(status, &spooled, &mask, &artifact, sandbox.as_ref());
        tokio::task::spawn_blocking(report)
            .await
            .map_err(|error| ShellError::file(call_files.output())(error.into()))?
    }

    /// Ends every process that the sessions' commands have, whichever engine started them, and waits for that.
    pub async fn end_processes(&self, sessions: &[SessionId]) {
        self.end_processes_except(sessions, &[]).await;
    }

    pub async fn end_processes_except(&self, sessions: &[SessionId], spared: &[CallId]) {
        self.spares.lock().retain(|(owner, _)| !sessions.contains(owner));
        let mut calls = self.calls_of(sessions).await;
        calls.retain(|call_files| !call_files.is_among(spared));
        end_all(calls).await;
    }

    /// As `end_processes_except`, but also leaves the commands that are still running.
    pub async fn end_background(&self, sessions: &[SessionId], spared: &[CallId]) {
        let mut calls = self.calls_of(sessions).await;
        calls.retain(|call_files| !call_files.is_running() && !call_files.is_among(spared));
        end_all(calls).await;
    }

    /// Ends the processes of some of a session's commands, and waits for that. Returns whether there were any.
    pub async fn end_calls(&self, session: &SessionId, is_meant: impl Fn(&CallId) -> bool) -> bool {
        let mut calls = self.calls_of(slice::from_ref(session)).await;
        calls.retain(|call_files| call_files.call().is_some_and(|call| is_meant(&call)) && call_files.is_supervised());
        let any = !calls.is_empty();
        end_all(calls).await;
        any
    }

    /// Ends the commands whose `run` was dropped, and what `shutdown` ends. Their records stay for the next engine.
    pub async fn interrupt(&self) {
        let unfinished = mem::take(&mut *self.unfinished.lock());
        self.background.lock().extend(unfinished);
        self.shutdown().await;
    }

    /// Ends the background children of the calls that this shell reported. Unfinished commands run on.
    pub async fn shutdown(&self) {
        self.spares.lock().clear();
        let background = mem::take(&mut *self.background.lock());
        end_all(background).await;
    }

    /// Lets the background children that there are by now outlive `shutdown`.
    pub fn keep_background(&self) {
        self.background.lock().clear();
    }

    /// The sessions that have a command on record.
    pub fn sessions(&self) -> Vec<SessionId> {
        let names = std::fs::read_dir(&self.spool).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let sessions: BTreeSet<_> = names.filter_map(|name| name.to_str()?.split_once('@')?.0.parse().ok()).collect();
        sessions.into_iter().collect()
    }

    /// Whether any of the session's commands may still have a process, whichever engine started it.
    pub fn has_processes(&self, session: &SessionId) -> bool {
        let calls = CallFiles::all_of(&self.spool, slice::from_ref(session));
        !calls.is_ok_and(|calls| !calls.iter().any(CallFiles::is_supervised))
    }

    /// Removes what is kept of the session's calls. Their reports must be safe elsewhere.
    pub fn forget(&self, session: &SessionId) {
        self.forget_except(session, |_| false);
    }

    pub fn forget_except(&self, session: &SessionId, is_kept: impl Fn(&CallId) -> bool) {
        // What stays now goes with the session's next turn, or with the session.
        let Ok(calls) = CallFiles::all_of(&self.spool, slice::from_ref(session)) else { return };
        // Only commands in the same scope can reach what is still running.
        let is_needed =
            |socket: &SupervisorSocket| socket.scope.is_some() && calls.iter().any(CallFiles::is_supervised);
        self.spares.lock().retain(|(owner, socket)| owner != session || is_needed(socket));
        calls
            .iter()
            .filter(|call_files| !call_files.call().is_some_and(|call| is_kept(&call)))
            .for_each(CallFiles::clear);
    }

    /// A spool that cannot be listed at all leads to no supervisor.
    async fn calls_of(&self, sessions: &[SessionId]) -> BTreeSet<CallFiles> {
        retry_in_shortage(|| CallFiles::all_of(&self.spool, sessions)).await.unwrap_or_default()
    }

    /// `None` if the command has gone to the background.
    async fn wait_for_status(
        &self,
        command: &ShellCommand,
        background: Option<Background>,
        call_files: &CallFiles,
        forward_output: &mut (impl FnMut() -> bool + Send),
        cancel: &CancellationToken,
    ) -> Result<Option<Status>, ShellError> {
        let open = || retry_in_shortage(|| Record::open(call_files));
        let mut record = match open().await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Some(abandoned(call_files.clone()).await));
            }
            record => record.map_err(ShellError::file(call_files.record()))?,
        };
        let (mut launched, mut launches, mut printed_at) = (None::<SupervisorSocket>, 0, Instant::now());
        loop {
            let state = record.state().map_err(ShellError::file(call_files.record()))?;
            let may_leave = background.is_some() && !cancel.is_cancelled();
            if may_leave && record.went_to_background().map_err(ShellError::file(call_files.record()))? {
                self.keep_if_ready(&command.session, launched).await;
                return Ok(None);
            }
            match state {
                State::Finished(status) => {
                    self.keep_if_ready(&command.session, launched).await;
                    return Ok(Some(status));
                }
                State::Abandoned => return Ok(Some(abandoned(call_files.clone()).await)),
                State::Unclaimed if cancel.is_cancelled() => {
                    let status = Status::unsupervised(End::NotStarted, 0);
                    return record
                        .finish(status.clone())
                        .map(|()| Some(status))
                        .map_err(ShellError::file(call_files.record()));
                }
                State::Unclaimed => match launched.take().filter(|_| launches == MAX_LAUNCHES) {
                    Some(socket) => return Err(self.start_error(socket).await),
                    None => {
                        let unlocked = open().await.map_err(ShellError::file(call_files.record()))?;
                        launched = Some(
                            self.launch(command, background, call_files, mem::replace(&mut record, unlocked)).await?,
                        );
                        launches += 1;
                    }
                },
                State::Running => {}
            }
            let cancelled = cancel.is_cancelled();
            if cancelled {
                // It is asked again at the next tick.
                let _ = call_files.ask_to_end();
            }
            let tick = if cancelled { TICK } else { (printed_at.elapsed() / 10).clamp(TICK, LONGEST_TICK) };
            tokio::select! {
                Some(()) = async { launched.as_mut()?.done().await } => {}
                () = cancel.cancelled(), if !cancelled => {}
                () = sleep(tick) => if forward_output() {
                    printed_at = Instant::now();
                },
            }
        }
    }

    /// Hands the locked record to the session's spare supervisor, or else to a new one.
    async fn launch(
        &self,
        command: &ShellCommand,
        background: Option<Background>,
        call_files: &CallFiles,
        record: Record,
    ) -> Result<SupervisorSocket, ShellError> {
        let control = retry_in_shortage(|| create_pipe(&call_files.control())).await.map_err(|error| {
            ShellError::Start { reason: format!("cannot make {}: {error}", call_files.control().display()) }
        })?;
        let scope = command.sandbox.as_ref().and_then(|sandbox| sandbox.scope.as_ref());
        let socket = match self.take_spare(&command.session, scope) {
            Some(spare) => Ok(spare),
            None => retry_in_shortage(|| SupervisorSocket::to_new_supervisor(&self.program, scope)).await,
        };
        let mut socket = socket.map_err(|error| ShellError::Start {
            reason: format!("cannot run {} to supervise it: {error}", self.program.display()),
        })?;
        // After a failure the call is still unclaimed, which the caller sees.
        let _ = socket.send(&Request::of(command, background, call_files), record, control).await;
        call_files.create_output();
        Ok(socket)
    }

    async fn start_error(&self, mut socket: SupervisorSocket) -> ShellError {
        socket.done().await;
        let program = self.program.display();
        let no_message = || format!("{program} ended without supervising it; it must call `supervise_if_asked` first");
        ShellError::Start { reason: socket.error_message().unwrap_or_else(no_message) }
    }

    fn take_spare(&self, session: &SessionId, scope: Option<&Scope>) -> Option<SupervisorSocket> {
        let mut spares = self.spares.lock();
        let index = spares.iter().position(|(owner, socket)| owner == session && socket.scope.as_ref() == scope)?;
        Some(spares.remove(index).1)
    }

    async fn keep_if_ready(&self, session: &SessionId, launched: Option<SupervisorSocket>) {
        let Some(mut socket) = launched else { return };
        let _ = tokio::time::timeout(READY_WAIT, socket.done()).await;
        socket.if_ready().into_iter().for_each(|socket| self.keep_spare(session, socket));
    }

    fn keep_spare(&self, session: &SessionId, socket: SupervisorSocket) {
        let background = self.background.lock();
        let is_needed = |owner: &SessionId| background.iter().any(|call_files| call_files.is_of(owner));
        let mut spares = self.spares.lock();
        let excess = (spares.len() + 1).saturating_sub(MAX_SPARES);
        spares.extract_if(.., |(owner, _)| !is_needed(owner)).take(excess).for_each(drop);
        spares.push((session.clone(), socket));
    }
}

/// With nobody left to enforce its timeout, what remains of the command is killed.
pub(crate) async fn abandoned(call_files: CallFiles) -> Status {
    let total_bytes = fs::metadata(call_files.output()).map_or(0, |spooled| spooled.len());
    let runtime = tokio::runtime::Handle::current();
    let clean_up = move || {
        runtime.block_on(sprag_process::descriptors::wait_for_room());
        processes::kill_strays(&call_files);
        runtime.block_on(retry_in_shortage(|| GitGuard::put_back_abandoned(&call_files)))
    };
    let _ = tokio::task::spawn_blocking(clean_up).await;
    Status::unsupervised(End::Unknown, total_bytes)
}

async fn end_all(mut calls: BTreeSet<CallFiles>) {
    for call_files in &calls {
        let _ = retry_in_shortage(|| call_files.ask_to_end()).await;
    }
    let asked = Instant::now();
    loop {
        calls.retain(CallFiles::is_supervised);
        if calls.is_empty() || asked.elapsed() > supervisor::ENDING_LIMIT {
            return;
        }
        sleep(ENDING_TICK).await;
    }
}
