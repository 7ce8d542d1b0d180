//! A clone's merge queue. One detached process takes it, since only this machine has the branches that tasks land on.

use std::fs::File;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::TaskStep;
use sprag_shell::Shell;

use super::Cluster;
use crate::folder::Lock;
use crate::scheduler::Scheduled;
use crate::tasks::Listed;
use crate::{Error, Tasks};

/// While it waits for tasks that were added with `--land`.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A landing that another clone has left alone for this long is shown as waiting for that clone.
const UNATTENDED_AFTER: Duration = Duration::from_secs(60);

impl Tasks {
    /// The cluster starts the workers, so only this clone's landings can be missing a process.
    pub(crate) async fn schedule_in_cluster(
        &self,
        cluster: &dyn Cluster,
        tasks: &[Listed],
    ) -> Result<Scheduled, Error> {
        let (mut scheduled, mut obstacles) = (Scheduled::default(), cluster.obstacles().await?);
        for listed in tasks {
            let (task, step) = (&listed.task.progress, listed.task.step);
            let is_idle = !task.has_slot() && sprag_engine::now().since(listed.session.updated_at) > UNATTENDED_AFTER;
            let is_elsewhere = task.is_for_clone(step) && !task.is_for_worker(step) && !self.lands_here(listed);
            let elsewhere = (is_elsewhere && (is_idle || step == TaskStep::Cancel)).then(|| {
                "it is being landed in another clone, and goes on when a `sprag task` command runs there".into()
            });
            let obstacle = obstacles.remove(&listed.session.id).filter(|_| task.is_for_worker(step)).or(elsewhere);
            scheduled.obstacles.extend(obstacle.map(|why| (listed.id().clone(), why)));
        }
        let folder = cluster.landing_folder();
        if let Some(first) = tasks.iter().find(|listed| self.lands_here(listed))
            && let Some(claim) = Lock::try_take(folder, "claim")?
        {
            let (env, log) = (self.engine.env(), folder.join("worker.log"));
            let start = || {
                let mut process = tokio::process::Command::new(Shell::this_program());
                sprag_process::detach(process.as_std_mut());
                process.arg0("sprag").args(["cluster", "land"]).current_dir(&first.task.setup.work_tree);
                process.env_clear().envs(env.iter().chain(env.trust_variable()));
                process
                    .stdin(claim.0)
                    .stdout(Stdio::null())
                    .stderr(File::options().create(true).append(true).open(&log)?);
                process.spawn()
            };
            start().map_err(Error::file(&log))?;
        }
        Ok(scheduled)
    }

    /// For the process that `schedule_in_cluster` starts, whose claim is its standard input.
    pub async fn land_here(&self) -> Result<(), Error> {
        let claim = Arc::new(sprag_process::take_input().map_err(Error::file("the standard input"))?);
        // A landing that fails stops the engine, and the next one then gets a new process.
        while !self.engine.is_stopping() {
            let mut tasks = self.listed_awake(true).await?;
            tasks.retain(|listed| self.lands_here(listed));
            let place = |it: &Listed| Some((!it.task.progress.has_slot(), it.task.progress.landing.as_ref()?.order));
            match tasks.iter().filter(|listed| place(listed).is_some()).min_by_key(|listed| place(listed)) {
                Some(next) => {
                    crate::worker::run(self, &self.engine.session(&next.session.id).await?, &claim, None).await?
                }
                None if tasks.is_empty() => break,
                None => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
        self.engine.shutdown().await;
        let has_more = self.listed(true).await?.iter().any(|listed| self.lands_here(listed));
        if !has_more {
            sprag_git::remove_all(self.engine.data_dir())?;
        }
        // Whoever has queued a landing meanwhile has counted on this process. So it looks again once it has let go.
        claim.unlock().map_err(Error::file("the claim"))?;
        self.revive().await.map(drop)
    }

    /// Whether it is in this clone's queue, or will be without anybody's help.
    fn lands_here(&self, listed: &Listed) -> bool {
        let (setup, task) = (&listed.task.setup, &listed.task.progress);
        let clone = match &task.landing {
            Some(landing) => landing.clone.as_deref(),
            None => setup.placement.as_ref().filter(|_| setup.lands).map(|placement| &*placement.added_in),
        };
        clone.is_some() && clone == self.clone_id() && listed.task.step != TaskStep::Idle
    }
}
