//! Opens the data folder, and finds and makes sessions.

use std::convert::Infallible;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_config::{Environment, Settings};
use sprag_core::{Baseline, Limits, Mode, ModelId, ProjectId, Rule, SessionId, Setup};
use sprag_providers::{Catalog, Client};
use sprag_shell::Shell;
use sprag_store::{Page, Query, Store};
use sprag_workspace::Workspace;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::describe;
use crate::recent::Recent;
use crate::runner::Seat;
use crate::{Error, SessionHandle, mint};

/// Idle sessions and workspaces that stay in memory. Others are read from disk again when needed.
const KEPT_SESSIONS: usize = 8;
const KEPT_WORKSPACES: usize = 4;
const MAX_RULES: usize = 10_000;

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) env: Environment,
    /// Absolute and without symlinks.
    pub(crate) data_dir: PathBuf,
    pub(crate) store: Store,
    pub(crate) client: Client,
    pub(crate) shell: Arc<Shell>,
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
    seats: Recent<SessionId, Seat>,
    workspaces: Recent<String, Workspace>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub id: ProjectId,
    /// Absolute and without symlinks.
    pub path: String,
}

#[derive(Clone, Debug, Default)]
pub struct NewSession {
    pub mode: Mode,
    /// `None` leaves the choice to the settings.
    pub model: Option<ModelId>,
    pub baseline: Baseline,
    /// They outrank the rules of the settings.
    pub rules: Vec<Rule>,
    pub limits: Limits,
    /// Who the session belongs to, for a front end that tells its callers apart.
    pub holder: Option<String>,
}

impl Engine {
    /// Resumes nothing: a server calls `recover` for that.
    pub fn open(env: Environment) -> Result<Self, Error> {
        let data_dir = env.data_dir()?;
        let data_dir = std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&data_dir)
            .and_then(|()| data_dir.canonicalize())
            .map_err(|error| {
                Error::Setup(format!(
                    "cannot use {}: {error}; set XDG_DATA_HOME to a writable folder",
                    data_dir.display()
                ))
            })?;
        Ok(Self(Arc::new(Shared {
            store: Store::open(&data_dir)?,
            client: Client::new(),
            shell: Arc::new(Shell::new(data_dir.join("spool"), Shell::this_program())),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            seats: Recent::keeping(KEPT_SESSIONS),
            workspaces: Recent::keeping(KEPT_WORKSPACES),
            data_dir,
            env,
        })))
    }

    pub fn env(&self) -> &Environment {
        &self.0.env
    }

    /// The settings of a folder, as they are now.
    pub fn settings(&self, directory: &str) -> Result<Settings, Error> {
        Ok(Settings::load(directory.as_ref(), &self.0.env)?)
    }

    /// The model that a message in this folder would use, checked to be usable.
    pub fn choose_model(&self, directory: &str, wanted: Option<ModelId>) -> Result<ModelId, Error> {
        let catalog = Catalog::new(&self.settings(directory)?, &self.0.env);
        let id = wanted.map_or_else(|| catalog.default_model(), Ok)?;
        catalog.resolve(&id)?;
        Ok(id)
    }

    pub async fn open_project(&self, path: &Path) -> Result<Project, Error> {
        let refuse = |why: String| Error::Invalid(format!("cannot work in {}: {why}", path.display()));
        let real = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
        if !real.is_dir() || real.starts_with(&self.0.data_dir) {
            return Err(refuse("name a folder, and not one of Sprag's own".into()));
        }
        let path = real.into_os_string().into_string().map_err(|_| refuse("its name is not UTF-8".into()))?;
        let id = ProjectId::of(&path);
        self.0.store.put_project(&id, &path).await?;
        Ok(Project { id, path })
    }

    pub async fn create_session(&self, project: &ProjectId, new: NewSession) -> Result<SessionHandle, Error> {
        let directory = self.0.store.project(project).await?.ok_or(Error::NotFound("project"))?;
        let NewSession { mode, model, baseline, rules, limits, holder } = new;
        if rules.len() > MAX_RULES {
            return Err(Error::Invalid(format!("a session takes at most {MAX_RULES} rules; use wider patterns")));
        }
        if model.is_some() {
            self.choose_model(&directory, model.clone())?;
        }
        let session = self.handle(&SessionId::new(mint::seed()), &holder);
        let setup = Setup { project_id: project.clone(), directory, mode, model, baseline, rules, limits, holder };
        session.journal().begin(setup).await?;
        Ok(session)
    }

    pub async fn session(&self, id: &SessionId) -> Result<SessionHandle, Error> {
        let summary = self.0.store.summary(id).await?.ok_or(Error::NotFound("session"))?;
        let session = self.handle(id, &summary.holder);
        if summary.has_work {
            session.notice_crash().await?;
        }
        Ok(session)
    }

    /// The session that a permission request or an artifact belongs to.
    pub async fn session_with(&self, id: &str) -> Result<Option<SessionHandle>, Error> {
        match self.0.store.session_by_key(id).await? {
            Some(session) => self.session(&session).await.map(Some),
            None => Ok(None),
        }
    }

    /// A page of sessions, the most recently active first.
    pub async fn sessions(&self, query: Query) -> Result<Page, Error> {
        let mut page = self.0.store.sessions(query).await?;
        for summary in page.sessions.iter_mut().filter(|summary| summary.has_work) {
            // A session that cannot be opened must not hide the others.
            if let Ok(Some(current)) = self.handle(&summary.id, &summary.holder).notice_crash().await {
                *summary = current;
            }
        }
        Ok(page)
    }

    /// Takes over the work that dead processes left: acknowledged turns resume, and awaited ones are held.
    pub async fn recover(&self) -> Result<(), Error> {
        let mut before = None;
        loop {
            let page = self.0.store.sessions(Query { with_work: true, before, limit: 100, ..Query::default() }).await?;
            for summary in page.sessions {
                if let Err(error) = self.handle(&summary.id, &summary.holder).submit(|_| Ok(Vec::new())).await {
                    tracing::error!(session = %summary.id, "cannot recover: {}", describe(&error));
                }
            }
            before = page.next;
            if before.is_none() {
                return Ok(());
            }
        }
    }

    /// Stops working, and ends background children. Running commands and unfinished turns are left for the next engine.
    pub async fn shutdown(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.0.shell.shutdown().await;
    }

    fn handle(&self, id: &SessionId, holder: &Option<String>) -> SessionHandle {
        let Ok(seat) = self.0.seats.get_or_try(id, || Ok::<_, Infallible>(Seat::new(id.clone(), self.0.store.clone())));
        SessionHandle { engine: self.clone(), seat, holder: holder.clone() }
    }

    pub(crate) fn workspace(&self, directory: &String) -> Result<Arc<Workspace>, Error> {
        if !Path::new(directory).is_dir() {
            return Err(Error::Setup(format!("the session's folder {directory} is gone; put it back to go on")));
        }
        let open = || Workspace::open(directory.as_ref(), &self.0.data_dir);
        self.0.workspaces.get_or_try(directory, open).map_err(|error| Error::Setup(describe(&error)))
    }
}
