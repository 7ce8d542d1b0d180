//! Puts tasks into the merge queue. Their workers land them.

use sprag_core::{CommitRange, Event, GateLanding, Session, Task, TaskEnding, TaskEvent, TaskId, TaskState};

use crate::error::refuse;
use crate::repository::git_in;
use crate::tasks::Listed;
use crate::{Error, Tasks};

impl Tasks {
    /// Queues those that are done, each behind the unlanded tasks that it builds on, and returns the ids of all in that
    /// order. The landings go on if this process ends; [`wait`](Self::wait) tells how they went.
    pub async fn land(&self, ids: &[TaskId]) -> Result<Vec<TaskId>, Error> {
        self.request_landings(ids, None).await
    }

    pub(crate) async fn request_landings(
        &self,
        ids: &[TaskId],
        gate: Option<GateLanding>,
    ) -> Result<Vec<TaskId>, Error> {
        let mut queue: Vec<Listed> = Vec::new();
        for id in ids {
            let (end, mut next) = (queue.len(), Some(self.find(id).await?));
            while let Some(listed) = next.take().filter(|it| queue.iter().all(|queued| queued.id() != it.id())) {
                next = self.unlanded_predecessor(&listed).await?.filter(|it| self.can_see(it));
                queue.insert(end, listed);
            }
        }
        let mut branches = Vec::new();
        for listed in queue.iter().filter(|listed| listed.task.state == TaskState::Done) {
            branches.push((listed, self.branch_to_land_on(listed).await?));
        }
        // No landing gets the slot before all are in line.
        let lock = self.folder.lock().await?;
        for (listed, branch) in branches {
            let (order, clone) = (self.next_order().await?, self.clone_id().map(Into::into));
            let requested = TaskEvent::LandingRequested { branch, order, clone };
            let request = |session: &Session| {
                let task = session.task.as_ref();
                let is_done = task.is_some_and(|it| it.ending == Some(TaskEnding::Done) && it.landing.is_none());
                let events = [requested.clone()].into_iter().chain(gate.clone().map(TaskEvent::GateProgressed));
                events.filter(|_| is_done).map(Event::Task).collect()
            };
            self.engine.session(&listed.session.id).await?.record_for_task(request).await?;
        }
        self.schedule_locked(&self.listed(true).await?, &lock).await?;
        Ok(queue.iter().map(|listed| listed.id().clone()).collect())
    }

    /// The task that this one comes after, unless that has been landed or removed.
    pub(crate) async fn unlanded_predecessor(&self, listed: &Listed) -> Result<Option<Listed>, Error> {
        let Some(after) = listed.task.setup.after().filter(|_| !listed.task.progress.has_landed) else {
            return Ok(None);
        };
        // A task that was added later has only taken over the id.
        let is_earlier = |it: &Listed| it.task.setup.order < listed.task.setup.order;
        // One that has landed may have been given more to do, before this one started from it.
        let is_start = |result: &CommitRange| {
            !result.is_empty() && listed.task.progress.result.as_ref().is_some_and(|own| own.base == result.head)
        };
        let has_gone_on = |it: &Task| it.ending != Some(TaskEnding::Landed) && it.result.as_ref().is_some_and(is_start);
        let is_unlanded =
            |it: &Listed| is_earlier(it) && (!it.task.progress.has_landed || has_gone_on(&it.task.progress));
        Ok(self.find_any(after).await?.filter(is_unlanded))
    }

    async fn branch_to_land_on(&self, listed: &Listed) -> Result<String, Error> {
        let setup = &listed.task.setup;
        if let Some(branch) = &setup.lands_on {
            return Ok(branch.clone());
        }
        let head =
            git_in(setup.work_tree.as_ref(), self.engine.env()).query(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        match head.as_deref().and_then(|name| name.strip_prefix("refs/heads/")) {
            Some(branch) if branch == setup.id.branch() => {
                refuse(format!("{branch} is checked out; switch to the branch that it is to land on"))
            }
            Some(branch) => Ok(branch.into()),
            None => refuse(format!("no branch is checked out for {} to land on; switch to one", setup.id)),
        }
    }
}
