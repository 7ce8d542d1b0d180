//! Makes a task of a pack. The pack may come from anybody, so the task gets this repository's settings, and no approval.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use sprag_config::{CheckoutSettings, Trust};
use sprag_core::{ChangeSize, CommitRange, Contract, Session, Task, TaskId, TaskSetup, TaskStart, describe};
use sprag_engine::{Catalog, Project};
use sprag_git::{Checkout, Git};
use sprag_transfer::{Destination, MAX_PACK_BYTES, Manifest, Pack, PackError, PackedLogs};

use crate::error::refuse;
use crate::repository::{UserRepository, git_in, size_of};
use crate::tasks::{real_folder, repository_of};
use crate::variables::Variables;
use crate::worker::{Unprepared, reset_key, restore};
use crate::{Error, Row, Tasks};

/// By how much a pack may grow the checkout. Git's objects can be thousands of times smaller than their files.
const MAX_GROWTH_BYTES: u64 = 4 << 30;
const MAX_CORRECTIONS: u32 = 20;

pub struct Unpacked {
    pub row: Row,
    /// False if the pack had been unpacked here before, in which case nothing was changed.
    pub is_new: bool,
}

impl Tasks {
    /// `folder` is in the repository, and its settings apply. A task that had not ended goes on at once.
    pub async fn unpack(&self, folder: &Path, file: &Path, id: Option<TaskId>) -> Result<Unpacked, Error> {
        self.refuse_in_cluster("to unpack it on this machine, do without the cluster's settings")?;
        let (folder, env) = (real_folder(folder)?, self.engine.env());
        if folder.starts_with(self.engine.data_dir()) {
            return Err(Error::Invalid("this is a task's checkout; unpack tasks in your repository".into()));
        }
        let unusable =
            |error: PackError| Error::Invalid(format!("cannot unpack {}: {}", file.display(), describe(&error)));
        let Pack { manifest, logs, objects } = Pack::parse(&read_start(file)?).map_err(unusable)?;
        let id = id.unwrap_or(manifest.id.clone());
        let mut logs = PackedLogs::read(&logs, &self.folder.task(&id).checkout()).map_err(unusable)?;
        let settings_folder = env.project_dir(&folder);
        let project = Project { id: self.project.clone(), path: settings_folder.to_string_lossy().into() };
        Trust::require(settings_folder, env)?;
        CheckoutSettings::load(settings_folder, env)?;
        let settings = self.engine.settings(&project.path)?;
        logs.adapt(&settings, &Catalog::new(&settings, env), manifest.snapshot.files != manifest.work.base)?;

        let lock = self.folder.lock().await?;
        if let Some(copy) = self.engine.imported_copy(&project, &logs.origin(&project.id)).await?
            && let Some(id) = copy.inspect(|it| Some(it.setup.task.as_ref()?.id.clone())).await?
        {
            drop(lock);
            return Ok(Unpacked { row: self.get(&id).await?, is_new: false });
        }
        if self.find_any(&id).await?.is_some() {
            return Err(Error::Invalid(format!(
                "there is a task {id} already; remove it, or unpack this one with --id"
            )));
        }
        let task = self.setup_of(&id, &folder, &manifest, logs.task()).await?;
        let repository = UserRepository::open(&task, env, None).await?;
        // An unpack that was killed may have left the branch, or the user may have fetched it.
        let (own, tip) = (self.folder.task(&id), repository.git.commit_of(&repository.branch).await?);
        if tip.as_ref().is_some_and(|tip| *tip != manifest.work.head) {
            return Err(Error::Invalid(format!("you have a branch {} already; unpack with --id", id.branch())));
        }
        let makes_branch = tip.is_none() && !manifest.work.is_empty();
        let checkout = repository.checkout(&own);
        let store = async {
            sprag_git::remove_all(&own.0)?;
            repository.fetch_files(&manifest.work.base).await?;
            let size = fill(&checkout, &manifest, objects).await?;
            checkout.show_branch(&id.branch(), &manifest.snapshot.head)?;
            let key = reset_key(&Task { reset_seq: PackedLogs::RESET_SEQ, ..Task::default() });
            Unprepared { key: key.clone(), snapshot: manifest.snapshot.clone() }.write(&own)?;
            checkout.begin(&key)?;
            if makes_branch {
                checkout.export(&manifest.work.base, &manifest.work.head, &repository.clone.git_dir).await?;
                repository.move_branch(None, Some(&manifest.work.head)).await?;
            }
            let directory: PathBuf = checkout.path().join(&manifest.folder).components().collect();
            let (directory, principal) = (directory.to_string_lossy().into(), self.principal.clone());
            let destination = Destination { project, directory, principal, task, work: manifest.work.clone(), size };
            Ok::<_, Error>(logs.store(&self.engine, destination).await?)
        };
        if let Err(error) = store.await {
            // The first error says more than one from here would.
            let _ = sprag_git::remove_all(&own.0);
            if makes_branch {
                let _ = repository.move_branch(Some(&manifest.work.head), None).await;
            }
            return Err(error);
        }
        drop(lock);
        Ok(Unpacked { row: self.get(&id).await?, is_new: true })
    }

