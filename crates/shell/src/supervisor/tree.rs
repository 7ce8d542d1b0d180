//! Watches a command's processes, reads what they print, and ends them.
//!
//! On Linux the supervisor adopts every orphan, so the tree is exactly its descendants. Elsewhere the tree is the
//! shell's process group, and a child that leaves the group is out of reach.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use sprag_core::Mask;
use sprag_workspace::{Access, Journal, ThreadId};

use super::capture::Capture;
use super::children::ExitPipe;
use super::monitor::{Confined, Monitor};
use super::pty::Keyboard;
use super::threads::Threads;
use crate::git_guard::GitGuard;
use crate::listener::Listener;
use crate::spool::{CallFiles, Status};
use crate::{End, processes};

/// How long processes have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long ending a tree may take. What is still there is another user's or stuck in the kernel, and is left.
pub(crate) const ENDING_LIMIT: Duration = Duration::from_secs(5);
/// How often SIGKILL is repeated, for processes that were forked meanwhile.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// How long output is still read if the shell exits and leaves children, such as the `tee` of `> >(tee log)`.
const SETTLE: Duration = Duration::from_millis(50);
/// How long background children may outlive their command.
pub(super) const BACKGROUND_AGE: Duration = Duration::from_secs(60 * 60);
/// Whether orphans become the supervisor's children, whose ends wake it.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
/// The longest single wait. Without adoption, this is how the end of an orphan is noticed.
const LONGEST_WAIT: Duration = if ADOPTS_ORPHANS { BACKGROUND_AGE } else { Duration::from_millis(100) };
/// How long a background process has to finish its change to git's hooks or settings, before they are put back.
const PUT_BACK_DELAY: Duration = Duration::from_millis(100);
/// How soon after a write the journal looks at the file. While it stays open, the pause doubles up to the longest.
const FIRST_SETTLE_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_SETTLE_PAUSE: Duration = Duration::from_millis(250);
const MAX_NOTE_CHARS: usize = 1000;
/// The default capacity of a pipe.
const READ_BYTES: usize = 64 * 1024;

/// Makes this process the parent of every orphan below it. The socket becomes readable when a child ends.
pub(super) fn become_subreaper() -> io::Result<UnixStream> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (signals, wake) = UnixStream::pair()?;
    // Only SIGCHLD means anything. The rest are caught so that a stray `pkill` does not lose the result; had they
    // been ignored instead, the command would inherit that.
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXFSZ] {
        signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
    }
    Ok(signals)
}

pub(super) struct Tree<'a> {
    /// Also the id of the command's process group.
    shell: Pid,
    shell_end: Option<End>,
    /// How the script ended, if its shell has stayed to wait for what it started with `&`.
    script_end: Option<End>,
    /// `None` once it has been read.
    exit_pipe: Option<ExitPipe>,
    has_children: bool,
    asked_to_end: bool,
    asked_to_background: bool,
    control: File,
    signals: &'a UnixStream,
    /// `None` once every writer has closed it.
    output: Option<File>,
    keyboard: Option<Keyboard>,
    /// What has been put back of git's hooks and settings while the shell was still running.
    put_back_early: Vec<String>,
    /// `None` once the call is over. Background children may go on printing, to nobody.
    capture: Option<Capture>,
    buffer: Vec<u8>,
    monitor: Monitor,
    /// When the journal is next to look at the files that have been written.
    settle_at: Option<Instant>,
    settle_pause: Duration,
    /// `None` once no process is left that could make a call.
    listener: Option<Listener>,
}

