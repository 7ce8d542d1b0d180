//! Shares servers between turns and sessions, starts them on first use, and ends idle ones.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use sprag_core::SessionId;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::error::StartError;
use crate::{Connection, Launch, LaunchEnv, McpError, Toolset};

/// A server that no turn has held for this long is ended.
const IDLE_TIME: Duration = Duration::from_secs(15 * 60);
const IDLE_POLL: Duration = Duration::from_secs(60);
/// After a failed start, callers get the same error for this long instead of the same wait.
const RETRY_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pool(Arc<Entries>);

type Entries = Mutex<Vec<Entry>>;

struct Entry {
    server: Arc<Server>,
    held_at: Instant,
}

/// A server that may not be running yet. It is not idle while anyone holds it.
pub struct Server {
    launch: Launch,
    launch_env: LaunchEnv,
    state: tokio::sync::Mutex<State>,
    ended: CancellationToken,
}

enum State {
    Off,
    Up(Arc<Connection>),
    Down { error: McpError, until: Instant },
}

impl Pool {
    /// Starts no server.
    pub fn hold(&self, launch: Launch, launch_env: impl FnOnce() -> LaunchEnv) -> Arc<Server> {
        let mut entries = self.0.lock();
        if let Some(entry) = entries.iter_mut().find(|entry| entry.server.launch == launch) {
            entry.held_at = Instant::now();
            return entry.server.clone();
        }
        if entries.is_empty() {
            tokio::spawn(end_idle(Arc::downgrade(&self.0)));
        }
        // Its settings have changed, and the old process may have a port or a lock that the new one needs.
        let place = |it: &Launch| (it.name.clone(), it.directory.clone(), it.session.clone());
        entries.retain(|entry| entry.is_held() || place(&entry.server.launch) != place(&launch));
        let (launch_env, ended) = (launch_env(), CancellationToken::new());
        let server = Arc::new(Server { launch, launch_env, state: State::Off.into(), ended });
        entries.push(Entry { server: server.clone(), held_at: Instant::now() });
        server
    }

    /// Ends the servers that belong to a session.
    pub async fn release(&self, session: &SessionId) {
        end_where(&self.0, |entry| entry.server.launch.session.as_ref() == Some(session)).await;
    }

    /// Ends a folder's server unless a turn holds it, so that its next use starts it afresh.
    pub async fn end_unused(&self, directory: &str, name: &str, even_if_up: bool) {
        let is_meant = |it: &Launch| it.name == name && it.directory == directory && it.session.is_none();
        let is_down = |server: &Server| server.state.try_lock().is_ok_and(|state| !matches!(*state, State::Up(_)));
        end_where(&self.0, |it| is_meant(&it.server.launch) && !it.is_held() && (even_if_up || is_down(&it.server)))
            .await;
    }

    pub async fn shutdown(&self) {
        end_where(&self.0, |_| true).await;
    }
}

impl Entry {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.server) > 1
    }
}

async fn end_where(entries: &Entries, is_done: impl FnMut(&mut Entry) -> bool) {
    let done: Vec<_> = entries.lock().extract_if(.., is_done).collect();
    join_all(done.iter().map(|entry| entry.server.end())).await;
}

async fn end_idle(entries: Weak<Entries>) {
    loop {
        tokio::time::sleep(IDLE_POLL).await;
        let Some(entries) = entries.upgrade() else { return };
        let is_idle = |entry: &mut Entry| {
            if entry.is_held() {
                entry.held_at = Instant::now();
            }
            entry.held_at.elapsed() >= IDLE_TIME
        };
        end_where(&entries, is_idle).await;
        if entries.lock().is_empty() {
            return;
        }
    }
}

impl Server {
    pub fn name(&self) -> &str {
        &self.launch.name
    }

    /// The tools that it last listed, if they can be had without starting it or waiting for it.
    pub fn known_tools(&self) -> Option<Arc<Toolset>> {
        if let State::Up(connection) = &*self.state.try_lock().ok()? { connection.known_tools() } else { None }
    }

    /// Starts the server, unless it is running.
    pub async fn connect(&self) -> Result<Arc<Connection>, McpError> {
        let unavailable = |cause| McpError::Unavailable { server: self.name().into(), cause };
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(connection) if connection.is_usable() => return Ok(connection.clone()),
            State::Down { error, until } if Instant::now() < *until => return Err(error.clone()),
            _ => *state = State::Off,
        }
        let opened = self.ended.run_until_cancelled(Box::pin(Connection::open(&self.launch, &self.launch_env))).await;
        let opened = opened.unwrap_or_else(|| Err(StartError::Failed("it has been shut down".into())));
        // The user may log in at any moment, and a denial is quick.
        let wait = if matches!(opened, Err(StartError::Denied(_))) { Duration::ZERO } else { RETRY_WAIT };
        let opened = opened.map(Arc::new).map_err(|error| unavailable(error.to_string()));
        *state = match &opened {
            Ok(connection) => State::Up(connection.clone()),
            Err(error) => State::Down { error: error.clone(), until: Instant::now() + wait },
        };
        opened
    }

    async fn end(&self) {
        self.ended.cancel();
        let state = std::mem::replace(&mut *self.state.lock().await, State::Off);
        if let State::Up(connection) = state {
            connection.close().await;
        }
    }
}