    /// Fails if the repository lacks a commit that the pack builds on.
    async fn setup_of(
        &self,
        id: &TaskId,
        folder: &Path,
        manifest: &Manifest,
        old: &Session,
    ) -> Result<TaskSetup, Error> {
        let (env, repository) = (self.engine.env(), repository_of(folder)?);
        let (git, settings_folder) = (git_in(&repository.worktree, env), env.project_dir(folder));
        for commit in [&manifest.work.base].into_iter().chain(&manifest.needs) {
            if git.commit_of(commit).await?.is_none() {
                return refuse(format!(
                    "the task builds on a commit that this repository lacks; get it with `git fetch origin {commit}`, \
                     after pushing it if need be"
                ));
            }
        }
        let branches = git.lines(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]).await?;
        if branches.iter().any(|name| name == "task" || name.starts_with(&format!("{}/", id.branch()))) {
            return refuse(format!("one of your branches is in the way of {}; rename it", id.branch()));
        }
        let old = old.setup.task.as_deref();
        let head = git.query(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        let checked_out = head.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned()));
        let lands_on = old.and_then(|old| old.lands_on.clone()).filter(|name| branches.contains(name));
        let variables = Variables::of(env, settings_folder);
        Ok(TaskSetup {
            id: id.clone(),
            order: self.engine.position().await?,
            git_dir: repository.common_dir().to_string_lossy().into(),
            work_tree: repository.worktree.to_string_lossy().into(),
            settings_folder: settings_folder.to_string_lossy().into(),
            start: TaskStart::Commit(manifest.work.base.clone()),
            lands_on: lands_on.filter(|name| !name.starts_with("task/")).or(checked_out),
            left_out_changes: false,
            lands: false,
            auto: false,
            max_corrections: old
                .map_or(Contract::default().max_corrections, |it| it.max_corrections.min(MAX_CORRECTIONS)),
            batch: None,
            is_trusted: env.trust_variable().is_some(),
            variables: variables.store(&self.folder)?,
            credentials: variables.credentials(),
            via: None,
            placement: None,
        })
    }
}

/// One byte more than a pack may have.
fn read_start(file: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|it| it.take(MAX_PACK_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| Error::Invalid(format!("cannot read {}: {error}", file.display())))
}

/// Makes the checkout, and returns the size of the task's changes. The objects are checked in its own git folder, so
/// nothing of a bad pack reaches the user's repository.
async fn fill(checkout: &Checkout, manifest: &Manifest, objects: Vec<u8>) -> Result<ChangeSize, Error> {
    let Manifest { work, snapshot, folder, .. } = manifest;
    let damaged = |why: String| Error::Invalid(format!("the pack's files are damaged; pack the task again: {why}"));
    checkout.reset(&work.base).await?;
    let git = checkout.git().clone();
    let index = move || git.run_blocking(&["index-pack", "--strict", "--stdin"], &objects);
    let indexed = tokio::task::spawn_blocking(index).await.map_err(sprag_engine::Error::from)?;
    indexed.map_err(|error| damaged(describe(&error)))?;
    let (git, mut most_bytes) = (checkout.git(), None);
    for commit in manifest.commits() {
        if git.commit_of(commit).await?.as_ref() != Some(commit) {
            return Err(damaged(format!("it lacks the commit {commit}")));
        }
        let bytes = bytes_in(git, commit).await?;
        if bytes > *most_bytes.get_or_insert(bytes.saturating_add(MAX_GROWTH_BYTES)) {
            return refuse(format!(
                "the pack adds over {} GiB of files; leave the large ones out",
                MAX_GROWTH_BYTES >> 30
            ));
        }
    }
    checkout.reset(&work.head).await?;
    restore(checkout, snapshot).await?;
    let inside = checkout.path().join(folder);
    if inside.ancestors().take_while(|it| *it != checkout.path()).any(Path::is_symlink) {
        return Err(damaged("its folder is a link".into()));
    }
    size_of(git, &CommitRange { base: work.base.clone(), head: snapshot.files.clone() }).await
}

async fn bytes_in(git: &Git, commit: &str) -> Result<u64, Error> {
    let files = git.entries(&["ls-tree", "-r", "-z", "--long", commit]).await?;
    Ok(files.iter().filter_map(|file| file.split_whitespace().nth(3)?.parse().ok()).fold(0, u64::saturating_add))
}