impl<'a> Tree<'a> {
    pub(super) fn spawn(
        mut command: Command,
        terminal: Option<(File, Keyboard)>,
        control: File,
        signals: &'a UnixStream,
        call_files: &CallFiles,
        mask: Mask,
        monitor: Monitor,
    ) -> io::Result<Self> {
        let (output, keyboard) = match terminal {
            Some((output, keyboard)) => (output, Some(keyboard)),
            None => {
                let (output, writer) = io::pipe()?;
                // In a group of its own, the script's `kill 0` reaches only the script.
                command.process_group(0).stdout(writer.try_clone()?).stderr(writer);
                (OwnedFd::from(output).into(), None)
            }
        };
        let child = command.spawn().map_err(|error| {
            let directory = command.get_current_dir().unwrap_or(Path::new(".")).display();
            io::Error::other(format!("cannot run {} in {directory}: {error}", command.get_program().display()))
        })?;
        Ok(Self {
            shell: Pid::from_child(&child),
            shell_end: None,
            script_end: None,
            exit_pipe: None,
            has_children: true,
            asked_to_end: false,
            asked_to_background: false,
            control,
            signals,
            output: Some(output),
            keyboard,
            put_back_early: Vec::new(),
            // Opened only now, while the shell is starting.
            capture: Some(Capture::create(call_files, mask)),
            buffer: vec![0; READ_BYTES],
            monitor,
            settle_at: None,
            settle_pause: FIRST_SETTLE_PAUSE,
            listener: None,
        })
    }

    pub(super) fn listen(&mut self, listener: Option<Listener>) {
        self.listener = listener;
    }

    pub(super) fn expect_exit_code(&mut self, pipe: Option<ExitPipe>) {
        self.exit_pipe = pipe;
    }

    pub(super) fn has_left_children(&self) -> bool {
        self.script_end.is_some()
    }

    /// After `run`, waits for the shell that has stayed with the script's children.
    pub(super) fn follow_children(&mut self, capture: Capture) -> Status {
        (self.script_end, self.capture) = (None, Some(capture));
        self.run_in_background(BACKGROUND_AGE)
    }

    fn is_over(&self) -> bool {
        self.script_end.is_some() || self.shell_end.is_some() || self.asked_to_end
    }

    /// Whether the shell is still running after this long, or when somebody asks not to wait for it.
    pub(super) fn outlasts(&mut self, wait: Duration) -> bool {
        self.watch(wait, |tree| tree.is_over() || tree.asked_to_background);
        !self.is_over()
    }

    /// As `run`, for a command that others run beside.
    pub(super) fn run_in_background(&mut self, timeout: Duration) -> Status {
        self.put_back_early = self.watch_and_put_back(timeout, Self::is_over);
        self.run(Duration::ZERO)
    }

    /// Waits for the shell to exit. If it is cancelled or out of time first, ends the whole tree.
    pub(super) fn run(&mut self, timeout: Duration) -> Status {
        self.watch(timeout, Self::is_over);
        let own_end = self.script_end.or(self.shell_end);
        let end = own_end.unwrap_or(if self.asked_to_end { End::Cancelled } else { End::TimedOut });
        if own_end.is_none() {
            self.exit_pipe = None;
            self.end();
        }
        self.watch(SETTLE, |tree| tree.output.is_none());
        self.reap();
        let put_back = [std::mem::take(&mut self.put_back_early), self.put_back()].concat();
        let has_survivors = self.is_alive();
        self.monitor.journal.iter_mut().for_each(|journal| journal.settle_all(has_survivors, &Threads));
        let journal_failed = self.monitor.journal.as_ref().is_some_and(Journal::has_failed);
        if let Some(capture) = self.capture.as_mut().filter(|_| !put_back.is_empty()) {
            let names = format!("{:.MAX_NOTE_CHARS$}", put_back.join(", "));
            capture.push(format!("\n[Put back, since git would run it outside the sandbox: {names}. The changed files are in .git/sprag-set-aside]\n").as_bytes());
        }
        self.monitor.confined.iter_mut().filter(|_| !has_survivors).for_each(|it| it.home_scratch.clear());
        let refused_write = self.monitor.confined.as_mut().and_then(|confined| confined.refused_write.take());
        let total_bytes = self.capture.take().map_or(0, Capture::finish);
        Status {
            end,
            ended_at: Some(SystemTime::now()),
            total_bytes,
            git_put_back: !put_back.is_empty(),
            journal_failed,
            refused_write: refused_write.map(|path| path.to_string_lossy().into()),
        }
    }

