//! Opens the data folder, and finds and makes sessions.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use sprag_config::Environment;
use sprag_core::{
    Amendment, Baseline, ContentId, Event, Limits, Mode, ModelId, Problem, ProjectId, Rule, Session, SessionId, Setup,
    Summary,
};
use sprag_providers::{Client, Model};
use sprag_shell::Shell;
use sprag_store::{Page, Primary, Query, Store, Tail};
use sprag_tools::{LanguageServerStatus, LanguageServers};
use sprag_workspace::Workspace;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::handle::{Scope, amended};
use crate::log::SessionLog;
use crate::observer::Observer;
use crate::recent::Recent;
use crate::runner::SessionState;
use crate::takeover::Watched;
use crate::throttle::Throttle;
use crate::{Error, SessionHandle, TaskRole, clock, slots};

/// Idle sessions and workspaces that stay in memory. Others are read from disk again when needed.
const KEPT_SESSIONS: usize = 8;
const KEPT_WORKSPACES: usize = 4;
const MAX_RULES: usize = 10_000;
/// The folder, in the data folder, that holds the supervisors' records.
pub const SPOOL: &str = "spool";

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) env: Arc<Environment>,
    /// Absolute and without symlinks.
    pub(crate) data_dir: PathBuf,
    /// The whole data folder, which tools do not open. A replica's `data_dir` lies within it.
    pub(crate) private_dir: PathBuf,
    /// The worker is handing its task on, so no further call starts.
    pub(crate) holds_calls: AtomicBool,
    pub(crate) store: Store,
    pub(crate) client: Client,
    pub(crate) shell: Arc<Shell>,
    pub(crate) language_servers: Arc<LanguageServers>,
    pub(crate) mcp: crate::mcp::Mcp,
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
    /// This engine takes over acknowledged work whenever it finds some without an owner.
    pub(crate) recovers_work: AtomicBool,
    pub(crate) task_role: Mutex<Option<TaskRole>>,
    pub(crate) watched: Mutex<Watched>,
    /// One permit for each turn that may wait in memory.
    pub(crate) loaded_waits: Semaphore,
    /// Held by the unloaded turn that is loaded next.
    pub(crate) reloads: tokio::sync::Mutex<()>,
    /// One permit, for the turns that must be resumed alone.
    pub(crate) suspects: Semaphore,
    pub(crate) folder_rules: Mutex<HashMap<Scope, Vec<Rule>>>,
    pub(crate) observer: Observer,
    pub(crate) open_sessions: crate::hooks::OpenSessions,
    /// The copies that deleted sessions named, while a collection is due for them.
    pub(crate) released_copies: Mutex<Option<HashSet<ContentId>>>,
    states: Recent<SessionId, SessionState>,
    workspaces: Recent<String, Workspace>,
    /// Each lasts only while a request is waiting or on its way, so that no old failure holds up a new message.
    throttles: Recent<ContentId, Throttle>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub id: ProjectId,
    /// Absolute and without symlinks.
    pub path: String,
}

#[derive(Clone, Debug, Default)]
pub struct NewSession {
    /// Makes creating it repeatable: a session that has this id already is returned as it is.
    pub id: Option<SessionId>,
    pub mode: Mode,
    /// `None` leaves the choice to the settings.
    pub model: Option<ModelId>,
    pub baseline: Baseline,
    /// They outrank the rules of the settings.
    pub rules: Vec<Rule>,
    pub limits: Limits,
    /// Who the session belongs to, for a front end that tells its callers apart.
    pub principal: Option<String>,
    /// The agent of messages that name none.
    pub agent: Option<String>,
    /// Somebody is watching: the model may ask questions, and writes a title.
    pub interactive: bool,
    pub parent: Option<SessionId>,
    /// A title and metadata to start with.
    pub amendment: Amendment,
}

impl Engine {
    /// Resumes nothing: a server calls `recover` for that.
    pub fn open(env: Environment) -> Result<Self, Error> {
        Self::open_with(env, None)
    }

