//! A repository's tasks: finding, listing and watching them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{Event, ProjectId, Summary, TaskId, TaskState, TaskSummary};
use sprag_engine::{Engine, Query, SessionHandle, Tail, TailEntry};
use sprag_git::Repository;

use crate::cluster::{self, Cluster};
use crate::error::refuse;
use crate::folder::RepositoryFolder;
use crate::{Details, Error, Row};

/// A worker's death leaves no event, so whoever waits also looks this often.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_IN_CLUSTER_EVERY: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct Tasks {
    pub(crate) engine: Engine,
    pub(crate) project: ProjectId,
    pub(crate) folder: RepositoryFolder,
    /// If set, only this token's tasks exist, as far as the caller can tell.
    pub(crate) principal: Option<String>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
}

/// A task as it is stored for lists.
#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) session: Summary,
    pub(crate) task: Box<TaskSummary>,
}

/// Tells when tasks may have changed, in any process.
pub struct Changes(
    /// `None` in a cluster, which is polled instead.
    Option<Tail>,
);

impl Tasks {
    /// Those of the repository that holds `folder`. All its work trees share them. If a cluster is configured, they are
    /// the cluster's, and have an [engine](Self::engine) of their own.
    pub fn of(engine: &Engine, folder: &Path) -> Result<Self, Error> {
        let folder = real_folder(folder)?;
        if let Some(connector) = cluster::connector(engine.env())? {
            return connector.connect(engine.env(), &repository_of(&folder)?);
        }
        let project = match RepositoryFolder::project_of(engine.data_dir(), &folder) {
            Some(project) => project,
            None => ProjectId::of(&repository_of(&folder)?.common_dir().to_string_lossy()),
        };
        Ok(Self::of_project(engine, project))
    }

    /// Those of each repository that has had any.
    pub fn of_all_repositories(engine: &Engine) -> Vec<Self> {
        RepositoryFolder::projects(engine.data_dir()).into_iter().map(|it| Self::of_project(engine, it)).collect()
    }

    /// Those of all repositories. In a cluster, those of the clones that hold `folder` or a project.
    pub async fn everywhere(engine: &Engine, folder: &Path) -> Result<Vec<Self>, Error> {
        if cluster::connector(engine.env())?.is_none() {
            return Ok(Self::of_all_repositories(engine));
        }
        // A project need not be a repository with an origin.
        let folders = [folder.into()].into_iter().chain(engine.project_paths().await?.into_iter().map(PathBuf::from));
        Ok(folders.filter_map(|folder: PathBuf| Self::of(engine, &folder).ok()).collect())
    }

    pub(crate) fn of_project(engine: &Engine, project: ProjectId) -> Self {
        let folder = RepositoryFolder::new(engine.data_dir(), &project);
        Self { engine: engine.clone(), project, folder, principal: None, cluster: None }
    }

