//! The life of one server: it starts, serves one request at a time, and ends when it is idle, broken or no longer wanted.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_lsp::ServerSocket;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::Client;
use crate::connection::{Connection, initialize};
use crate::diagnostics::Pushed;
use crate::documents::Documents;
use crate::readiness::Readiness;
use crate::{Diagnostic, Found, Launch, LspError, Query};

/// A server that spends longer on its start, or on one request, is broken.
const JOB_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a broken server is left alone before it is tried again.
const RESTART_DELAY: Duration = Duration::from_secs(10 * 60);
/// Further callers wait for room, within their own time.
const MAX_QUEUED_REQUESTS: usize = 16;

type Reply<T> = oneshot::Sender<Result<T, LspError>>;

pub(crate) enum Request {
    Check(Vec<PathBuf>, Reply<Vec<(PathBuf, Vec<Diagnostic>)>>),
    Find(PathBuf, Query, Reply<Found>),
}

pub(crate) struct Server {
    pub(crate) launch: Launch,
    pub(crate) socket: ServerSocket,
    pub(crate) stop: CancellationToken,
    pub(crate) used_at: Mutex<Instant>,
    pub(crate) is_ready: AtomicBool,
    /// Jobs are numbered from 1: the last that was queued, that was finished, and that its caller gave up on.
    queued: AtomicU64,
    finished: AtomicU64,
    overdue: AtomicU64,
    failure: watch::Sender<Option<String>>,
    readiness: watch::Sender<Readiness>,
    requests: mpsc::Sender<Request>,
}

impl Server {
    pub(crate) fn start(launch: Launch, idle_limit: Duration, tasks: &TaskTracker) -> Arc<Self> {
        let pushed = watch::Sender::new(Pushed::default());
        let readiness = watch::Sender::new(Readiness::default());
        let (connection, socket) = Connection::new(&launch, pushed.clone(), readiness.clone());
        let (requests, queue) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let server = Arc::new(Self {
            launch,
            socket,
            stop: CancellationToken::new(),
            used_at: Mutex::new(Instant::now()),
            is_ready: false.into(),
            queued: 0.into(),
            finished: 0.into(),
            overdue: 0.into(),
            failure: watch::Sender::new(None),
            readiness,
            requests,
        });
        tasks.spawn(server.clone().run(connection, pushed, queue, idle_limit));
        server
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    /// Whether it is still on a request whose caller gave up waiting. A new request would time out too.
    pub(crate) fn is_behind(&self) -> bool {
        self.finished.load(Ordering::Relaxed) < self.overdue.load(Ordering::Relaxed)
    }

    /// The request goes on after `wait`, so that a slow server catches up in its own time.
    pub(crate) async fn ask<T>(
        &self,
        request: impl FnOnce(Reply<T>) -> Request,
        wait: Duration,
    ) -> Result<T, LspError> {
        *self.used_at.lock() = Instant::now();
        let mut number = 0;
        let answer = async {
            let (reply, answer) = oneshot::channel();
            if self.requests.send(request(reply)).await.is_ok() {
                number = self.queued.fetch_add(1, Ordering::Relaxed) + 1;
            }
            match answer.await {
                // Why it broke is known a moment later.
                Err(_) | Ok(Err(LspError::Broken(_))) => {
                    let _ = self.stop.run_until_cancelled(self.failure.subscribe().wait_for(Option::is_some)).await;
                    Err(LspError::Broken(self.failure().unwrap_or_else(|| "it was stopped".into())))
                }
                Ok(answer) => answer,
            }
        };
        let answer = timeout(wait, answer).await;
        answer.unwrap_or_else(|_| {
            self.overdue.fetch_max(number, Ordering::Relaxed);
            Err(LspError::Late)
        })
    }

    async fn run(
        self: Arc<Self>,
        connection: Connection,
        pushed: watch::Sender<Pushed>,
        queue: mpsc::Receiver<Request>,
        idle_limit: Duration,
    ) {
        let mut worked = Ok(());
        let work = async {
            worked = self.stop.run_until_cancelled(self.work(pushed, queue, idle_limit)).await.unwrap_or(Ok(()));
            // From here on a caller gets a new server, and not one that is on its way out.
            if worked.is_ok() {
                self.stop.cancel();
            }
        };
        let ran = connection.run(&self.launch, work).await;
        if let Err(why) = ran.and(worked) {
            tracing::warn!(server = self.launch.name, "a language server failed");
            self.failure.send_replace(Some(why));
            self.stop.run_until_cancelled(sleep(RESTART_DELAY)).await;
        }
        self.stop.cancel();
    }

    /// Returns when it has been idle for long enough.
    async fn work(
        &self,
        pushed: watch::Sender<Pushed>,
        mut queue: mpsc::Receiver<Request>,
        idle_limit: Duration,
    ) -> Result<(), String> {
        let silent = |_| format!("it did not answer within {} seconds", JOB_TIMEOUT.as_secs());
        let greeting = timeout(JOB_TIMEOUT, initialize(&self.socket, &self.launch)).await.map_err(silent)?;
        let mut greeting = greeting.map_err(|error| error.to_string())?;
        if greeting["serverInfo"]["name"] == "rust-analyzer" {
            self.readiness.send_modify(Readiness::expect_status);
        }
        let mut client = Client {
            capabilities: greeting.get_mut("capabilities").map(serde_json::Value::take).unwrap_or_default(),
            readiness: self.readiness.clone(),
            socket: self.socket.clone(),
            documents: Documents::new(self.socket.clone()),
            pushed,
            answers_pulls: false,
        };
        self.is_ready.store(true, Ordering::Relaxed);
        while let Ok(Some(request)) = timeout(idle_limit, queue.recv()).await {
            match request {
                Request::Check(files, reply) => {
                    self.finish(reply, timeout(JOB_TIMEOUT, client.check(&files)).await.map_err(silent)?);
                }
                Request::Find(file, query, reply) => {
                    self.finish(
                        reply,
                        timeout(JOB_TIMEOUT, client.find(&self.launch, &file, &query)).await.map_err(silent)?,
                    );
                }
            }
        }
        Ok(())
    }

    fn finish<T>(&self, reply: Reply<T>, answer: Result<T, LspError>) {
        self.finished.fetch_add(1, Ordering::Relaxed);
        let _ = reply.send(answer);
    }
}
