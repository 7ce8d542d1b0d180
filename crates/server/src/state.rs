//! What handlers share, and the only way in which they reach a session.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use sprag_core::SessionId;
use sprag_engine::{Engine, Error, SessionHandle};
use tokio_util::sync::CancellationToken;

use crate::opencode::{Audience, Places};

const MAX_WARNINGS: usize = 1000;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) engine: Engine,
    /// Fires when event streams must end, so that they do not hold up the exit.
    pub(crate) closing: CancellationToken,
    pub(crate) places: Arc<Places>,
    pub(crate) audience: Arc<Audience>,
    warned: Arc<Mutex<HashSet<String>>>,
}

impl App {
    /// `directory` is for the requests that name none.
    pub(crate) fn new(engine: Engine, directory: PathBuf) -> Self {
        let (closing, audience, warned) = Default::default();
        Self { engine, closing, places: Arc::new(Places::new(directory)), audience, warned }
    }

    /// Logs what a folder's settings ask for in vain, each warning once.
    pub(crate) fn warn_once(&self, directory: &str) {
        for warning in self.engine.warnings(directory).unwrap_or_else(|error| vec![error.to_string()]) {
            let mut warned = self.warned.lock();
            if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
    }
}

/// Who is asking. Put on every request by the door.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// The name of its token; `None` where no tokens are configured, and every session is in view.
    pub(crate) principal: Option<String>,
}

impl Caller {
    pub(crate) fn sees(&self, principal: Option<&str>) -> bool {
        self.principal.is_none() || self.principal.as_deref() == principal
    }

    pub(crate) async fn session(&self, app: &App, id: &str) -> Result<SessionHandle, Error> {
        let id: SessionId = id.parse().map_err(|_| Error::NotFound("session"))?;
        self.admit(app.engine.session(&id).await?, "session")
    }

    /// The session that holds a permission request or an artifact.
    pub(crate) async fn session_with(&self, app: &App, id: &str, what: &'static str) -> Result<SessionHandle, Error> {
        self.admit(app.engine.session_with(id).await?.ok_or(Error::NotFound(what))?, what)
    }

    /// Somebody else's session is answered exactly like one that does not exist.
    fn admit(&self, session: SessionHandle, what: &'static str) -> Result<SessionHandle, Error> {
        if self.sees(session.principal()) { Ok(session) } else { Err(Error::NotFound(what)) }
    }
}
