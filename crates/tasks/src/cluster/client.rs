//! What the `task` commands do differently in a cluster, where the files and the processes are elsewhere.

use std::collections::HashMap;
use std::path::Path;

use sprag_core::{Action, Placement, TaskId, TaskState};
use sprag_git::Repository;

use super::{Cluster, Origin, commits};
use crate::error::refuse;
use crate::repository::UserRepository;
use crate::tasks::Listed;
use crate::worker::reset_key;
use crate::{Error, NewTask, Tasks};

const MAX_LABELS: usize = 32;
const MAX_LABEL_BYTES: usize = 64;
/// Under this, each task has the commit that its branch was last given. So a branch that is elsewhere has been changed
/// by the user.
const FETCHED: &str = "refs/sprag/fetched/";

/// A label is compared and printed as it is.
pub fn parse_label(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=/".contains(&byte));
    let refusal =
        || format!("a label is a plain name such as gpu or os=linux, of at most {MAX_LABEL_BYTES} characters");
    (is_plain && (1..=MAX_LABEL_BYTES).contains(&text.len())).then(|| text.to_owned()).ok_or_else(refusal)
}

impl Tasks {
    /// `None` on one machine. `inside` is the task's folder, from the top of the repository.
    pub(crate) fn placement_of(
        &self,
        new: &NewTask,
        origin: Option<&Origin>,
        inside: &Path,
    ) -> Result<Option<Placement>, Error> {
        let Some((origin, clone)) = origin.zip(self.clone_id()) else {
            let advice = "labels and --on-unknown are for a cluster; leave them out, or set SPRAG_POSTGRES_URL";
            return if new.labels.is_empty() && !new.holds_on_unknown {
                Ok(None)
            } else {
                Err(Error::Invalid(advice.into()))
            };
        };
        if new.via.is_some() {
            return Err(Error::Invalid("a cluster cannot move the work of another agent; leave out --via".into()));
        }
        // Either could lift a rule of the worker's, which therefore drops them.
        if new.message.rules.iter().any(|rule| rule.action != Action::Deny) {
            return Err(Error::Invalid("a cluster's task can only deny; leave out the rules that allow or ask".into()));
        }
        if new.labels.len() > MAX_LABELS {
            return Err(Error::Invalid(format!("a task has at most {MAX_LABELS} labels")));
        }
        let mut labels =
            new.labels.iter().map(|it| parse_label(it)).collect::<Result<Vec<_>, _>>().map_err(Error::Invalid)?;
        labels.sort();
        labels.dedup();
        let (origin, folder, added_in) = (origin.url().into(), inside.to_string_lossy().into(), clone.into());
        Ok(Some(Placement { origin, folder, labels, holds_on_unknown: new.holds_on_unknown, added_in }))
    }

    pub(crate) fn origin_of(&self, repository: &Repository) -> Result<Option<Origin>, Error> {
        self.cluster.as_ref().map(|_| Origin::of_clone(&repository.worktree, self.engine.env())).transpose()
    }

    /// Gives this clone the branches of those of the tasks that are done. Returns why some were left as they were.
    pub async fn fetch(&self, ids: &[TaskId]) -> Result<Vec<String>, Error> {
        let Some(cluster) = self.cluster.as_deref() else { return Ok(Vec::new()) };
        let mut tasks = self.listed(false).await?;
        tasks.retain(|it| it.task.state == TaskState::Done && ids.contains(it.id()) && self.can_see(it));
        self.fetch_branches(cluster, &tasks).await
    }

