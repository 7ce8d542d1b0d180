//! The supervisor: this program run again, with one thread, to run a command to its end even if the engine dies.
//!
//! Once a command has left no process behind, it takes its engine's next request, which saves starting another.

mod bash;
mod capture;
mod children;
mod gpg_locks;
mod home_scratch;
mod monitor;
mod pty;
mod scope;
mod terminals;
mod threads;
mod tree;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{dup2_stdin, stdin, stdout};
use sprag_process::descriptors;
use sprag_workspace::Journal;

use self::capture::Capture;
use self::children::ExitPipe;
use self::home_scratch::HomeScratch;
use self::monitor::{Confined, Monitor};
use self::tree::Tree;
use crate::git_guard::GitGuard;
use crate::listener::Level;
use crate::protocol::{EngineSocket, FLAG, Request, USER_LIMIT};
use crate::sandbox::{Bounds, gpg_home, system};
use crate::spool::{CallFiles, Record, Status};
use crate::{End, Sandbox, Scope, confinement, listener};

pub(crate) use self::tree::ENDING_LIMIT;

/// A supervisor that gets no request for this long ends, unless its scope has background processes to stay in reach of.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// If this process was started as a supervisor, or to confine a program, does that job and exits. Call it first in `main`.
pub fn supervise_if_asked() {
    let mut args = std::env::args_os().skip(1);
    let first = args.next().unwrap_or_default();
    if first == confinement::FLAG {
        confinement::enter(args);
    }
    if first == FLAG {
        std::process::exit(i32::from(supervise(args.next()).is_err()));
    }
}

fn supervise(scope: Option<OsString>) -> io::Result<()> {
    // Leaves the engine's process group and terminal, and the signals that are sent to them.
    let _ = rustix::process::setsid();
    let mut engine = EngineSocket::new(take_socket()?);
    std::env::var(USER_LIMIT).iter().flat_map(|limit| limit.parse()).for_each(descriptors::set_user_limit);
    let scope: Option<Scope> = scope.map(|json| serde_json::from_slice(json.as_encoded_bytes())).transpose()?;
    let parent = match scope.as_ref().map(scope::fork_supervisors).transpose() {
        Ok(parent) => parent,
        Err(error) => return engine.send_error(&error),
    };
    let max_idle = if parent.as_ref().is_some_and(|it| it.has_others) { tree::BACKGROUND_AGE } else { MAX_IDLE };
    let signals = tree::become_subreaper()?;
    while let Ok((request, mut record, control)) = engine.next(max_idle) {
        let call_files = CallFiles(request.call_files.clone().into());
        let leave = || fs::remove_file(call_files.control());
        let mut tree = match start(&request, &call_files, &mut record, control, &signals) {
            Ok(Some(tree)) => tree,
            Ok(None) => {
                let _ = leave();
                return record.finish(Status::unsupervised(End::NotStarted, 0));
            }
            Err(error) => {
                let _ = leave();
                record.withdraw()?;
                return engine.send_error(&error);
            }
        };
        let wait = request.background.and_then(|background| background.after);
        if let Some(wait) = wait.filter(|wait| wait.is_zero() || tree.outlasts(*wait)) {
            // If the engine cannot be told, the command is out of time instead.
            let timeout = record.send_to_background().map_or(Duration::ZERO, |()| request.timeout.saturating_sub(wait));
            hand_over(engine, parent);
            let recorded = record.finish(tree.run_in_background(timeout));
            if tree.is_alive() {
                tree.keep_background(tree::BACKGROUND_AGE);
            }
            let _ = leave();
            return recorded;
        }
        let status = tree.run(request.timeout);
        // Their record comes first, since the engine looks for it as soon as it has the command's status.
        if let Some((files, children)) = record_children(&tree, &call_files) {
            let capture = Capture::create(&files, request.mask.clone());
            let (recorded, began) = (record.finish(status), Instant::now());
            hand_over(engine, parent);
            let followed = children.finish(tree.follow_children(capture));
            if tree.is_alive() {
                tree.keep_background(tree::BACKGROUND_AGE.saturating_sub(began.elapsed()));
            }
            let _ = leave();
            return recorded.and(followed);
        }
        if tree.is_alive() {
            // Without the control pipe, nobody can ask for their end.
            let _ = request.detaches.then(leave);
            let recorded = record.finish(status);
            hand_over(engine, parent);
            let is_users_own = request.detaches && request.sandbox.is_none();
            tree.keep_background(if is_users_own { Duration::MAX } else { tree::BACKGROUND_AGE });
            let _ = leave();
            return recorded;
        }
        let _ = leave();
        record.finish(status)?;
        engine.ready()?;
    }
    Ok(())
}

