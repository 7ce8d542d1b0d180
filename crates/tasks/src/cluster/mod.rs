//! What tasks need of a cluster, beyond an engine whose logs are shared. The crate `sprag-cluster` supplies it.
//!
//! A cluster's task takes the same steps as any other. A worker takes most, with a clone of its own in the place of the
//! user's repository. The steps of a landing are taken beside the clone that asked for it.

mod client;
pub(crate) mod commits;
mod landings;
mod origin;

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use sprag_config::{ClusterSettings, Secrets};
use sprag_core::{Mask, ModelId, ProjectId, SessionId, TaskId};
use sprag_engine::{Engine, Environment};
use sprag_git::{Checkout, Repository};
use sprag_shell::Shell;

pub use self::client::parse_label;
pub use self::origin::{Origin, git_for_origin};
pub(crate) use self::origin::{Remote, with_origin};
use crate::folder::RepositoryFolder;
use crate::{Error, Tasks};

pub const NOT_BUILT: &str = "this build of Sprag has no cluster support; get one that has, with `cargo install --locked \
                             --path crates/sprag --features cluster` in Sprag's repository";

static CONNECTOR: OnceLock<Box<dyn Connector>> = OnceLock::new();

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

pub trait Connector: Send + Sync {
    /// The tasks that the cluster has for this clone's origin.
    fn connect(&self, env: &Environment, repository: &Repository) -> Result<Tasks, Error>;
}

/// One repository's part of a cluster, as one process sees it.
pub trait Cluster: Send + Sync {
    /// Names the user's clone. `None` on a worker.
    fn clone_id(&self) -> Option<&str>;
    fn landing_folder(&self) -> &Path;
    /// Above every earlier one, by more than a batch has tasks.
    fn next_order(&self) -> Pending<'_, u64>;
    /// That of a worker which would take such a task, or else of any.
    fn default_model<'a>(&'a self, origin: &'a Origin, labels: &'a [String]) -> Pending<'a, Option<ModelId>>;
    /// Why workers could not start some tasks.
    fn obstacles(&self) -> Pending<'_, HashMap<SessionId, String>>;
    /// Has a task that has an obstacle offered again at once.
    fn retry<'a>(&'a self, task: &'a TaskId) -> Pending<'a, ()>;
    fn has_commits<'a>(&'a self, head: &'a str) -> Pending<'a, bool>;
    fn put_commits<'a>(&'a self, head: &'a str, pack: &'a [u8]) -> Pending<'a, ()>;
    fn commits<'a>(&'a self, head: &'a str) -> Pending<'a, Option<Vec<u8>>>;
    /// From now on, each result is committed together with what it has changed in this checkout.
    fn keep(&self, checkout: KeptCheckout) -> Pending<'_, ()>;
    /// Puts those changes into a checkout that has just been reset. Returns the files that were not kept.
    fn restore<'a>(&'a self, task: &'a SessionId, checkout: &'a Checkout, key: &'a str) -> Pending<'a, Vec<String>>;
}

pub struct KeptCheckout {
    pub checkout: Checkout,
    /// Names its last reset.
    pub key: String,
    /// The folder in it where the session works.
    pub workspace: PathBuf,
    pub(crate) secrets: Secrets,
}

impl KeptCheckout {
    /// Finds what must not leave the machine.
    pub fn mask(&self) -> Mask {
        self.secrets.mask(&self.workspace)
    }
}

/// From now on, [`Tasks::of`] gives a cluster's tasks if one is configured.
pub fn use_cluster(connector: impl Connector + 'static) {
    let _ = CONNECTOR.set(Box::new(connector));
}

/// `None` if no cluster is configured.
pub(crate) fn connector(env: &Environment) -> Result<Option<&'static dyn Connector>, Error> {
    // Settings that cannot be read must not keep a person from their own machine's tasks. Adding one reports them.
    let url = ClusterSettings::load(env).ok().and_then(|settings| settings.postgres_url);
    if url.is_none() && env.get(ClusterSettings::POSTGRES_URL).is_none() {
        return Ok(None);
    }
    let unbuilt = || Error::Invalid(format!("a cluster is configured, but {NOT_BUILT}"));
    Ok(Some(&**CONNECTOR.get().ok_or_else(unbuilt)?))
}

/// Those that have the sessions of a cluster's tasks, for the projects that have been opened. None without a cluster.
pub async fn cluster_engines(engine: &Engine) -> Result<Vec<Engine>, sprag_engine::Error> {
    if !matches!(connector(engine.env()), Ok(Some(_))) {
        return Ok(Vec::new());
    }
    // A project need not be a repository with an origin.
    let folders = engine.project_paths().await?;
    Ok(folders.iter().filter_map(|folder| Some(Tasks::of(engine, folder.as_ref()).ok()?.engine)).collect())
}

impl Tasks {
    /// `engine` is a replica of the cluster's logs.
    pub fn in_cluster(engine: &Engine, project: ProjectId, cluster: Arc<dyn Cluster>) -> Self {
        Self { cluster: Some(cluster), ..Self::of_project(engine, project) }
    }

    pub fn is_in_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub(crate) fn clone_id(&self) -> Option<&str> {
        self.cluster.as_ref()?.clone_id()
    }

    pub(crate) fn is_on_worker(&self) -> bool {
        self.is_in_cluster() && self.clone_id().is_none()
    }
}

/// Stands in a cluster's logs for the folder that a worker has for the task.
pub fn portable_folder(session: &SessionId) -> PathBuf {
    Path::new("/cluster").join(session.as_str())
}

/// The folder `inside` of a work tree, or the nearest above it that is there. It never leads out of the tree.
pub fn folder_within(work_tree: &Path, inside: &str) -> PathBuf {
    let mut folder = work_tree.to_owned();
    for part in Path::new(inside).components() {
        if !matches!(part, Component::Normal(_)) || !folder.join(part).symlink_metadata().is_ok_and(|it| it.is_dir()) {
            break;
        }
        folder.push(part);
    }
    folder
}

/// Ends every command of the tasks in a replica's folder. It needs no log.
pub async fn end_processes_in(data_dir: &Path) {
    let repositories = RepositoryFolder::projects(data_dir).into_iter().map(|it| RepositoryFolder::new(data_dir, &it));
    let of_workers = repositories.flat_map(|folder| folder.ids().into_iter().map(move |id| folder.task(&id).spool()));
    for spool in of_workers.chain([data_dir.join(sprag_engine::SPOOL)]).collect::<Vec<_>>() {
        let shell = Shell::new(spool, Shell::this_program());
        shell.end_processes(&shell.sessions()).await;
    }
}
