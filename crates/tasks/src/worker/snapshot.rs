//! Takes a checkout's state as commits, for a pack, and keeps an unpacked one through the checkout's preparation.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sprag_core::{CommitRange, Mask, Task, TaskSetup};
use sprag_engine::SessionHandle;
use sprag_git::{Checkout, CommitObject, Stage};
use sprag_transfer::Snapshot;

use super::commit::{Line, Source};
use super::{Worker, reset_key};
use crate::folder::TaskFolder;
use crate::{Error, Tasks};

/// What a stopped task has in its checkout.
pub(crate) struct Stopped {
    /// `None` if it has no checkout.
    pub(crate) snapshot: Option<Snapshot>,
    /// What the checkout has, and the snapshot lacks.
    pub(crate) warning: Option<String>,
    pub(crate) mask: Mask,
}

/// Says that a checkout has come from a pack, and so lacks what `checkout.copy` and `checkout.prepare` give it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unprepared {
    /// It no longer counts once the checkout is reset for something else.
    pub(crate) key: String,
    pub(crate) snapshot: Snapshot,
}

impl Stopped {
    /// For a caller who has the task's claim. It ends what a dead worker has left running.
    pub(crate) async fn of(
        tasks: &Tasks,
        session: &SessionHandle,
        (setup, task): (&TaskSetup, &Task),
        base: &str,
        claim: Arc<File>,
    ) -> Result<Self, Error> {
        let mut worker = Worker::new(tasks, session, setup, claim).await?;
        // Whoever finishes the task makes these commits anew.
        worker.repository.signs = false;
        session.end_processes().await?;
        worker.end_commands().await;
        worker.watch_secrets(&worker.checkout, base).await?;
        let (snapshot, warning) = match worker.snapshot(task).await? {
            Some((snapshot, secret)) => {
                let commits = CommitRange { base: base.into(), head: snapshot.files.clone() };
                (Some(snapshot), worker.warning(task, &commits, secret).await?)
            }
            None => (Unprepared::read(&worker.folder, task)?, None),
        };
        Ok(Self { snapshot, warning, mask: worker.mask() })
    }
}

impl Unprepared {
    pub(crate) fn write(&self, folder: &TaskFolder) -> Result<(), Error> {
        let (path, json) = (folder.unprepared(), serde_json::json!(self).to_string());
        sprag_config::write_privately(&path, json.as_bytes()).map_err(Error::file(path))
    }

    fn read(folder: &TaskFolder, task: &Task) -> Result<Option<Snapshot>, Error> {
        let read = fs::read(folder.unprepared()).and_then(|json| Ok(serde_json::from_slice::<Self>(&json)?));
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                let Self { key, snapshot } = read.map_err(Error::file(folder.unprepared()))?;
                Ok((key == reset_key(task) && folder.git_dir().is_dir()).then_some(snapshot))
            }
        }
    }
}

impl Worker<'_> {
    /// Preparing a checkout resets it. So an unpacked one's state is taken first, and returned for [`restore`].
    pub(super) async fn set_aside_unpacked(&self, task: &Task) -> Result<Option<Snapshot>, Error> {
        let Some(unpacked) = Unprepared::read(&self.folder, task)? else { return Ok(None) };
        // The user may have worked there since.
        let Some((snapshot, _)) = self.snapshot(task).await? else { return Ok(Some(unpacked)) };
        Unprepared { key: reset_key(task), snapshot: snapshot.clone() }.write(&self.folder)?;
        self.checkout.begin("")?;
        Ok(Some(snapshot))
    }

    /// Like a task's result, it has no secret and no copied file. Also returns the files that were left out for a secret.
    async fn snapshot(&self, task: &Task) -> Result<Option<(Snapshot, BTreeSet<String>)>, Error> {
        let is_ready = self.checkout.has_files_for(&reset_key(task))?;
        let Some(work) = task.work.clone().filter(|_| is_ready) else { return Ok(None) };
        let mut line = Line { commits: work.clone(), mask: self.mask(), left_out: BTreeSet::new(), runs_hooks: false };
        let has_own_commits = self.replay_agents_commits(task, &mut line).await?;
        self.refuse_changed_repositories(&work, has_own_commits).await?;
        let head = line.commits.head.clone();
        self.checkout.stage(Stage::All).await?;
        self.checkout.attach_submodules().await?;
        let uncommitted = CommitObject { message: "Uncommitted changes\n".into(), ..CommitObject::default() };
        self.commit_staged(&mut line, uncommitted, Source::Files).await?;
        Ok(Some((Snapshot { head, files: line.commits.head }, line.left_out)))
    }
}

/// Gives a checkout that has just been reset the snapshot's files, as changes to its `head`.
pub(crate) async fn restore(checkout: &Checkout, snapshot: &Snapshot) -> Result<(), Error> {
    checkout.git().run(&["read-tree", "--reset", "-u", &snapshot.files]).await?;
    Ok(checkout.git().run(&["read-tree", "--reset", &snapshot.head]).await.map(drop)?)
}