    fn put_back(&mut self) -> Vec<String> {
        let lacks_listener = self.listener.is_none() && self.is_alive();
        let Some(Confined { bounds, git: Some(git), .. }) = &mut self.monitor.confined else { return Vec::new() };
        if let Some(journal) = &mut self.monitor.journal {
            // In a repository that the command has replaced, undo would take this for somebody else's change.
            git.watched_settings()
                .for_each(|file| journal.before(Access::Modify, &file, ThreadId(process::id()), &Threads));
        }
        let names = git.put_back(bounds);
        if lacks_listener {
            git.watch_workspace(bounds);
        }
        names
    }

    /// Whether a process has touched git's hooks or settings since they were last put back.
    fn has_touched_git(&self) -> bool {
        self.listener.is_some()
            && self.monitor.confined.as_ref().and_then(|it| it.git.as_ref()).is_some_and(GitGuard::has_pending)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.has_children || (!ADOPTS_ORPHANS && test_kill_process_group(self.shell).is_ok())
    }

    /// Stays with the background children until they exit, are no longer wanted, or grow too old.
    pub(super) fn keep_background(&mut self, max_age: Duration) {
        self.watch_and_put_back(max_age, |tree| !tree.is_alive() || tree.asked_to_end);
        self.end();
        self.put_back();
        self.monitor.journal.iter_mut().for_each(|journal| journal.settle_all(false, &Threads));
    }

