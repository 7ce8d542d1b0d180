//! The supervisor: this program run again, with one thread, to see one command through whatever becomes of the engine.
//!
//! Its three standard descriptors are the locked record, a socket to the engine that launched it, and the control pipe.

mod bash;
mod capture;
mod tree;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::RawFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stderr, stdin, stdout};
use serde::{Deserialize, Serialize};

use self::tree::Tree;
use crate::spool::{Record, Slot, Status};
use crate::{End, Job, Sandbox, confinement};

pub(crate) use self::tree::ENDING_LIMIT;

/// The first argument of a supervisor. The second is its slot.
pub(crate) const FLAG: &str = "--supervise-command";

/// What a supervisor is told, as one line of JSON on its socket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    script: String,
    directory: OsString,
    env: Vec<(String, String)>,
    timeout: Duration,
    sandbox: Option<Sandbox>,
}

impl Order {
    pub(crate) fn of(job: &Job) -> Self {
        let directory = job.directory.clone().into();
        Self {
            script: job.script.clone(),
            directory,
            env: job.env.clone(),
            timeout: job.timeout,
            sandbox: job.sandbox.clone(),
        }
    }
}

/// If this process was started as a supervisor, or to confine a program, does that job and exits. Call it first in `main`.
pub fn supervise_if_asked() {
    let mut args = std::env::args_os().skip(1);
    let first = args.next().unwrap_or_default();
    if first == confinement::FLAG {
        confinement::enter(args);
    }
    if first == FLAG
        && let Some(slot) = args.next()
    {
        std::process::exit(i32::from(supervise(&Slot(slot.into())).is_err()));
    }
}

fn supervise(slot: &Slot) -> io::Result<()> {
    // Leaves the engine's process group and terminal, and the signals that are sent to them.
    let _ = rustix::process::setsid();
    let [record, mut engine, control] = take_descriptors()?;
    let mut record = Record(record);

    let (mut tree, timeout) = match start(slot, &mut record, &engine, control) {
        Ok(Some(started)) => started,
        Ok(None) => {
            let _ = fs::remove_file(slot.control());
            return record.finish(Status { ended_at: None, end: End::NotStarted, total_bytes: 0 });
        }
        Err(error) => {
            let _ = fs::remove_file(slot.control());
            record.withdraw()?;
            return write!(engine, "{error}");
        }
    };

    let status = tree.run(timeout);
    let has_background = tree.is_alive();
    if !has_background {
        let _ = fs::remove_file(slot.control());
    }
    let recorded = record.finish(status);
    drop(engine);
    if has_background {
        tree.keep_background();
        let _ = fs::remove_file(slot.control());
    }
    recorded
}

/// Claims the call and starts its command, unless it has been cancelled already. After an error nothing has run.
fn start(slot: &Slot, record: &mut Record, engine: &File, control: File) -> io::Result<Option<(Tree, Duration)>> {
    let mut line = String::new();
    BufReader::new(engine).read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let command = bash::command(&order, slot)?;
    record
        .claim(slot)
        .map_err(|error| io::Error::other(format!("cannot write {}: {error}", slot.record().display())))?;
    // Not `FIONREAD`: of a named pipe that is open both ways, macOS reports the writing side, which is always empty.
    if poll(&mut [PollFd::new(&control, PollFlags::IN)], Some(&Timespec::default()))? > 0 {
        return Ok(None);
    }
    let tree = Tree::spawn(command, control, capture::Capture::create(slot)?)?;
    Ok(Some((tree, order.timeout)))
}

/// Takes the three standard descriptors and closes all others. Those are the engine's, or came from its own caller,
/// who may be waiting for a pipe to close.
#[expect(unsafe_code, reason = "inherited descriptors are known only by number")]
fn take_descriptors() -> io::Result<[File; 3]> {
    let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = fs::read_dir(listing).into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: `main` has only just begun, so nothing owns it. The listing's own is closed already, harmlessly.
        unsafe { libc::close(descriptor) };
    }
    let [record, engine, control] = [stdin(), stdout(), stderr()].map(|stream| stream.try_clone_to_owned());
    // From here on, dropping one of the copies closes it for good.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    dup2_stderr(&null)?;
    Ok([record?, engine?, control?].map(File::from))
}