    /// As a server's token sees them: it owns the ones that it adds, and cannot find others.
    pub fn owned_by(self, principal: Option<String>) -> Self {
        Self { principal, ..self }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Names the repository, or in a cluster its origin.
    pub fn project(&self) -> &ProjectId {
        &self.project
    }

    /// In the order in which they were added. Workers that are missing are started.
    pub async fn list(&self) -> Result<Vec<Row>, Error> {
        let mut tasks = self.listed_awake(false).await?;
        let scheduled = self.schedule(&tasks).await?;
        if scheduled.has_ended_some {
            tasks = self.listed(false).await?;
        }
        let row = |listed: Listed| Row::new(scheduled.obstacles.get(listed.id()), listed);
        Ok(tasks.into_iter().filter(|listed| self.can_see(listed)).map(row).collect())
    }

    /// The git folders that have tasks, and are no longer there. A repository is known by its path.
    pub async fn lost_repositories(engine: &Engine) -> Result<Vec<String>, Error> {
        let mut lost = Vec::new();
        for tasks in Self::of_all_repositories(engine) {
            let unlanded = tasks.listed(false).await?.into_iter().find(|it| it.task.state != TaskState::Landed);
            lost.extend(unlanded.map(|it| it.task.setup.git_dir).filter(|folder| !Path::new(folder).exists()));
        }
        Ok(lost)
    }

    pub async fn get(&self, id: &TaskId) -> Result<Row, Error> {
        let scheduled = self.revive().await?;
        Ok(Row::new(scheduled.obstacles.get(id), self.find(id).await?))
    }

    pub async fn show(&self, id: &TaskId) -> Result<Details, Error> {
        let row = self.get(id).await?;
        let session = self.engine.session(&row.session_id).await?;
        let folder = session.inspect(|it| sprag_engine::settings_folder(&it.setup.directory, it.setup.task.as_deref()));
        let mask = self.engine.mask(&folder.await?);
        Ok(session.inspect(|session| Details::new(row, session, &mask)).await?)
    }

    /// Its conversation. Messages and answers that go to it reach the task's worker.
    pub async fn session(&self, id: &TaskId) -> Result<SessionHandle, Error> {
        Ok(self.engine.session(&self.find(id).await?.session.id).await?)
    }

    /// The top of its checkout.
    pub async fn path(&self, id: &TaskId) -> Result<PathBuf, Error> {
        self.refuse_in_cluster(&format!("`sprag task diff {id}` shows its changes, and `wait` fetches its branch"))?;
        let (listed, path) = (self.find(id).await?, self.folder.task(id).checkout());
        match listed.task.progress.result {
            _ if path.is_dir() => Ok(path),
            Some(_) if listed.task.state.has_ended() => refuse(format!("the checkout of {id} has been freed")),
            _ => refuse(format!("{id} has no checkout yet; it gets one when it starts")),
        }
    }

    pub async fn changes(&self) -> Result<Changes, Error> {
        Ok(Changes(if self.is_in_cluster() { None } else { Some(self.engine.tail(self.engine.position().await?)) }))
    }

    /// For a place in line that comes after all that have been given.
    pub(crate) async fn next_order(&self) -> Result<u64, Error> {
        match &self.cluster {
            Some(cluster) => cluster.next_order().await,
            None => Ok(self.engine.position().await?),
        }
    }

    pub(crate) async fn find(&self, id: &TaskId) -> Result<Listed, Error> {
        let found = self.find_any(id).await?.filter(|listed| listed.id() == id && self.can_see(listed));
        found.ok_or_else(|| Error::NotFound(id.clone()))
    }

    /// Whoever owns it, and in whichever case its id is written.
    pub(crate) async fn find_any(&self, id: &TaskId) -> Result<Option<Listed>, Error> {
        Ok(self.engine.task(&self.project, id).await?.and_then(Listed::of))
    }

    /// Of all owners, in order.
    pub(crate) async fn listed(&self, only_with_work: bool) -> Result<Vec<Listed>, Error> {
        let project = Some(self.project.clone());
        let query = Query { project, roots: true, with_work: only_with_work, limit: usize::MAX, ..Query::default() };
        let mut tasks: Vec<_> = self.engine.all_sessions(query).await?.into_iter().filter_map(Listed::of).collect();
        tasks.sort_by_key(|listed| listed.task.setup.order);
        Ok(tasks)
    }

    pub(crate) fn can_see(&self, listed: &Listed) -> bool {
        self.principal.is_none() || self.principal == listed.session.principal
    }
}

impl Listed {
    pub(crate) fn of(mut session: Summary) -> Option<Self> {
        let mut task = session.task.take()?;
        task.setup.settings_folder = sprag_engine::settings_folder(&session.directory, Some(&task.setup));
        Some(Self { task, session })
    }

    pub(crate) fn id(&self) -> &TaskId {
        &self.task.setup.id
    }
}

impl Changes {
    /// Waits until any session may have a new event, or have been deleted. Cancel-safe.
    pub async fn any(&mut self) -> Result<(), Error> {
        let Some(tail) = &mut self.0 else {
            tokio::time::sleep(LOOK_IN_CLUSTER_EVERY).await;
            return Ok(());
        };
        while next(tail).await?.position().is_none() {}
        Ok(())
    }

    /// Waits until some task may have taken or freed a slot, or may need a new worker.
    pub(crate) async fn of_state(&mut self) -> Result<(), Error> {
        let Some(tail) = &mut self.0 else { return self.any().await };
        let of_task = async {
            loop {
                match next(tail).await? {
                    TailEntry::Stored { record, .. }
                        if matches!(record.event, Event::Task(_) | Event::CancelRequested { .. }) =>
                    {
                        return Ok(());
                    }
                    _ => {}
                }
            }
        };
        tokio::time::timeout(LOOK_EVERY, of_task).await.unwrap_or(Ok::<_, Error>(()))?;
        // One look covers all that has happened so far.
        while tokio::time::timeout(Duration::ZERO, next(tail)).await.is_ok_and(|entry| entry.is_ok()) {}
        Ok(())
    }
}

async fn next(tail: &mut Tail) -> Result<TailEntry, Error> {
    Ok(tail.next().await.map_err(sprag_engine::Error::from)?)
}

pub(crate) fn real_folder(folder: &Path) -> Result<PathBuf, Error> {
    let real = folder.canonicalize().ok().filter(|real| real.is_dir() && real.to_str().is_some());
    real.ok_or_else(|| Error::Invalid(format!("cannot work in {}: name a folder, in UTF-8", folder.display())))
}

pub(crate) fn repository_of(folder: &Path) -> Result<Repository, Error> {
    let advice = "tasks need one, so run `git init` and commit, or use `sprag run`";
    let refusal = || Error::Invalid(format!("{} is not in a git repository; {advice}", folder.display()));
    Repository::containing(folder).ok_or_else(refusal)
}
