//! Standard output and error. A command that works on sessions queues them, so that a reader who stops reading holds up
//! neither a session nor a signal.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use crate::signals::StopSignals;

/// A reader that falls further behind gets nothing more, and the command fails.
const MAX_UNREAD_BYTES: usize = 256 << 20;
/// How long the end waits for a reader, once a signal has asked the process to stop.
const STOP_WAIT: Duration = Duration::from_secs(1);
/// How long the end waits for a reader of stderr alone. A caller may read it only after stdout has closed.
const STDERR_WAIT: Duration = Duration::from_secs(5);

static QUEUES: OnceLock<Queues> = OnceLock::new();

struct Queues {
    stdout: Queue,
    stderr: Queue,
    /// It hears every signal since the queues were made.
    stops: Mutex<StopSignals>,
}

/// From here on, a write never blocks. Its failure is reported by a later write, and by [`finish`].
pub(crate) fn queue() -> io::Result<()> {
    if QUEUES.get().is_none() {
        let file = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
        let is_shared = rustix::fs::fstat(io::stdout()).map(file) == rustix::fs::fstat(io::stderr()).map(file);
        let stdout = Queue::to(io::stdout())?;
        // What goes to one terminal or pipe must stay in order.
        let stderr = if is_shared { stdout.clone() } else { Queue::to(io::stderr())? };
        let _ = QUEUES.set(Queues { stdout, stderr, stops: StopSignals::listen()?.into() });
    }
    Ok(())
}

pub(crate) fn stdout() -> Box<dyn Write + Send> {
    match QUEUES.get() {
        Some(queues) => Box::new(queues.stdout.clone()),
        None => Box::new(io::stdout()),
    }
}

pub(crate) fn stderr() -> Box<dyn Write + Send> {
    match QUEUES.get() {
        Some(queues) => Box::new(queues.stderr.clone()),
        None => Box::new(io::stderr()),
    }
}

/// Waits until what was written to stderr has been shown.
pub(crate) async fn flush_stderr() {
    if let Some(queues) = QUEUES.get() {
        let _ = queues.stderr.drained().await;
    }
}

/// Waits for the readers to take what is queued. False if a signal cut that short.
pub(crate) async fn finish() -> io::Result<bool> {
    let Some(Queues { stdout, stderr, stops }) = QUEUES.get() else { return Ok(true) };
    let drained = async {
        let drained = stdout.drained().await;
        let _ = timeout(STDERR_WAIT, stderr.drained()).await;
        drained
    };
    let stopped = async {
        stops.lock().await.any().await;
        tokio::time::sleep(STOP_WAIT).await;
    };
    tokio::select! {
        drained = drained => match drained {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(true),
        },
        () = stopped => Ok(stdout.state.borrow().unread_bytes == 0),
    }
}

/// Hands bytes to a thread that writes them.
#[derive(Clone)]
struct Queue {
    pieces: mpsc::Sender<Vec<u8>>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    unread_bytes: usize,
    failure: Option<Arc<io::Error>>,
}

impl State {
    fn check(&self) -> io::Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(io::Error::new(failure.kind(), failure)))
    }
}

impl Queue {
    fn to(mut stream: impl Write + Send + 'static) -> io::Result<Self> {
        let ((pieces, inbox), state) = (mpsc::channel::<Vec<u8>>(), watch::Sender::new(State::default()));
        let queue = Self { pieces, state: state.clone() };
        let write = move || {
            for piece in inbox {
                let failure = stream.write_all(&piece).and_then(|()| stream.flush()).err();
                state.send_modify(|state| {
                    state.unread_bytes -= piece.len();
                    state.failure = state.failure.take().or(failure.map(Arc::new));
                });
            }
        };
        std::thread::Builder::new().name("sprag-output".into()).spawn(write).map(|_| queue)
    }

    async fn drained(&self) -> io::Result<()> {
        let mut state = self.state.subscribe();
        state.wait_for(|state| state.unread_bytes == 0).await.map_err(io::Error::other)?.check()
    }
}

impl Write for Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut accepted = Ok(());
        self.state.send_modify(|state| {
            if state.unread_bytes > MAX_UNREAD_BYTES {
                let message =
                    format!("over {} MiB of output were not read, so the rest is dropped", MAX_UNREAD_BYTES >> 20);
                state.failure.get_or_insert_with(|| io::Error::other(message).into());
            }
            accepted = state.check().map(|()| state.unread_bytes += bytes.len());
        });
        accepted?;
        self.pieces.send(bytes.into()).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