    pub(crate) async fn fetch_branches(&self, cluster: &dyn Cluster, tasks: &[Listed]) -> Result<Vec<String>, Error> {
        let (Some(first), mut left) = (tasks.first(), Vec::new()) else { return Ok(Vec::new()) };
        let mut repository = UserRepository::open(&first.task.setup, self.engine.env(), None).await?;
        let (git, remote) = (repository.git.clone(), repository.remote());
        let fetch =
            ["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "origin"];
        remote.git.run(&[&fetch[..], &["+refs/heads/task/*:refs/remotes/origin/task/*"]].concat()).await?;
        let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/task", "refs/remotes/origin/task"];
        let listing = git.lines(&[&list[..], &[FETCHED]].concat()).await?;
        let refs: HashMap<_, _> = listing.iter().filter_map(|line| line.split_once(' ')).collect();
        for (id, task) in tasks.iter().map(|listed| (listed.id(), &listed.task.progress)) {
            let (Some(result), branch) = (&task.result, id.branch()) else { continue };
            let (name, fetched) = (format!("refs/heads/{branch}"), format!("{FETCHED}{id}"));
            let pushed = refs.get(&*format!("refs/remotes/origin/{branch}")).copied();
            // Somebody may have pushed more.
            let wanted = pushed.filter(|tip| task.earlier_heads.iter().all(|it| it != tip)).unwrap_or(&result.head);
            let (local, last) = (refs.get(&*name).copied(), refs.get(&*fetched).copied());
            if local.is_some() && last == Some(wanted) {
                continue;
            }
            commits::obtain(cluster, &remote, &git, wanted).await?;
            if let Some(local) = local.filter(|local| Some(*local) != last)
                && !git.is_ancestor(local, wanted).await?
            {
                if git.is_ancestor(wanted, local).await? {
                    git.run(&["update-ref", &fetched, wanted]).await?;
                    continue;
                }
                let advice = format!("rebase it on {}, where the task now is", sprag_git::short(wanted));
                left.push(format!("{branch} has commits of yours, and the task has gone on without them; {advice}"));
                continue;
            }
            repository.branch = name;
            match if local == Some(wanted) { Ok(()) } else { repository.move_branch(local, Some(wanted)).await } {
                Ok(()) => drop(git.run(&["update-ref", &fetched, wanted]).await?),
                Err(error) => left.push(error.to_string()),
            }
        }
        Ok(left)
    }

    /// Has a task that is done go on from the user's commits on its branch, which no worker could see.
    pub(crate) async fn pass_on_own_commits(&self, id: &TaskId) -> Result<(), Error> {
        let Some(cluster) = self.cluster.as_deref() else { return Ok(()) };
        let listed = self.find(id).await?;
        let Some(result) = listed.task.progress.result.clone().filter(|_| listed.task.state == TaskState::Done) else {
            return Ok(());
        };
        let repository = UserRepository::open(&listed.task.setup, self.engine.env(), None).await?;
        let (git, fetched) = (&repository.unlocked, format!("{FETCHED}{id}"));
        let last = git.commit_of(&fetched).await?;
        let is_users = |tip: &String| *tip != result.head && Some(tip) != last.as_ref();
        if !repository.tip_of_task(id).await?.as_ref().is_some_and(is_users) {
            return Ok(());
        }
        self.fetch_branches(cluster, std::slice::from_ref(&listed)).await?.pop().map_or(Ok(()), refuse)?;
        let Some(head) = repository.tip_of_task(id).await?.filter(is_users) else { return Ok(()) };
        commits::share(cluster, git, &head).await?;
        let began = sprag_core::TaskEvent::Began { commits: sprag_core::CommitRange { head: head.clone(), ..result } };
        let adopt = |it: &sprag_core::Session| {
            Vec::from_iter((it.seq == listed.session.last_event_seq).then(|| sprag_core::Event::Task(began.clone())))
        };
        if !self.engine.session(&listed.session.id).await?.record_for_task(adopt).await? {
            return refuse(format!("{id} has just changed; send that again"));
        }
        Ok(git.run(&["update-ref", &fetched, &head]).await.map(drop)?)
    }

    /// The files of settings in `folder`'s repository that workers do not have as they are here.
    pub async fn unpushed_settings(&self, folder: &Path, branch: Option<&str>) -> Vec<String> {
        let Some(repository) = Repository::containing(folder).filter(|_| self.is_in_cluster()) else {
            return Vec::new();
        };
        let git = crate::repository::git_in(&repository.worktree, self.engine.env());
        for pushed in ["HEAD"].into_iter().chain(branch).map(|name| format!("refs/remotes/origin/{name}")) {
            if let Ok(mut files) = git.differing(&pushed, "HEAD").await {
                files.retain(|file| sprag_config::supplies_settings(file.as_ref()));
                return files;
            }
        }
        Vec::new()
    }

    /// Gives this machine what a worker has of a task: its commits, and its branch or a copy of its checkout.
    pub(crate) async fn copy_here(&self, listed: &Listed, repository: &UserRepository) -> Result<(), Error> {
        let (Some(cluster), task) = (self.cluster.as_deref(), &listed.task.progress) else { return Ok(()) };
        let Some(work) = &task.work else { return Ok(()) };
        for head in commits::heads_of(task) {
            commits::obtain(cluster, &repository.remote(), &repository.git, head).await?;
        }
        let (folder, key) = (self.folder.task(listed.id()), reset_key(task));
        match listed.task.state {
            TaskState::Landed | TaskState::Done => {
                sprag_git::remove_all(&folder.checkout())?;
                let done = Vec::from_iter((listed.task.state == TaskState::Done).then(|| listed.clone()));
                self.fetch_branches(cluster, &done).await?.pop().map_or(Ok(()), refuse)
            }
            _ => {
                let checkout = repository.checkout(&folder);
                repository.fetch_files(&work.head).await?;
                checkout.reset(&work.head).await?;
                cluster.restore(&listed.session.id, &checkout, &key).await?;
                Ok(checkout.begin(&key)?)
            }
        }
    }

    /// Deletes the task's branch on origin, unless that has commits which this clone has not been shown.
    pub(crate) async fn remove_from_origin(&self, listed: &Listed, repository: &UserRepository) -> Result<(), Error> {
        let (task, branch, remote) = (&listed.task.progress, listed.id().branch(), repository.remote());
        let (Some(result), fetched) =
            (task.result.as_ref().filter(|_| self.is_in_cluster()), format!("{FETCHED}{}", listed.id()))
        else {
            return Ok(());
        };
        let last = repository.git.commit_of(&fetched).await?;
        let is_known = |tip: &String| task.earlier_heads.iter().chain([&result.head]).chain(&last).any(|it| it == tip);
        // The gate's pull request needs it.
        if let Some(tip) = remote.tip_of(&branch).await?.filter(|tip| is_known(tip) && task.delivery.is_none()) {
            remote.push(&branch, Some(&tip), None).await?;
        }
        for name in [fetched, format!("refs/remotes/origin/{branch}")] {
            repository.git.run(&["update-ref", "-d", &name]).await?;
        }
        Ok(())
    }

    /// For a command that works on a checkout of this machine.
    pub(crate) fn refuse_in_cluster(&self, instead: &str) -> Result<(), Error> {
        if self.is_in_cluster() {
            refuse(format!("a cluster's tasks have their checkouts on its workers; {instead}"))
        } else {
            Ok(())
        }
    }
}
