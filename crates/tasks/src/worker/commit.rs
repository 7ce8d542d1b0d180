//! Turns what the agent has left in its checkout into commits: its own, and one more for whatever it did not commit.
//!
//! Each is made anew, so that it is signed as the user's are, and holds no secret and no copied file.

use std::collections::BTreeSet;
use std::path::Path;

use sprag_core::{Author, Change, CommitRange, Mask, Session, Step, Task, TaskEvent, Version};
use sprag_engine::abridged;
use sprag_git::{Commit, CommitObject, Stage, leaking_files};

use super::{Worker, implied, message, reset_key};
use crate::Error;
use crate::error::refuse;
use crate::repository::{UserRepository, size_of};

/// More are taken for an accident, and become one.
const MAX_AGENTS_COMMITS: usize = 500;

/// A line of commits in the making.
pub(super) struct Line {
    pub(super) commits: CommitRange,
    pub(super) mask: Mask,
    /// The files that would have brought a secret.
    pub(super) left_out: BTreeSet<String>,
    /// False for commits that only carry a checkout's state elsewhere.
    pub(super) runs_hooks: bool,
}

/// Where the staged changes come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Files,
    AgentsCommit,
}

impl Worker<'_> {
    pub(super) async fn commit(&self, task: &Task) -> Result<(), Error> {
        let (checkout, work) = (&self.checkout, implied(&task.work)?);
        let look = |it: &Session| (it.turns.len(), message::of_work(it, task), requires_change(it));
        let (turns, mut message, requires_change) = self.session.inspect(look).await?;
        let size = task.size.unwrap_or_default();
        let unchanged = |warning| TaskEvent::Committed { commits: work.clone(), turns, size, warning };
        if !checkout.has_files_for(&reset_key(task))? {
            let has_worked = |it: &Session| it.turns.iter().skip(task.committed_turns).any(|turn| turn.is_started());
            return match task.landing.is_some() && !task.is_correcting() || !self.session.inspect(has_worked).await? {
                true => self.record(unchanged(task.warning.clone())).await,
                false => refuse("its checkout is gone, with the work that was there; send it a message to start over"),
            };
        }
        self.session.end_background(&[]).await?;
        if let Some(conflict) = task.landing.as_ref().and_then(|landing| landing.conflict.as_ref()) {
            if self.send_back_unresolved(task, conflict).await? {
                return Ok(());
            }
            message = self.messages_of(&conflict.commits).await?;
        }
        self.watch_secrets(checkout, &work.base).await?;
        let mut line = Line { commits: work.clone(), mask: self.mask(), left_out: BTreeSet::new(), runs_hooks: true };
        let has_own_commits = self.replay_agents_commits(task, &mut line).await?;
        self.refuse_changed_repositories(work, has_own_commits).await?;
        let made_by_check = self.session.inspect(|it| made_by_check(it, task, checkout.path())).await?;
        checkout.remove_new_files(&made_by_check).await?;
        checkout.stage(Stage::All).await?;
        checkout.attach_submodules().await?;
        let message = self.signed_off(message).await?;
        let left_out_earlier = std::mem::take(&mut line.left_out);
        self.commit_staged(&mut line, CommitObject { message, ..CommitObject::default() }, Source::Files).await?;

        let Line { commits, mut left_out, .. } = line;
        self.refuse_partial_result(work, &left_out).await?;
        left_out.extend(left_out_earlier);
        if requires_change && commits.is_empty() && !task.has_landed {
            return refuse("the task is not done: it has changed no file that can be committed");
        }
        let warning = self.warning(task, &commits, left_out).await?;
        if commits == *work && !has_own_commits && !task.is_correcting() {
            return self.record(unchanged(warning)).await;
        }
        checkout.export_lfs(&self.repository.lfs_store)?;
        let (size, ()) = tokio::try_join!(size_of(checkout.git(), &commits), async {
            checkout.git().run(&["update-ref", "--no-deref", "HEAD", &commits.head]).await?;
            Ok(checkout.export(&commits.base, &commits.head, &self.repository.clone.git_dir).await?)
        })?;
        // Git has only pointers to these, and the next machine takes the contents from origin.
        if self.repository.is_workers && checkout.git().uses_lfs(std::slice::from_ref(&commits.head)).await? {
            checkout.upload_lfs(&self.repository.clone, &self.setup.id.branch(), &[("base", &commits.base)]).await?;
        }
        // First, so that a worker which repeats this step finds these commits, and takes them for the agent's own.
        checkout.show_branch(&self.setup.id.branch(), &commits.head)?;
        self.record(TaskEvent::Committed { commits, turns, size, warning }).await
    }

    /// A result without those changes would not be the work that was checked. They stay in the checkout.
    pub(super) async fn refuse_changed_repositories(&self, work: &CommitRange, has_staged: bool) -> Result<(), Error> {
        let changed = self.checkout.changed_repositories().await?;
        if changed.is_empty() {
            return Ok(());
        }
        if has_staged {
            self.checkout.git().run(&["read-tree", "--reset", &work.head]).await?;
        }
        let (names, id) = (abridged(&changed, ", "), &self.setup.id);
        refuse(format!(
            "its commits cannot hold the changes in a submodule or a nested repository: {names}. They are in `sprag task \
             path {id}`. With `sprag task send {id}`, have it undo them, or remove the .git of a repository that it has made"
        ))
    }

    /// A new file with a secret is mostly a copy or a log. But without its change to a tracked file, the work is half done.
    async fn refuse_partial_result(&self, work: &CommitRange, left_out: &BTreeSet<String>) -> Result<(), Error> {
        let (git, mut tracked) = (self.checkout.git(), Vec::new());
        for file in left_out {
            if git.run(&["cat-file", "-e", &format!("{}:{file}", work.base)]).await.is_ok() {
                tracked.push(file.clone());
            }
        }
        if tracked.is_empty() {
            return Ok(());
        }
        git.run(&["read-tree", "--reset", &work.head]).await?;
        let (names, id) = (abridged(&tracked, ", "), &self.setup.id);
        refuse(format!(
            "its changes to {names} hold a secret, so they cannot be committed. With `sprag task send {id}`, have it take the \
             secret out"
        ))
    }

    /// Says what stays in the checkout, and is not in the commits.
    pub(super) async fn warning(
        &self,
        task: &Task,
        commits: &CommitRange,
        secret: BTreeSet<String>,
    ) -> Result<Option<String>, Error> {
        let target = task.landing.as_ref().map(|landing| &landing.branch).or(self.setup.lands_on.as_ref());
        let other = self.checkout.agents_other_work(commits, target.map(String::as_str)).await?;
        let secret = (!secret.is_empty()).then(|| {
            format!("the changes to {} hold a secret, and were not committed", abridged(&Vec::from_iter(secret), ", "))
        });
        let other = (!other.is_empty()).then(|| format!("the work in {} was not committed", abridged(&other, ", ")));
        let aside = Some(self.folder.set_aside()).filter(|folder| folder.exists());
        let aside = aside.map(|folder| format!("an earlier stash or branch is in {}", folder.display()));
        Ok(secret.into_iter().chain(other).chain(aside).reduce(|first, second| format!("{first}; {second}")))
    }

    /// Returns whether there were any. Those that do not build on the task's start or on its branch are passed over.
    pub(super) async fn replay_agents_commits(&self, task: &Task, line: &mut Line) -> Result<bool, Error> {
        let (checkout, git, work) = (&self.checkout, self.checkout.git(), line.commits.clone());
        let Some(head) = checkout.agents_head().filter(|head| *head != work.head) else { return Ok(false) };
        let target = task.landing.as_ref().map(|landing| &landing.branch).or(self.setup.lands_on.as_ref());
        let tip = if let Some(branch) = target { self.repository.tip_of(branch).await? } else { None };
        let known: Vec<_> = [&work.head].into_iter().chain(&tip).map(String::as_str).collect();
        // The agent may have damaged its repository. Its files still count.
        let commits = checkout.import_agents_commits(&head, &known).await.unwrap_or_default();
        let parent = match commits.first() {
            _ if commits.len() > MAX_AGENTS_COMMITS => return Ok(false),
            Some(first) => git.read_commit(first).await?.parents.into_iter().next(),
            None => git.commit_of(&head).await?,
        };
        let Some(parent) = parent else { return Ok(false) };
        let is_on_branch = async |tip: &str| {
            Ok::<_, Error>(git.is_ancestor(&parent, tip).await? && !git.is_ancestor(&parent, &work.base).await?)
        };
        if !git.is_ancestor(&work.base, &parent).await? && !is_on_branch(tip.as_deref().unwrap_or(&work.base)).await? {
            return Ok(false);
        }
        line.commits.head = parent;
        git.run(&["read-tree", "--reset", &line.commits.head]).await?;
        for commit in &commits {
            let object = git.read_commit(commit).await?;
            // What a hook has refused must not stay in the history, so it becomes one commit with its correction.
            if line.runs_hooks && task.hook_refusals.of_files > 0 && object.parents.len() < 2 {
                continue;
            }
            checkout.stage_commit(commit, &line.commits.head).await?;
            // A merge of the branch stays one, or its changes would pass for the task's own.
            let mut merged = Vec::new();
            for (other, tip) in object.parents.iter().skip(1).zip(&tip) {
                merged.extend(git.is_ancestor(other, tip).await?.then(|| other.clone()));
            }
            self.commit_staged(line, CommitObject { parents: merged, ..object }, Source::AgentsCommit).await?;
        }
        if let Some(tip) = &tip {
            line.commits = UserRepository::own_commits(git, &line.commits, tip).await?;
        }
        Ok(true)
    }

    /// Adds a commit of what is staged, unless that changes nothing. The parents of `object` are the further ones.
    pub(super) async fn commit_staged(
        &self,
        line: &mut Line,
        mut object: CommitObject,
        source: Source,
    ) -> Result<(), Error> {
        let git = self.checkout.git();
        object.parents.insert(0, line.commits.head.clone());
        let Some(tree) = self.tree_without_secrets(line, &object.parents).await? else { return Ok(()) };
        object.tree = tree;
        line.mask.hide_all(object.author.iter_mut().chain([&mut object.message]));
        if line.runs_hooks
            && let Some(rewritten) = self.run_hooks(&mut object).await?
        {
            match source {
                // Only the files that the hooks have rewritten are touched.
                Source::Files => git.run(&["read-tree", "-m", "-u", &object.tree, &rewritten]).await?,
                Source::AgentsCommit => git.run(&["read-tree", "--reset", &rewritten]).await?,
            };
            let Some(tree) = self.tree_without_secrets(line, &object.parents).await? else { return Ok(()) };
            object.tree = tree;
        }
        line.commits.head = self.repository.write_commit(&self.checkout, &object).await?;
        Ok(())
    }

    /// Of what is staged. `None` if a commit of it would change nothing.
    async fn tree_without_secrets(&self, line: &mut Line, parents: &[Commit]) -> Result<Option<String>, Error> {
        let (checkout, parents) = (&self.checkout, parents.iter().map(Commit::as_str).collect::<Vec<_>>());
        for file in leaking_files(checkout.git(), &line.mask, &parents).await? {
            checkout.unstage(parents[0], &file).await?;
            line.left_out.insert(file);
        }
        if parents.len() == 1 && !checkout.has_staged(parents[0]).await? {
            return Ok(None);
        }
        Ok(Some(checkout.git().run(&["write-tree"]).await?))
    }

    /// One message for commits that are to become one.
    pub(super) async fn messages_of(&self, commits: &CommitRange) -> Result<String, Error> {
        let range = format!("{}..{}", commits.base, commits.head);
        let log = ["log", "--reverse", "--no-merges", "--no-show-signature", "--format=%B%x00", &range, "--"];
        Ok(message::joined(&self.repository.git.entries(&log).await?, &self.setup.id))
    }

    pub(super) async fn signed_off(&self, message: String) -> Result<String, Error> {
        if !self.repository.signs_off {
            return Ok(message);
        }
        let identity = self.checkout.git().run(&["var", "GIT_COMMITTER_IDENT"]).await?;
        let trailer = format!("Signed-off-by: {}\n", identity.split_inclusive('>').next().unwrap_or_default());
        Ok(message.replace(&trailer, "") + &trailer)
    }
}

/// The first message's contract holds for the whole task, even if a later message has taken over from it.
fn requires_change(session: &Session) -> bool {
    let contract = session.turns.first().and_then(|turn| turn.message.options.contract.as_ref());
    contract.is_some_and(|contract| contract.require_change && !contract.advisory)
}

/// The files that only the check has written, such as its log. They are no part of the work, and would conflict with
/// every other task's. Their paths are from the `top` of the checkout.
fn made_by_check(session: &Session, task: &Task, top: &Path) -> Vec<String> {
    let steps = || session.turns.iter().skip(task.committed_turns).flat_map(|turn| &turn.steps);
    let files_of = |is_check: bool| {
        let changes = steps().filter(|step| (step.author == Author::Check) == is_check).flat_map(Step::timed_changes);
        changes.map(|(_, change)| change).collect::<Vec<_>>()
    };
    let (folder, of_others) = (Path::new(&session.setup.directory), files_of(false));
    let is_own =
        |change: &&Change| change.before == Version::Absent && of_others.iter().all(|it| it.path != change.path);
    let from_top = |change: &Change| Some(folder.join(&change.path).strip_prefix(top).ok()?.to_str()?.to_owned());
    files_of(true).into_iter().filter(is_own).filter_map(from_top).collect()
}
