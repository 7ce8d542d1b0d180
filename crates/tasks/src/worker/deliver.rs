//! The task's branch in the user's repository, which is all that a task changes there before it lands.

use sprag_core::{CommitRange, Event, Session, Task, TaskEnding, TaskEvent, TaskStart, TaskStep};

use super::{Worker, finished, implied, reset_key};
use crate::Error;
use crate::error::refuse;
use crate::repository::size_in;

impl Worker<'_> {
    pub(super) async fn begin(&self) -> Result<(), Error> {
        let repository = &self.repository;
        let start = match &self.setup.start {
            TaskStart::Commit(commit) => commit.clone(),
            TaskStart::After(id) => {
                let earlier = self.tasks.find(id).await?.task;
                // The user may have added to that result.
                let tip = repository.tip_of_task(id).await?.filter(|_| !earlier.progress.has_landed);
                let tip = tip.filter(|tip| !self.lags(&earlier.progress, tip));
                tip.unwrap_or(implied(&earlier.progress.result)?.head.clone())
            }
        };
        self.obtain(&start).await?;
        if repository.tip_of_task(&self.setup.id).await?.is_some_and(|tip| tip != start) {
            return refuse(format!("somebody else has made the branch {}; rename it", self.setup.id.branch()));
        }
        self.record_at(TaskStep::Begin, TaskEvent::Began { commits: CommitRange::empty_at(&start) }).await.map(drop)
    }

    /// Makes the branch if it is missing. It keeps git from pruning the objects that the checkout borrows.
    pub(super) async fn keep_start(&self, task: &Task) -> Result<(), Error> {
        match self.repository.git.commit_of(&self.repository.branch).await? {
            // A worker's clone prunes nothing.
            None if !self.repository.is_workers => {
                self.repository.move_branch(None, Some(&implied(&task.result)?.head)).await
            }
            _ => Ok(()),
        }
    }

    /// Goes on from the branch as the user has changed it, if nothing of the task's is lost by that. Returns whether it did.
    pub(super) async fn adopt_branch(&self, task: &Task) -> Result<bool, Error> {
        let result = implied(&task.result)?;
        if task.committed_turns == 0 || task.work != task.result || task.is_correcting() {
            return Ok(false);
        }
        if self.session.inspect(|it| it.open_turns().any(|turn| turn.is_started())).await? {
            return Ok(false);
        }
        let tip = self.repository.tip_of_task(&self.setup.id).await?;
        let Some(head) = tip.filter(|tip| *tip != result.head && !self.lags(task, tip)) else { return Ok(false) };
        // Its uncommitted work may be on another machine, and only the restored checkout would show it.
        if self.repository.is_workers {
            self.set_up_for_agent(task).await?;
        }
        if self.checkout.has_files_for(&reset_key(task))? && size_in(&self.checkout, &result.head).await?.files > 0 {
            return Ok(false);
        }
        // A landed task's branch may have stayed behind, at the commits from before the rebase.
        if task.has_landed && result.is_empty() && !self.repository.git.is_ancestor(&result.head, &head).await? {
            return Ok(false);
        }
        self.record(TaskEvent::Began { commits: CommitRange { head, ..result.clone() } }).await.map(|()| true)
    }

    /// Whether origin's branch has only stayed behind, as it does when a clone lands or amends the task.
    fn lags(&self, task: &Task, tip: &String) -> bool {
        self.repository.is_workers && task.earlier_heads.contains(tip)
    }

    pub(super) async fn deliver(&self, task: &Task) -> Result<(), Error> {
        let (git, work, result) = (&self.repository.git, implied(&task.work)?, implied(&task.result)?);
        match self.repository.tip_of_task(&self.setup.id).await? {
            Some(tip) if tip == work.head => {}
            // Origin needs no branch that adds nothing.
            None if work.is_empty() && self.repository.is_workers => {}
            Some(tip) if tip != result.head && !self.lags(task, &tip) && !git.is_ancestor(&tip, &work.head).await? => {
                let branch = self.setup.id.branch();
                return refuse(format!("{branch} has commits that the task lacks; rename it with `git branch -m`"));
            }
            tip => self.repository.move_branch(tip.as_deref(), Some(&work.head)).await?,
        }
        let order = self.tasks.next_order().await?;
        let clone = self.setup.placement.as_ref().map(|placement| placement.added_in.clone());
        let landing = self.setup.lands_on.clone().filter(|_| self.setup.lands);
        let landing = landing.map(|branch| Event::Task(TaskEvent::LandingRequested { branch, order, clone }));
        let deliver = |session: &Session| {
            let is_done = session.task_step() == TaskStep::Deliver && task.landing.is_none();
            let ending = is_done.then(|| [finished(TaskEnding::Done, None)].into_iter().chain(landing.clone()));
            [Event::Task(TaskEvent::Delivered)].into_iter().chain(ending.into_iter().flatten()).collect()
        };
        Ok(self.session.record_for_task(deliver).await.map(drop)?)
    }
}
