//! What handlers share, and the only way in which they reach a session or a folder's files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::extract::FromRef;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use sprag_core::SessionId;
use sprag_engine::{Engine, Error, Files, SessionHandle};
use sprag_git::worktree_of;
use sprag_tasks::{TaskId, Tasks, cluster_engines};
use tokio_util::sync::CancellationToken;

use crate::native::PaymentCache;

const MAX_WARNINGS: usize = 1000;

#[derive(Clone)]
pub struct App {
    pub engine: Engine,
    /// Fires when event streams must end, so that they do not hold up the exit.
    pub(crate) closing: CancellationToken,
    /// The folder for requests that name none.
    pub directory: Arc<Path>,
    warned: Arc<Mutex<HashSet<String>>>,
    pub(crate) payments: PaymentCache,
}

impl App {
    pub(crate) fn new(engine: Engine, directory: &Path) -> Self {
        let (closing, directory) = (CancellationToken::new(), directory.into());
        Self { engine, closing, directory, warned: Arc::default(), payments: PaymentCache::default() }
    }

    /// A response of server-sent events, which ends when the server stops.
    pub fn event_stream<E: Into<BoxError> + 'static>(
        &self,
        chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Response {
        let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
        (headers, Body::from_stream(chunks.take_until(self.closing.clone().cancelled_owned()))).into_response()
    }

    /// The files of a folder, named by its real path, as this caller may see them.
    ///
    /// Clients list any folder to let the user pick one. Contents come only from a folder that is plainly a workspace of
    /// the caller's, or a request could read the whole machine by naming `/`.
    pub async fn files(&self, caller: &Caller, directory: &str) -> Result<Files, Error> {
        let (files, folder) = (self.engine.files(directory).await?, Path::new(directory));
        let covers = |workspace: &Path| folder.starts_with(worktree_of(workspace).unwrap_or(workspace));
        if covers(&self.directory) || (caller.principal.is_none() && worktree_of(folder).is_some()) {
            return Ok(files);
        }
        let used = self.engine.used_folders(caller.principal.clone()).await?;
        if used.iter().any(|used| covers(used.directory.as_ref())) {
            return Ok(files);
        }
        Ok(files.names_only(format!("{directory:.500} is none of your projects; create a session there first")))
    }

    /// Logs the warnings about a folder's settings that have not been logged before.
    pub fn warn_once(&self, directory: &str) {
        for warning in self.engine.warnings(directory).unwrap_or_else(|error| vec![error.to_string()]) {
            let mut warned = self.warned.lock();
            if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
    }
}

impl FromRef<App> for Engine {
    fn from_ref(app: &App) -> Self {
        app.engine.clone()
    }
}

/// Who made a request. Authentication attaches one to every request that it lets through.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The name of its token; `None` where no tokens are configured, and every session is in view.
    pub principal: Option<String>,
}

impl Caller {
    pub fn sees(&self, principal: Option<&str>) -> bool {
        self.principal.is_none() || self.principal.as_deref() == principal
    }

    pub async fn session(&self, engine: &Engine, id: &str) -> Result<SessionHandle, Error> {
        let id: SessionId = id.parse().map_err(|_| Error::NotFound("session"))?;
        self.visible(engine.session(&id).await?, "session")
    }

    /// Somebody else's session is answered exactly like one that does not exist.
    fn visible(&self, session: SessionHandle, what: &'static str) -> Result<SessionHandle, Error> {
        if self.sees(session.principal()) { Ok(session) } else { Err(Error::NotFound(what)) }
    }
}

/// What the `{id}` of a route names. The handler looks it up, so that a bad body or query is refused first.
pub struct Target {
    pub id: String,
    pub(crate) caller: Caller,
    pub(crate) engine: Engine,
}

impl Target {
    pub async fn session(&self) -> Result<SessionHandle, Error> {
        let mut found = self.caller.session(&self.engine, &self.id).await;
        if matches!(found, Err(Error::NotFound(_))) {
            for engine in cluster_engines(&self.engine).await? {
                found = self.caller.session(&engine, &self.id).await;
                if !matches!(found, Err(Error::NotFound(_))) {
                    break;
                }
            }
        }
        found
    }

    /// Of the project that it names.
    pub(crate) async fn folder(&self) -> Result<PathBuf, Error> {
        let project = self.id.parse().map_err(|_| Error::NotFound("project"))?;
        Ok(self.engine.project_path(&project).await?.into())
    }

    /// That folder, and the caller's tasks in its repository.
    pub(crate) async fn tasks(&self) -> Result<(Tasks, PathBuf), sprag_tasks::Error> {
        let folder = self.folder().await?;
        Ok((Tasks::of(&self.engine, &folder)?.owned_by(self.caller.principal.clone()), folder))
    }

    /// The session that holds a permission request, a question or an artifact.
    pub async fn session_with(&self, what: &'static str) -> Result<SessionHandle, Error> {
        if let Some(session) = self.engine.session_with(&self.id).await? {
            return self.caller.visible(session, what);
        }
        for engine in cluster_engines(&self.engine).await? {
            match engine.session_with(&self.id).await {
                Ok(Some(session)) => return self.caller.visible(session, what),
                // It may be another repository's.
                Ok(None) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::NotFound(what))
    }
}

/// What the `{id}` and the `{task}` of a route name.
pub(crate) struct TaskTarget {
    pub(crate) project: Target,
    pub(crate) task: String,
}

impl TaskTarget {
    /// The tasks answer for somebody else's exactly as for one that does not exist.
    pub(crate) async fn find(&self) -> Result<(Tasks, TaskId), sprag_tasks::Error> {
        Ok((self.project.tasks().await?.0, self.task.parse().map_err(|_| Error::NotFound("task"))?))
    }
}
