//! What a task has changed so far.

use serde::Serialize;
use sprag_core::{CommitRange, TaskId, TaskState};
use sprag_engine::Environment;

use crate::repository::UserRepository;
use crate::worker::reset_key;
use crate::{Error, Tasks};

const MAX_DIFF_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// As `git diff` prints it, with secrets masked.
    pub diff: String,
    pub is_cut: bool,
}

impl Tasks {
    /// Of what would be landed, or has been. For an unfinished task, that is its checkout as it now is.
    pub async fn diff(&self, id: &TaskId) -> Result<Diff, Error> {
        let listed = self.find(id).await?;
        let task = &listed.task;
        let (Some(result), Some(work)) = (&task.progress.result, &task.progress.work) else {
            return Ok(Diff::default());
        };
        let repository = UserRepository::open(&task.setup, self.engine.env(), None).await?;
        let _copy = if self.is_in_cluster() { Some(self.folder.lock().await?) } else { None };
        self.copy_here(&listed, &repository).await?;
        let checkout = repository.checkout(&self.folder.task(id));
        // The user may have changed its branch or its checkout, and that would be landed too.
        let branch = repository.git.commit_of(&repository.branch).await?;
        let moved = branch.filter(|tip| task.state == TaskState::Done && *tip != result.head);
        let is_committed = match task.state {
            // What a commit has left out is still in the checkout.
            TaskState::Done => moved.is_some() || task.progress.warning.is_some(),
            state => state == TaskState::Landed,
        };
        let mut mask = self.engine.mask(&task.setup.settings_folder);
        let diff = if !is_committed && checkout.has_files_for(&reset_key(&task.progress))? {
            // Its commits hold nothing of the copied files, but its checkout may.
            let (env, trust) = (self.engine.env(), task.setup.is_trusted.then_some((Environment::TRUST, "1")));
            let env: Environment = env.iter().chain(env.trust_variable()).chain(trust).collect();
            mask = mask.with(&repository.copies(&task.setup, &env, &work.base).await?.1);
            checkout.diff_since(&work.base, &[], MAX_DIFF_BYTES).await?
        } else {
            let mut commits = CommitRange { head: moved.clone().unwrap_or(result.head.clone()), ..result.clone() };
            if let Some(target) = task.setup.lands_on.as_ref().filter(|_| moved.is_some())
                && let Some(tip) = repository.tip_of(target).await?
            {
                commits = UserRepository::own_commits(&repository.git, &commits, &tip).await?;
            }
            repository.git.diff(&[&commits.base, &commits.head], MAX_DIFF_BYTES).await?
        };
        Ok(Diff { is_cut: diff.len() as u64 >= MAX_DIFF_BYTES, diff: mask.masked(&diff) })
    }
}
