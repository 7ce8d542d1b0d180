//! What a task needs of the engine in order to move between machines.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sprag_core::{ArtifactId, Call};
use sprag_store::Primary;

use crate::{Engine, Environment, Error, SessionHandle};

impl Engine {
    /// Its logs are those of `primary`, and are copied to `folder`, which lies within the data folder. It looks every
    /// `poll` for what others add to the logs that it follows.
    pub fn open_replica(
        env: Environment,
        folder: &Path,
        primary: Arc<dyn Primary>,
        poll: Duration,
    ) -> Result<Self, Error> {
        let engine = Self::open_with(env, Some((folder, primary)))?;
        let (store, stopping) = (engine.0.store.clone(), engine.0.stopping.clone());
        engine.0.tasks.spawn(async move { stopping.run_until_cancelled(store.keep_current(poll)).await });
        Ok(engine)
    }

    /// From now on no call starts. Those that have started go on.
    pub fn hold_calls(&self) {
        self.0.holds_calls.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn wait_if_calls_are_held(&self) {
        if self.0.holds_calls.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    }

    /// Whether any command has a process, or has left one.
    pub fn has_processes(&self) -> bool {
        self.0.shell.sessions().iter().any(|session| self.0.shell.has_processes(session))
    }
}

impl SessionHandle {
    /// The contents of an artifact that a cluster's worker has made. Any other is at [`artifact_path`](Self::artifact_path).
    pub async fn workers_artifact(&self, id: &ArtifactId) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.engine.0.store.artifact(self.id(), id).await?)
    }

    /// Whether its commands are another machine's, which alone can tell how they end.
    pub(crate) async fn runs_elsewhere(&self) -> Result<bool, Error> {
        Ok(self.engine.is_clusters_client(&*self.log().lock().await?))
    }

    /// Those of the session and of its subagents.
    pub async fn calls_under_way(&self) -> Result<Vec<Call>, Error> {
        let mut calls = Vec::new();
        for session in self.tree().await? {
            session.inspect(|it| calls.extend(it.calls_under_way().cloned())).await?;
        }
        Ok(calls)
    }

    /// For a task that has come from another machine.
    pub async fn close_calls_as_unknown(&self) -> Result<(), Error> {
        for session in self.tree().await? {
            session.log().record(|it| Ok(it.arrival_events())).await?;
        }
        Ok(())
    }

    async fn tree(&self) -> Result<Vec<Self>, Error> {
        let mut sessions = Vec::new();
        for id in self.with_subagents().await? {
            let summary = self.engine.0.store.summary(&id).await?;
            sessions.extend(summary.filter(|it| it.has_work || it.parent.is_none()).map(|it| self.engine.handle(&it)));
        }
        Ok(sessions)
    }
}