    /// A replica has its own folder, and its primary.
    pub(crate) fn open_with(env: Environment, replica: Option<(&Path, Arc<dyn Primary>)>) -> Result<Self, Error> {
        let (private_dir, (folder, primary)) = (create_folder(&env.data_dir()?)?, replica.unzip());
        let data_dir = folder.map_or(Ok(private_dir.clone()), create_folder)?;
        Ok(Self(Arc::new(Shared {
            store: Store::open_with(&data_dir, primary)?,
            private_dir,
            holds_calls: false.into(),
            client: Client::new(env.clone()),
            shell: Arc::new(Shell::new(data_dir.join(SPOOL), Shell::this_program())),
            mcp: Default::default(),
            language_servers: Arc::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            recovers_work: false.into(),
            task_role: Mutex::default(),
            watched: Mutex::default(),
            loaded_waits: Semaphore::new(slots::loaded_waits()),
            reloads: Default::default(),
            suspects: Semaphore::new(1),
            throttles: Recent::keeping(0),
            folder_rules: Mutex::default(),
            observer: Observer::default(),
            open_sessions: Default::default(),
            released_copies: Mutex::default(),
            states: Recent::keeping(KEPT_SESSIONS),
            workspaces: Recent::keeping(KEPT_WORKSPACES),
            data_dir,
            env: env.into(),
        })))
    }

    pub fn env(&self) -> &Environment {
        &self.0.env
    }

    /// The language servers that have been started in a folder or beneath it.
    pub fn language_servers(&self, folder: &Path) -> Vec<LanguageServerStatus> {
        self.0.language_servers.statuses(folder)
    }

    /// Absolute and without symlinks.
    pub fn data_dir(&self) -> &Path {
        &self.0.data_dir
    }

    /// The position of the newest event of any session.
    pub async fn position(&self) -> Result<u64, Error> {
        Ok(self.0.store.position().await?)
    }

    /// All that comes after a position, in every session.
    pub fn tail(&self, after: u64) -> Tail {
        self.0.store.tail(after)
    }