    /// As `watch`, but does not leave changes to git's hooks or settings until the end. Returns what it put back.
    fn watch_and_put_back(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Vec<String> {
        let (began, mut names) = (Instant::now(), BTreeSet::new());
        loop {
            self.watch(limit.saturating_sub(began.elapsed()), |tree| done(tree) || tree.has_touched_git());
            if done(self) || began.elapsed() >= limit {
                return names.into_iter().collect();
            }
            self.watch(PUT_BACK_DELAY, &done);
            names.extend(self.put_back());
        }
    }

    fn end(&mut self) {
        let began = Instant::now();
        // A stopped process would not see SIGTERM.
        self.signal(&[Signal::TERM, Signal::CONT]);
        self.watch(GRACE, |tree| !tree.is_alive());
        while self.is_alive() && began.elapsed() < ENDING_LIMIT {
            self.signal(&[Signal::KILL]);
            self.watch(KILL_INTERVAL, |tree| !tree.is_alive());
        }
    }

    fn signal(&self, signals: &[Signal]) {
        if !self.is_alive() {
            return;
        }
        let (in_group, outside): (Vec<_>, Vec<_>) = processes::descendants()
            .into_iter()
            .partition(|process| process.group == self.shell.as_raw_nonzero().get());
        // A group's id can be reused once it is empty. Until then, signalling it as a whole outruns any fork.
        let group_is_ours = self.shell_end.is_none() || !in_group.is_empty() || !ADOPTS_ORPHANS;
        for &signal in signals {
            if group_is_ours {
                let _ = kill_process_group(self.shell, signal);
            }
            outside.iter().for_each(|process| process.signal(signal));
        }
    }

    /// Handles whatever happens until `done` holds or `limit` has passed.
    fn watch(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        let mut left = Duration::MAX;
        // The last round begins after the limit, so that a busy machine does not make it miss what came in time.
        while !done(self) && !left.is_zero() {
            left = limit.saturating_sub(began.elapsed());
            let until_settling = self.settle_at.map_or(left, |at| at.saturating_duration_since(Instant::now()));
            let [called, signalled, asked, printed, typed, exited] =
                self.poll_sources(left.min(until_settling).min(LONGEST_WAIT));
            match &mut self.listener {
                Some(listener) if called.contains(PollFlags::IN) => {
                    listener.answer_next(|operation, thread| self.monitor.decide(operation, thread));
                }
                _ if !called.is_empty() => self.listener = None,
                _ => {}
            }
            self.settle_if_due(called.contains(PollFlags::IN));
            if !signalled.is_empty() {
                let _ = self.signals.read(&mut self.buffer);
                self.reap();
            }
            if !exited.is_empty() {
                self.read_exit_code();
            }
            if !asked.is_empty() {
                let length = self.control.read(&mut self.buffer).unwrap_or(0);
                if length > 0 && self.buffer[..length].iter().all(|byte| *byte == CallFiles::TO_BACKGROUND) {
                    self.asked_to_background = true;
                } else {
                    self.asked_to_end = true;
                }
            }
            if !printed.is_empty() {
                self.read_output();
            }
            if let Some(keyboard) = self.keyboard.as_mut().filter(|_| !typed.is_empty()) {
                keyboard.advance(&mut self.buffer);
            }
        }
    }

    fn settle_if_due(&mut self, was_called: bool) {
        let Some(journal) = self.monitor.journal.as_mut().filter(|journal| journal.has_pending()) else {
            return self.settle_at = None;
        };
        if self.settle_at.is_some_and(|at| at <= Instant::now()) {
            journal.settle_finished(&Threads);
            self.settle_pause = (self.settle_pause * 2).min(LONGEST_SETTLE_PAUSE);
            self.settle_at = Some(Instant::now() + self.settle_pause);
        } else if was_called && (self.settle_at.is_none() || self.settle_pause > FIRST_SETTLE_PAUSE) {
            self.settle_pause = FIRST_SETTLE_PAUSE;
            self.settle_at = Some(Instant::now() + FIRST_SETTLE_PAUSE);
        }
    }

    fn poll_sources(&self, limit: Duration) -> [PollFlags; 6] {
        let (output, listener) = (self.output.as_ref().map(AsFd::as_fd), self.listener.as_ref().map(AsFd::as_fd));
        // Once one is ready, the kernel does not prepare to wait for the rest. So the busiest comes first.
        let [listener, signals, control, output] =
            [listener, Some(self.signals.as_fd()), Some(self.control.as_fd()), output]
                .map(|file| file.map(|file| (file, PollFlags::IN)));
        let exit_pipe = self.exit_pipe.as_ref().map(|pipe| (pipe.source(), PollFlags::IN));
        let sources = [listener, signals, control, output, self.keyboard.as_ref().map(Keyboard::source), exit_pipe];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|(file, wanted)| PollFd::from_borrowed_fd(*file, *wanted)).collect();
        // An interrupted wait reports nothing, and the next one reports the signal.
        let _ = poll(&mut polled, Timespec::try_from(limit).ok().as_ref());
        let mut events = polled.iter().map(PollFd::revents);
        sources.map(|source| source.and_then(|_| events.next()).unwrap_or(PollFlags::empty()))
    }

    fn read_output(&mut self) {
        let Some(output) = &mut self.output else { return };
        match output.read(&mut self.buffer) {
            Err(error) if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {}
            Ok(0) | Err(_) => self.output = None,
            Ok(length) => self.capture.iter_mut().for_each(|capture| capture.push(&self.buffer[..length])),
        }
    }

    fn read_exit_code(&mut self) {
        if let Some(Ok(end)) = self.exit_pipe.as_mut().map(ExitPipe::read) {
            (self.script_end, self.exit_pipe) = (end, None);
        }
    }

    fn reap(&mut self) {
        self.has_children = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.shell && self.shell_end.is_none() => {
                    let signalled = || status.terminating_signal().map(End::Signalled);
                    self.shell_end = status.exit_status().map(End::Exited).or_else(signalled);
                }
                Ok(Some(_)) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        // The shell's own exit code must not be taken for the script's, which it wrote before.
        self.read_exit_code();
    }
}