/// The files and the record of what the script has started with `&`, if its shell has stayed to wait for that.
fn record_children(tree: &Tree<'_>, call_files: &CallFiles) -> Option<(CallFiles, Record)> {
    let files = tree.has_left_children().then(|| call_files.of_children())??;
    Record::of_running(&files).ok().map(|record| (files, record))
}

/// Leaves the engine's next request to another supervisor, in the same scope if there is one.
fn hand_over(mut engine: EngineSocket, parent: Option<scope::Parent>) {
    if parent.is_some_and(|parent| parent.hand_over().is_ok()) {
        let _ = engine.ready();
    }
}

/// Claims the call and starts its command, unless it has been cancelled already. After an error nothing has run.
fn start<'a>(
    request: &Request,
    call_files: &CallFiles,
    record: &mut Record,
    control: File,
    signals: &'a UnixStream,
) -> io::Result<Option<Tree<'a>>> {
    let mut confined = request.sandbox.clone().map(|sandbox| confine(request, call_files, sandbox));
    let bounds = confined.as_ref().map(|confined| &confined.bounds);
    let needs_listener = request.journal.is_some() || bounds.is_some_and(|bounds| bounds.sandbox.confines_files());
    let channel = || listener::channel(confined.as_ref().map_or(Level::Writes, Confined::level));
    let (installer, receiver) = (needs_listener && listener::availability()?).then(channel).transpose()?.unzip();
    let is_awaited = request.background.is_some_and(|background| background.after != Some(Duration::ZERO));
    let (exit_pipe, inherited) =
        (is_awaited && bash::follows_children(request)).then(ExitPipe::new).transpose()?.unzip();
    let mut command = bash::command(request, call_files, inherited.as_ref(), |shell| match bounds {
        Some(bounds) => system::command(shell, bounds, installer),
        None => {
            let mut command = Command::new(shell);
            installer.into_iter().for_each(|installer| installer.add_to(&mut command));
            Ok(command)
        }
    })?;
    descriptors::restore_limit(&mut command);
    let has_terminal = request.background.is_some_and(|background| background.has_terminal);
    let terminal = has_terminal.then(|| pty::attach(&mut command, call_files)).transpose()?;
    record
        .claim(call_files)
        .map_err(|error| io::Error::other(format!("cannot write {}: {error}", call_files.record().display())))?;
    // Not `FIONREAD`: of a named pipe that is open both ways, macOS reports the writing side, which is always empty.
    if poll(&mut [PollFd::new(&control, PollFlags::IN)], Some(&Timespec::default()))? > 0 {
        return Ok(None);
    }
    if let Some(Confined { bounds, git: Some(git), .. }) = confined.as_mut().filter(|_| receiver.is_none()) {
        git.watch_workspace(bounds);
    }
    let monitor = Monitor { confined, journal: request.journal.clone().map(Journal::new) };
    let mut tree = Tree::spawn(command, terminal, control, signals, call_files, request.mask.clone(), monitor)?;
    drop(inherited);
    tree.expect_exit_code(exit_pipe);
    tree.listen(receiver.and_then(|receiver| receiver.receive()));
    Ok(Some(tree))
}

fn confine(request: &Request, call_files: &CallFiles, mut sandbox: Sandbox) -> Confined {
    sandbox.readable.extend(bash::is_long(&request.script).then(|| call_files.script()));
    let git =
        sandbox.git_guard.as_ref().map(|workspace| GitGuard::new(workspace, bash::search_path(request), call_files));
    Confined {
        bounds: Bounds::new(sandbox, &request.script, Path::new(&request.directory), &request.env),
        git,
        gpg_home: gpg_home(&request.env),
        home_scratch: HomeScratch::new(&request.env),
        refused_write: None,
    }
}

/// Takes standard input, and closes all but the standard descriptors. Those are the engine's, or came from its own caller,
/// who may be waiting for a pipe to close.
#[expect(unsafe_code, reason = "inherited descriptors are known only by number")]
fn take_socket() -> io::Result<OwnedFd> {
    let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = fs::read_dir(listing).into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: `main` has only just begun, so nothing owns it. The listing's own is closed already, harmlessly.
        unsafe { libc::close(descriptor) };
    }
    let socket = stdin().try_clone_to_owned()?;
    // Standard output is the null device. From here on, dropping the copy hangs up.
    dup2_stdin(stdout())?;
    Ok(socket)
}
