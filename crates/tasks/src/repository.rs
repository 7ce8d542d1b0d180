//! The user's repository, as one task works with it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sprag_config::CheckoutSettings;
use sprag_core::{ChangeSize, CommitRange, Mask, TaskId, TaskSetup};
use sprag_engine::Environment;
use sprag_git::{
    Checkout, Commit, CommitObject, Git, HookScript, IgnoredFile, InstalledHooks, UserClone, mask_of_copies,
};

use crate::Error;
use crate::cluster::{Remote, with_origin};
use crate::error::refuse;
use crate::folder::TaskFolder;

/// How the mark of a task's checkout starts once that is ready.
pub(crate) const READY: &str = "task ";
/// Enough to check out a very large repository.
const GIT_TIMEOUT: Duration = Duration::from_mins(30);
/// Enough for the names of a hundred thousand files.
const MAX_LISTING_BYTES: u64 = 16 << 20;
/// For a machine on which git does not know the user, such as a CI runner.
const DEFAULT_IDENTITY: [(&str, &str); 2] = [("name", "Sprag"), ("email", "sprag@localhost")];

pub(crate) struct UserRepository {
    /// In its git folder. It runs none of its hooks.
    pub(crate) git: Git,
    /// The same without the claim, for commands that read their input.
    pub(crate) unlocked: Git,
    pub(crate) clone: UserClone,
    /// It is the clone of a cluster's worker. The branches that count are then origin's.
    pub(crate) is_workers: bool,
    /// Nobody waits for this process.
    is_detached: bool,
    /// The task's, by its full name.
    pub(crate) branch: String,
    /// As `user.name` and `user.email`.
    pub(crate) identity: [(&'static str, String); 2],
    pub(crate) signs: bool,
    pub(crate) signs_off: bool,
    pub(crate) hooks: InstalledHooks,
    /// The settings that they may read.
    pub(crate) hook_settings: Vec<(String, String)>,
    pub(crate) lfs_store: PathBuf,
    /// It is a partial clone, which fetches objects when it needs them.
    is_partial: bool,
}

pub(crate) fn git_in(folder: &Path, env: &Environment) -> Git {
    Git::new(folder, env.iter()).with_credentials().with_timeout(GIT_TIMEOUT)
}

impl UserRepository {
    /// With a `claim`, its git commands keep that locked, so that no new worker starts while a dead one's still runs.
    pub(crate) async fn open(task: &TaskSetup, env: &Environment, claim: Option<Arc<File>>) -> Result<Self, Error> {
        let git_dir = PathBuf::from(&task.git_dir);
        if !git_dir.is_dir() {
            return refuse(format!("its repository, {}, is gone; put it back", git_dir.display()));
        }
        // Relative paths in the settings start from the top of a work tree.
        let top = Some(Path::new(&task.work_tree)).filter(|top| top.is_dir()).unwrap_or(&git_dir);
        let (unlocked, is_detached) = (git_in(top, env).with_env("GIT_DIR", &git_dir), claim.is_some());
        let plain = claim.into_iter().fold(git_in(top, env), Git::with_lock);
        let git = plain.clone().with_env("GIT_DIR", &git_dir).with_config("core.fsync", "reference");
        let entries = git.entries(&["config", "--list", "-z"]).await?;
        let settings: Vec<_> = entries.iter().map(|entry| entry.split_once('\n').unwrap_or((entry, "true"))).collect();
        let value = |key: &str| settings.iter().rfind(|(name, _)| *name == key).map(|(_, value)| *value);
        let is_on = |key| value(key).is_some_and(|it| ["true", "yes", "on", "1"].contains(&&*it.to_lowercase()));
        let identity = DEFAULT_IDENTITY.map(|(key, default)| {
            let from_env = env.get("EMAIL").filter(|_| key == "email");
            (key, value(&format!("user.{key}")).or(from_env).unwrap_or(default).to_owned())
        });
        let lent = settings.iter().filter(|(key, _)| UserClone::lends_setting(key));
        let as_user = lent.fold(plain, |git, (key, value)| git.with_config(key, value));
        let as_user = identity.iter().fold(as_user, |git, (key, value)| git.with_config(format!("user.{key}"), value));
        let url = value("remote.origin.url").map_or_else(|| task.git_dir.clone(), Into::into);
        // Git LFS wants a remote, even if it has nothing to fetch.
        let as_user = match value("remote.origin.url") {
            Some(_) => as_user,
            None => as_user.with_config("remote.origin.url", format!("file://{url}")),
        };
        // The last is the one with which Sprag turns hooks off for its own git commands.
        let hooks_path = settings.iter().filter(|(key, _)| *key == "core.hookspath").nth_back(1).map(|(_, path)| {
            path.strip_prefix("~/").zip(env.home()).map_or_else(|| PathBuf::from(path), |(rest, home)| home.join(rest))
        });
        Ok(Self {
            hooks: InstalledHooks::new(&git_dir, top, hooks_path.as_deref()),
            hook_settings: HookScript::settings_among(&entries),
            git,
            unlocked,
            is_workers: false,
            is_detached,
            branch: format!("refs/heads/{}", task.id.branch()),
            identity,
            signs: is_on("commit.gpgsign"),
            signs_off: is_on("format.signoff"),
            lfs_store: git_dir.join(value("lfs.storage").unwrap_or("lfs")),
            is_partial: settings.iter().any(|(key, _)| key.ends_with(".promisor") || *key == "extensions.partialclone"),
            clone: UserClone { git: as_user, git_dir, url, branch: task.lands_on.clone().unwrap_or_default() },
        })
    }

    pub(crate) fn checkout(&self, folder: &TaskFolder) -> Checkout {
        let checkout =
            Checkout::new(&folder.checkout(), folder.git_dir(), self.clone.git_dir.clone(), self.clone.git.clone());
        // Only a clone that uses LFS is to get a store.
        if self.lfs_store.is_dir() { checkout.with_lfs_store(self.lfs_store.clone()) } else { checkout }
    }

    /// Has a partial clone fetch the files of a commit. A checkout borrows its objects, and cannot fetch any itself.
    pub(crate) async fn fetch_files(&self, commit: &str) -> Result<(), Error> {
        // The clone does not have a commit that the hooks are yet to accept, nor does that need anything of it.
        let missing = ["rev-list", "--ignore-missing", "--quiet", "--objects", "--no-walk", "--missing=print", commit];
        if self.is_partial && !self.git.run(&missing).await?.is_empty() {
            // A diff fetches all that it needs at once.
            let nothing = self.git.run(&["hash-object", "-t", "tree", "/dev/null"]).await?;
            self.git.clone().with_network().run(&["diff-tree", "-r", "--shortstat", &nothing, commit]).await?;
        }
        Ok(())
    }

    /// The files that `checkout.copy` names, and a mask for what they hold and `commit` does not.
    pub(crate) async fn copies(
        &self,
        task: &TaskSetup,
        env: &Environment,
        commit: &str,
    ) -> Result<(Vec<IgnoredFile>, Mask), Error> {
        let files = self.clone.ignored_files(&CheckoutSettings::load(task.settings_folder.as_ref(), env)?.copy).await?;
        if !files.is_empty() {
            self.fetch_files(commit).await?;
        }
        let mask = mask_of_copies(&files, &self.git, commit).await?;
        Ok((files, mask))
    }

    pub(crate) async fn tip_of(&self, branch: &str) -> Result<Option<Commit>, Error> {
        let place = if self.is_workers { "refs/remotes/origin" } else { "refs/heads" };
        Ok(self.git.commit_of(&format!("{place}/{branch}")).await?)
    }

    /// Of a task's branch, as it is at this moment.
    pub(crate) async fn tip_of_task(&self, id: &TaskId) -> Result<Option<Commit>, Error> {
        if self.is_workers { self.remote().tip_of(&id.branch()).await } else { self.tip_of(&id.branch()).await }
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote { git: with_origin(self.git.clone()), url: self.clone.url.clone(), is_patient: self.is_detached }
    }

    /// Writes a commit to the checkout's git folder, signed if the user's own are.
    pub(crate) async fn write_commit(&self, checkout: &Checkout, object: &CommitObject) -> Result<Commit, Error> {
        let git = self.clone.git.clone().with_env("GIT_DIR", checkout.git_dir());
        git.write_commit(object, self.signs).await.or_else(|error| match self.signs {
            true => refuse(format!(
                "your commits are signed, and this one cannot be; make `git commit -S` work without a prompt, as by \
                 unlocking the key in its agent. {error}"
            )),
            false => Err(error.into()),
        })
    }

    /// Moves the task's branch from where it is known to be. With `None` for a commit, the branch is made or deleted.
    pub(crate) async fn move_branch(&self, from: Option<&str>, to: Option<&str>) -> Result<(), Error> {
        let branch = self.branch.trim_start_matches("refs/heads/");
        if self.is_workers {
            return self.remote().push(branch, from, to).await;
        }
        if from.is_some()
            && let Some(tree) = self.clone.work_tree_of(branch).await?
        {
            return refuse(format!("{branch} is checked out in {}; switch to another branch there", tree.display()));
        }
        // Only a killed worker leaves this.
        sprag_git::remove_all(&self.clone.git_dir.join(format!("{}.lock", self.branch)))?;
        let change = to.map_or(["-d", &self.branch], |to| [&self.branch, to]);
        let args = [&["update-ref", "-m", "sprag task"], &change[..], &[from.unwrap_or_default()]].concat();
        Ok(self.git.run(&args).await.map(drop)?)
    }

    /// The commits that are the task's own. The user or the agent may have rebased them, or merged `tip` into them.
    pub(crate) async fn own_commits(git: &Git, commits: &CommitRange, tip: &str) -> Result<CommitRange, Error> {
        let CommitRange { base, head } = commits;
        let Some(fork) = git.query(&["merge-base", head, tip]).await? else { return Ok(commits.clone()) };
        let is_base = fork == *base || (!git.is_ancestor(base, &fork).await? && git.is_ancestor(base, head).await?);
        Ok(CommitRange { base: if is_base { base.clone() } else { fork }, head: head.clone() })
    }
}

pub(crate) async fn size_of(git: &Git, CommitRange { base, head }: &CommitRange) -> Result<ChangeSize, Error> {
    Ok(parse_numstat(&git.diff(&["--numstat", base, head], MAX_LISTING_BYTES).await?))
}

/// Of all that differs from `commit` in the checkout's files.
pub(crate) async fn size_in(checkout: &Checkout, commit: &str) -> Result<ChangeSize, Error> {
    Ok(parse_numstat(&checkout.diff_since(commit, &["--numstat"], MAX_LISTING_BYTES).await?))
}

/// Whether a task's checkout has changes since its last commit or reset. One that is being reset has none.
pub(crate) async fn has_later_changes(checkout: &Checkout) -> Result<bool, Error> {
    let is_ready = checkout.path().is_dir() && checkout.work_key()?.is_some_and(|key| key.starts_with(READY));
    Ok(is_ready && (size_in(checkout, "HEAD").await?.files > 0 || !checkout.changed_repositories().await?.is_empty()))
}

/// A binary file counts with no lines.
fn parse_numstat(listing: &str) -> ChangeSize {
    listing.lines().fold(ChangeSize::default(), |size, line| {
        let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
        ChangeSize {
            files: size.files + 1,
            added_lines: size.added_lines + counts.next().unwrap_or(0),
            removed_lines: size.removed_lines + counts.next().unwrap_or(0),
        }
    })
}
