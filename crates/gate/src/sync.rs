//! Brings a run's rebase and fixes to the user's branch, without losing anything that is there.

use std::path::Path;

use sprag_git::short;

use crate::error::refuse;
use crate::gate::{current_branch, user_git};
use crate::{Error, Gate, Run, State};

impl Gate {
    /// Says what it did.
    pub async fn sync(&self, directory: &Path, run: &Run) -> Result<String, Error> {
        self.refuse_nesting()?;
        let done = self.move_branch(directory, run).await?;
        // The gate's branch is at a commit as it was pushed. After a rebase, the next push would need `--force`.
        let branch = format!("refs/heads/{}", run.branch);
        if let Some(passed) = self.git.commit_of(&branch).await?
            && !self.git.is_ancestor(&passed, &run.head).await?
        {
            let is_delivered = run.state == State::Passed && run.delivered.is_some();
            let change: [&str; 2] = if is_delivered { [&branch, &run.head] } else { ["-d", &branch] };
            self.git.run(&[&["update-ref"], &change[..]].concat()).await?;
        }
        Ok(done)
    }

    async fn move_branch(&self, directory: &Path, run: &Run) -> Result<String, Error> {
        let (Run { id, branch, head, pushed, .. }, user) = (run, user_git(directory, &self.env));
        if run.state == State::Running {
            return refuse(format!("run {id} is still running; `sprag gate wait` waits for it"));
        }
        let kept = self.fetch_into(&user, run).await?;
        let refuse = |why: &str| refuse(format!("{why}. Nothing was changed; the run's commits are at {kept}"));
        if current_branch(directory, &self.env).await?.as_ref() != Some(branch) {
            return refuse(&format!("run {id} belongs to the branch {branch}; switch to it first"));
        }
        let local = user.run(&["rev-parse", "HEAD"]).await?;
        if user.is_ancestor(head, &local).await? {
            return Ok(format!("{branch} has everything from run {id} already."));
        }
        if !user.run(&["status", "--porcelain", "--untracked-files=no"]).await?.is_empty() {
            return refuse("there are uncommitted changes; commit or stash them first");
        }
        if user.is_ancestor(&local, head).await? {
            user.run(&["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", head]).await?;
            return Ok(format!("Moved {branch} forward to {}.", short(head)));
        }
        if user.commit_of(pushed).await?.is_none() || !user.is_ancestor(pushed, &local).await? {
            return refuse(&format!("{branch} has been rewritten since it was pushed; cherry-pick what you want"));
        }
        if !user.commits(&["--merges", &local], &[pushed]).await?.is_empty() {
            return refuse(&format!("{branch} has a merge since it was pushed; merge the run's commits too"));
        }
        let before = format!("refs/sprag/before-sync/{id}-{}", short(&local));
        user.run(&["update-ref", &before, &local]).await?;
        let later = user.run(&["rev-list", "--header", &local, "--not", pushed]).await?;
        let mut rebase = user.with_config("rebase.updateRefs", "false");
        if later.contains("\ngpgsig") {
            rebase = rebase.with_config("commit.gpgsign", "true");
        }
        if let Err(error) = rebase.run(&["rebase", "--quiet", "--onto", head, pushed]).await {
            // If the rebase never began, there is nothing to abort.
            let _ = rebase.run(&["rebase", "--abort"]).await;
            let first_line = error.to_string().lines().next().unwrap_or_default().to_owned();
            return refuse(&format!("{first_line}. Try `git rebase --onto {kept} {}`", short(pushed)));
        }
        Ok(format!("Rebased {branch} on {}. What it was before is at {before}.", short(head)))
    }
}
