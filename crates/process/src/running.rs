//! Talks to a helper program that has started. One thread polls its three pipes, so that none can fill and block it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use crate::stderr_tail::Tail;

/// How often to check whether the program has exited, since something that it started may keep its pipes open.
const EXIT_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// The first interval once its pipes have closed, when it is about to exit.
const FIRST_EXIT_CHECK: Duration = Duration::from_micros(50);

#[derive(Debug)]
pub struct Output<T = Vec<u8>> {
    pub status: ExitStatus,
    pub stdout: T,
    /// Only its end.
    pub stderr: String,
}

/// Reading it gives the program's output, and fails with `TimedOut` when its time is up. Dropping it kills the program.
/// All but [`unblock`](Self::unblock) block.
pub struct Running {
    process: KillOnDrop,
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    unsent: VecDeque<u8>,
    closes_stdin: bool,
    stderr_tail: Tail,
    timeout: Duration,
    deadline: Instant,
}

impl Running {
    pub(crate) fn new(mut child: Child, leads_group: bool, timeout: Duration) -> Self {
        Self {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            process: KillOnDrop { child: Arc::new(Mutex::new(Some(child))), leads_group },
            unsent: VecDeque::new(),
            closes_stdin: false,
            stderr_tail: Tail::default(),
            timeout,
            deadline: Instant::now() + timeout,
        }
    }

    /// Queues a request, which is written while the output is read. The time limit starts anew.
    pub fn send(&mut self, request: &[u8]) {
        self.unsent.extend(request);
        self.deadline = Instant::now() + self.timeout;
    }

    /// Waits for the end. More than `max_bytes` of output is an error.
    pub fn output(self, max_bytes: u64) -> io::Result<Output> {
        self.output_with(|stdout| {
            let mut bytes = Vec::new();
            if stdout.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
                return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it printed over {max_bytes} bytes")));
            }
            Ok(bytes)
        })
    }

    /// Waits for the end. `read` decides how much of the output to keep, and what it leaves is discarded.
    pub fn output_with<T>(mut self, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> io::Result<Output<T>> {
        self.closes_stdin = true;
        let stdout = read(&mut self)?;
        // Closing the pipe instead would make the program fail.
        io::copy(&mut self, &mut io::sink())?;
        let mut interval = FIRST_EXIT_CHECK;
        while self.stderr.is_some() || !self.process.has_exited() {
            self.poll(interval)?;
            interval = EXIT_CHECK_INTERVAL.min(interval * 2);
        }
        Ok(Output { status: self.process.end()?, stdout, stderr: self.stderr_tail.text() })
    }

    /// Does `work` on a thread that may block. Dropping the future kills the program.
    pub async fn unblock<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let _process = self.process.clone();
        tokio::task::spawn_blocking(|| work(self)).await?
    }

    /// Waits up to `interval`, and serves stdin and stderr. Returns whether stdout can be read.
    fn poll(&mut self, interval: Duration) -> io::Result<bool> {
        if Instant::now() >= self.deadline {
            let _ = self.process.end();
            return Err(io::Error::new(ErrorKind::TimedOut, format!("it took over {} s", self.timeout.as_secs_f64())));
        }
        self.stdin.take_if(|_| self.closes_stdin && self.unsent.is_empty());
        // Asked first, so that all that it wrote is in the pipes by the time they are polled.
        let had_exited = self.process.has_exited();
        let pipes = [
            (self.stdin.as_ref().filter(|_| !self.unsent.is_empty()).map(AsFd::as_fd), PollFlags::OUT),
            (self.stdout.as_ref().map(AsFd::as_fd), PollFlags::IN),
            (self.stderr.as_ref().map(AsFd::as_fd), PollFlags::IN),
        ];
        let mut open: Vec<_> =
            pipes.iter().filter_map(|&(fd, flags)| Some(PollFd::from_borrowed_fd(fd?, flags))).collect();
        let wait = Timespec::try_from(if had_exited { Duration::ZERO } else { interval }).map_err(io::Error::other)?;
        match poll(&mut open, Some(&wait)) {
            Err(Errno::INTR) => return Ok(false),
            polled => polled?,
        };
        let mut ready = open.iter().map(|pipe| !pipe.revents().is_empty());
        let [can_write, has_output, has_stderr] = pipes.map(|(fd, _)| fd.is_some() && ready.next() == Some(true));
        if can_write {
            self.write_stdin();
        }
        if has_stderr {
            self.read_stderr()?;
        }
        if had_exited {
            self.stdout.take_if(|_| !has_output);
            self.stderr.take_if(|_| !has_stderr);
        }
        Ok(has_output)
    }

    fn write_stdin(&mut self) {
        // A pipe that is ready takes this much without blocking.
        let (next, _) = self.unsent.as_slices();
        let next = &next[..next.len().min(rustix::pipe::PIPE_BUF)];
        match self.stdin.as_mut().map(|stdin| stdin.write(next)) {
            Some(Ok(written)) => drop(self.unsent.drain(..written)),
            // If it has stopped reading, its exit status says why.
            _ => self.stdin = None,
        }
    }

    fn read_stderr(&mut self) -> io::Result<()> {
        let mut piece = [0; 4096];
        match self.stderr.as_mut().map_or(Ok(0), |stderr| stderr.read(&mut piece))? {
            0 => self.stderr = None,
            length => self.stderr_tail.push(&piece[..length]),
        }
        Ok(())
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stdout.is_some() && !self.poll(EXIT_CHECK_INTERVAL)? {}
        let length = self.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))?;
        self.stdout.take_if(|_| length == 0 && !buffer.is_empty());
        Ok(length)
    }
}

/// The child is reaped only after the last signal, so its id cannot have gone to another process.
#[derive(Clone)]
struct KillOnDrop {
    /// `None` once it has been reaped.
    child: Arc<Mutex<Option<Child>>>,
    leads_group: bool,
}

impl KillOnDrop {
    fn has_exited(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.child.lock().as_ref().is_none_or(|it| !matches!(waitid(WaitId::Pid(Pid::from_child(it)), peek), Ok(None)))
    }

    /// What a program has left running at its own exit stays, as git's credential cache or a hook's job should.
    fn end(&self) -> io::Result<ExitStatus> {
        let kill = if self.leads_group { kill_process_group } else { kill_process };
        if !self.has_exited()
            && let Some(child) = &*self.child.lock()
        {
            let _ = kill(Pid::from_child(child), Signal::KILL);
        }
        let child = self.child.lock().take();
        child.ok_or_else(|| io::Error::other("it was stopped"))?.wait()
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
