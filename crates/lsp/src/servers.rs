//! The servers of one engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_lsp::lsp_types::notification::DidChangeWatchedFiles;
use async_lsp::lsp_types::{DidChangeWatchedFilesParams, FileChangeType, FileEvent};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::documents::uri;
use crate::server::{Request, Server};
use crate::{Diagnostic, Found, Launch, LspError, Query, Symbol, symbols};

/// How long an edit waits for its diagnostics, a server's start included.
const CHECK_WAIT: Duration = Duration::from_secs(5);
const FIND_WAIT: Duration = Duration::from_secs(30);
const IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);
/// Beyond this, the server that was used longest ago is stopped.
const MAX_SERVERS: usize = 16;
/// How many of one call's changes a server hears of.
const MAX_FILE_EVENTS: usize = 10_000;

pub struct LanguageServers {
    servers: Mutex<Vec<Arc<Server>>>,
    tasks: TaskTracker,
    idle_limit: Duration,
}

/// What one server found in each file.
#[derive(Debug)]
pub struct CheckResult {
    pub server: String,
    pub errors: Result<Vec<(PathBuf, Vec<Diagnostic>)>, LspError>,
}

#[derive(Debug)]
pub struct Status {
    pub name: String,
    pub root: PathBuf,
    pub is_broken: bool,
}

impl Default for LanguageServers {
    fn default() -> Self {
        Self::stopping_when_idle_for(IDLE_LIMIT)
    }
}

impl LanguageServers {
    pub fn stopping_when_idle_for(idle_limit: Duration) -> Self {
        Self { servers: Mutex::default(), tasks: TaskTracker::new(), idle_limit }
    }

    /// Asks each server about its files. One that is known to be behind or broken is left out, at no cost.
    pub async fn check(&self, wanted: Vec<(Launch, Vec<PathBuf>)>) -> Vec<CheckResult> {
        let servers = wanted.into_iter().map(|(launch, files)| (self.get_or_start(launch), files));
        let able = servers.filter(|(server, _)| !server.is_behind() && server.failure().is_none());
        join_all(able.map(|(server, files)| async move {
            let errors = server.ask(|reply| Request::Check(files, reply), CHECK_WAIT).await;
            CheckResult { server: server.launch.name.clone(), errors }
        }))
        .await
    }

    pub async fn find(&self, launch: Launch, file: &Path, query: Query) -> Result<Found, LspError> {
        let server = self.get_or_start(launch);
        match server.failure() {
            Some(why) => Err(LspError::Broken(why)),
            None if server.is_behind() => Err(LspError::Late),
            None => server.ask(|reply| Request::Find(file.into(), query, reply), FIND_WAIT).await,
        }
    }

    /// Asks the servers that already work in a folder or beneath it, and starts none.
    pub async fn symbols(&self, folder: &Path, query: &str) -> Vec<Symbol> {
        let servers: Vec<_> = self.current().iter().filter(|it| it.launch.root.starts_with(folder)).cloned().collect();
        join_all(servers.iter().map(|server| symbols::matching(server, query))).await.into_iter().flatten().collect()
    }

    /// Whether using it would start nothing.
    pub fn has(&self, launch: &Launch) -> bool {
        self.current().iter().any(|server| server.launch == *launch)
    }

    /// Tells the running servers of changed files, each with whether it was there before and is there now.
    pub fn announce(&self, changes: impl Iterator<Item = (PathBuf, bool, bool)> + Clone) {
        let event = |(path, was_there, is_there): (PathBuf, bool, bool)| match (was_there, is_there) {
            (_, false) => FileEvent::new(uri(&path), FileChangeType::DELETED),
            (false, _) => FileEvent::new(uri(&path), FileChangeType::CREATED),
            _ => FileEvent::new(uri(&path), FileChangeType::CHANGED),
        };
        for server in self.current().iter().filter(|server| server.is_ready.load(Ordering::Relaxed)) {
            let own = changes.clone().filter(|(path, ..)| path.starts_with(&server.launch.root));
            let changes: Vec<_> = own.take(MAX_FILE_EVENTS).map(event).collect();
            if !changes.is_empty() {
                let _ = server.socket.notify::<DidChangeWatchedFiles>(DidChangeWatchedFilesParams { changes });
            }
        }
    }

    /// The servers that work in a folder or beneath it.
    pub fn statuses(&self, folder: &Path) -> Vec<Status> {
        let status = |server: &Arc<Server>| Status {
            name: server.launch.name.clone(),
            root: server.launch.root.clone(),
            is_broken: server.failure().is_some(),
        };
        self.current().iter().filter(|server| server.launch.root.starts_with(folder)).map(status).collect()
    }

    /// Stops every server, and waits for that.
    pub async fn shutdown(&self) {
        self.current().iter().for_each(|server| server.stop.cancel());
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn current(&self) -> parking_lot::MutexGuard<'_, Vec<Arc<Server>>> {
        let mut servers = self.servers.lock();
        servers.retain(|server| !server.stop.is_cancelled());
        servers
    }

    fn get_or_start(&self, launch: Launch) -> Arc<Server> {
        let mut servers = self.current();
        if let Some(server) = servers.iter().find(|server| server.launch == launch) {
            return server.clone();
        }
        if servers.len() >= MAX_SERVERS
            && let Some(oldest) = servers.iter().min_by_key(|server| *server.used_at.lock())
        {
            oldest.stop.cancel();
        }
        let server = Server::start(launch, self.idle_limit, &self.tasks);
        servers.push(server.clone());
        server
    }
}
