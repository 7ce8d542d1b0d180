//! Removes a task with its checkout, its branch and its session.

use std::time::Duration;

use sprag_core::{Event, Session, Task, TaskEvent, TaskId, TaskState};

use crate::error::refuse;
use crate::repository::{UserRepository, has_later_changes, size_in};
use crate::tasks::Listed;
use crate::worker::reset_key;
use crate::{Error, Tasks};

/// A worker leaves a moment after its task has ended.
const CLAIM_ATTEMPTS: u32 = 500;
const CLAIM_POLL: Duration = Duration::from_millis(20);

impl Tasks {
    /// Without `force`, it refuses if any work would be lost. If it is cut short, it can be repeated.
    pub async fn remove(&self, id: &TaskId, force: bool) -> Result<(), Error> {
        let removed = self.claim_and_remove(id, force).await;
        // While this held the claim, it has passed for a worker. And the tasks that come after it may have to end.
        self.revive_or_log().await;
        removed
    }

    async fn claim_and_remove(&self, id: &TaskId, force: bool) -> Result<(), Error> {
        if force {
            self.cancel(std::slice::from_ref(id)).await?;
        }
        for _ in 0..CLAIM_ATTEMPTS {
            let lock = self.folder.lock().await?;
            let (listed, claim) = (self.find(id).await?, self.folder.task(id).claim()?);
            drop(lock);
            if !listed.task.state.has_ended() {
                let state = listed.task.state.name();
                return refuse(format!("{id} is {state}; cancel it first, or remove it with --force"));
            }
            if claim.is_some() {
                return self.remove_claimed(&listed, force).await;
            }
            tokio::time::sleep(CLAIM_POLL).await;
        }
        refuse(format!("the worker of {id} has not left yet; try again"))
    }

    async fn remove_claimed(&self, listed: &Listed, force: bool) -> Result<(), Error> {
        let id = listed.id();
        let repository = match UserRepository::open(&listed.task.setup, self.engine.env(), None).await {
            Err(_) if force => None,
            repository => Some(repository?),
        };
        if let Some(repository) = repository {
            self.copy_here(listed, &repository).await.or_else(|error| if force { Ok(()) } else { Err(error) })?;
            if !force && let Some(why) = self.loss(listed, &repository).await? {
                return refuse(format!("{id} is kept, since {why}; to remove it all the same, add --force"));
            }
            if force && self.loss(listed, &repository).await.is_ok_and(|loss| loss.is_some()) {
                self.hand_down(listed).await?;
            }
            self.remove_from_origin(listed, &repository).await?;
            // Until the task has begun, a branch of that name is somebody else's.
            let tip = repository.git.commit_of(&repository.branch).await?;
            if let Some(tip) = tip.filter(|_| listed.task.progress.result.is_some()) {
                repository.move_branch(Some(&tip), None).await?;
            }
        }
        sprag_git::remove_all(&self.folder.task(id).0)?;
        let session = self.engine.session(&listed.session.id).await?;
        // A replica has nothing to collect.
        let deleted = if self.is_in_cluster() { session.discard().await } else { session.delete_with_task().await };
        Ok(deleted?)
    }

    /// The tasks that build on this one would not work without its commits, so they are to land those too.
    async fn hand_down(&self, removed: &Listed) -> Result<(), Error> {
        if removed.task.state == TaskState::Landed {
            return Ok(());
        }
        let mut first = removed.clone();
        while let Some(earlier) = self.unlanded_predecessor(&first).await? {
            first = earlier;
        }
        let Task { inherited_base, result, .. } = first.task.progress;
        let Some(base) = inherited_base.or(result.map(|result| result.base)) else { return Ok(()) };
        let inherited = |_: &Session| vec![Event::Task(TaskEvent::Inherited { base: base.clone() })];
        let builds_on_it =
            |it: &&Listed| it.task.setup.after() == Some(removed.id()) && it.task.progress.result.is_some();
        for later in self.listed(false).await?.iter().filter(builds_on_it) {
            self.engine.session(&later.session.id).await?.record_for_task(inherited).await?;
        }
        Ok(())
    }

    /// What would be lost with an ended task, if anything.
    pub(crate) async fn loss(&self, listed: &Listed, repository: &UserRepository) -> Result<Option<String>, Error> {
        let (id, task) = (listed.id(), &listed.task.progress);
        let (Some(result), Some(work)) = (&task.result, &task.work) else { return Ok(None) };
        let builds_on_it = |other: &Listed| {
            let needs_it = !task.has_landed || other.task.progress.result.is_none();
            other.task.setup.after() == Some(id) && !other.task.state.has_ended() && needs_it
        };
        if let Some(other) = self.listed(true).await?.iter().find(|other| builds_on_it(other)) {
            return Ok(Some(format!("the task {} comes after it", other.id())));
        }
        let checkout = repository.checkout(&self.folder.task(id));
        let has_files = checkout.has_files_for(&reset_key(task))?;
        // A landing leaves the checkout as it was, although the task's commits are then others.
        let counts = has_files || listed.task.state == TaskState::Landed;
        let is_ahead = has_files && size_in(&checkout, &work.head).await?.files > 0;
        if work != result || is_ahead || (counts && has_later_changes(&checkout).await?) {
            return Ok(Some(format!("its checkout has changes that its branch lacks (`sprag task path {id}`)")));
        }
        if let Some(warning) = task.warning.as_ref().filter(|_| checkout.path().is_dir()) {
            return Ok(Some(format!("{warning} (`sprag task path {id}`)")));
        }
        let head = repository.git.commit_of(&repository.branch).await?.unwrap_or(result.head.clone());
        if head == result.head && (result.is_empty() || listed.task.state == TaskState::Landed) {
            return Ok(None);
        }
        // The user may have merged or picked its commits by hand.
        let target = listed.task.setup.lands_on.as_ref().map_or("HEAD".into(), |name| format!("refs/heads/{name}"));
        let range = format!("{target}...{head}");
        let unlanded = repository.git.commits(&["--cherry-pick", "--right-only", &range], &[&result.base]).await;
        Ok((!unlanded.is_ok_and(|commits| commits.is_empty())).then(|| format!("{} is not landed", id.branch())))
    }
}