    pub async fn open_project(&self, path: &Path) -> Result<Project, Error> {
        let refuse =
            |why: Problem| Error::Invalid(Problem::caused_by(format!("cannot work in {}: {why}", path.display()), why));
        let real = path.canonicalize().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refuse("there is no such folder; give its full path".into()),
            _ => refuse(Problem::of(error)),
        })?;
        if !real.is_dir() || (real.starts_with(&self.0.data_dir) && !self.is_tasks_agent_in(&real)) {
            return Err(refuse("name a folder, and not one of Sprag's own".into()));
        }
        let path = real.into_os_string().into_string().map_err(|_| refuse("its name is not UTF-8".into()))?;
        let id = ProjectId::of(&path);
        self.0.store.put_project(&id, &path).await?;
        Ok(Project { id, path })
    }

    /// The folder of a project that has been opened.
    pub async fn project_path(&self, project: &ProjectId) -> Result<String, Error> {
        self.0.store.project(project).await?.ok_or(Error::NotFound("project"))
    }

    /// The folders of all projects that have been opened.
    pub async fn project_paths(&self) -> Result<Vec<String>, Error> {
        Ok(self.0.store.projects().await?)
    }

    pub async fn create_session(&self, project: &ProjectId, new: NewSession) -> Result<SessionHandle, Error> {
        let directory = self.project_path(project).await?;
        let NewSession { id, mode, model, baseline, rules, limits, principal, agent, interactive, parent, amendment } =
            new;
        if rules.len() > MAX_RULES {
            return Err(Error::invalid(format!("a session takes at most {MAX_RULES} rules; use wider patterns")));
        }
        check_limits(&limits)?;
        if model.is_some() {
            self.choose_model(&directory, model.clone())?;
        }
        let lineage = match parent {
            Some(parent) => Some(self.session(&parent).await?.inspect(Session::lineage_of_child).await?),
            None => None,
        };
        let (project_id, remembered) = (project.clone(), Vec::new());
        let setup = Setup {
            project_id,
            directory,
            mode,
            model,
            baseline,
            rules,
            limits,
            principal,
            agent,
            lineage,
            remembered,
            interactive,
            task: None,
        };
        let amended = (amendment != Amendment::default()).then(|| amended(amendment)).transpose()?;
        self.begin_session(
            &id.unwrap_or_else(|| SessionId::new(clock::id_seed())),
            setup,
            amended.into_iter().collect(),
        )
        .await
    }

    /// Creates a session with its first events, unless it exists.
    pub(crate) async fn begin_session(
        &self,
        id: &SessionId,
        setup: Setup,
        events: Vec<Event>,
    ) -> Result<SessionHandle, Error> {
        let session =
            self.handle_at(id, Scope { directory: setup.directory.clone(), principal: setup.principal.clone() });
        session.log().begin(setup, events).await?;
        Ok(session)
    }

    pub async fn session(&self, id: &SessionId) -> Result<SessionHandle, Error> {
        let summary = self.0.store.summary(id).await?.ok_or(Error::NotFound("session"))?;
        let session = self.handle(&summary);
        if summary.has_work && summary.task.is_none() {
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
        for summary in page.sessions.iter_mut().filter(|summary| summary.has_work && summary.task.is_none()) {
            // A session that cannot be opened must not hide the others.
            if let Ok(Some(current)) = self.handle(summary).notice_crash().await {
                *summary = current;
            }
        }
        Ok(page)
    }

    /// Every page of a query, as stored.
    pub async fn all_sessions(&self, mut query: Query) -> Result<Vec<Summary>, Error> {
        let mut sessions = Vec::new();
        loop {
            let page = self.0.store.sessions(query.clone()).await?;
            sessions.extend(page.sessions);
            query.before = page.next;
            if query.before.is_none() {
                return Ok(sessions);
            }
        }
    }

    /// Stops working, and ends background children, and jobs unless it is a server's.
    /// Running commands and unfinished turns are left for the next engine.
    pub async fn shutdown(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        Box::pin(self.end_sessions()).await;
        self.0.language_servers.shutdown().await;
        self.0.shell.shutdown().await;
        self.0.mcp.pool.shutdown().await;
    }

    pub(crate) fn handle(&self, summary: &Summary) -> SessionHandle {
        self.handle_at(
            &summary.id,
            Scope { directory: summary.directory.clone(), principal: summary.principal.clone() },
        )
    }

    pub(crate) fn handle_at(&self, id: &SessionId, scope: Scope) -> SessionHandle {
        let Shared { states, store, observer, env, .. } = &*self.0;
        let log = || SessionLog::new(id.clone(), store.clone(), observer.clone(), env.clone());
        let Ok(state) = states.get_or_try(id, || Ok::<_, Infallible>(SessionState::new(log())));
        SessionHandle { engine: self.clone(), state, scope }
    }

    /// Whether this process works on the session, or is going to try again.
    pub(crate) fn has_runner(&self, id: &SessionId) -> bool {
        self.0.states.peek(id).is_some_and(|state| state.has_runner())
    }

    pub(crate) fn throttle(&self, model: &Model) -> Arc<Throttle> {
        let id = model.quota_id();
        let Ok(throttle) = self.0.throttles.get_or_try(&id, || Ok::<_, Infallible>(Throttle::new(&id)));
        throttle
    }

    /// Closes the workspace as soon as no turn is using it.
    pub(crate) fn release_workspace(&self, directory: &str) {
        self.0.workspaces.release(&directory.into());
    }

    pub(crate) fn workspace(&self, directory: &str) -> Result<Arc<Workspace>, Error> {
        check_folder(directory)?;
        let open = || Workspace::open(directory.as_ref(), &self.0.data_dir).map(|it| it.with_home(self.env().home()));
        self.0.workspaces.get_or_try(&directory.into(), open).map_err(|error| Error::Setup(Problem::of(error)))
    }
}

/// Returns its real path.
fn create_folder(folder: &Path) -> Result<PathBuf, Error> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.and_then(|()| folder.canonicalize()).map_err(|error| {
        let why = format!("cannot use {}: {error}; set XDG_DATA_HOME to a writable folder", folder.display());
        Error::Setup(Problem::caused_by(why, error))
    })
}

pub(crate) fn check_folder(directory: &str) -> Result<(), Error> {
    let is_gone = || Error::setup(format!("the session's folder {directory} is gone; put it back to go on"));
    Path::new(directory).is_dir().then_some(()).ok_or_else(is_gone)
}

pub(crate) fn check_limits(limits: &Limits) -> Result<(), Error> {
    let refusal = || Error::invalid("a limit on time or cost must be a number above zero");
    if limits.is_valid() { Ok(()) } else { Err(refusal()) }
}
