//! The worker's clone of each repository. Checkouts borrow its objects, and its files, which are those of origin's
//! default branch, supply the project's settings. So no task chooses the settings that it runs under.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sprag_core::TaskStart;
use sprag_engine::Environment;
use sprag_git::Git;
use sprag_tasks::Origin;

use crate::Error;

/// Nothing is ever pruned, since a checkout may need a commit that origin has dropped.
const SETTINGS: [(&str, &str); 3] =
    [("gc.pruneExpire", "never"), ("gc.reflogExpire", "never"), ("fetch.prune", "true")];

const RECENT: Duration = Duration::from_secs(1);

/// For each clone, when its latest update began.
#[derive(Default)]
pub(super) struct Clones(Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<Option<Instant>>>>>);

impl Clones {
    /// Tasks that arrive together share a fetch. One that has only just begun will do, if it has brought the commit
    /// that the task starts from, since the task's author then had no newer settings in hand.
    pub(super) async fn update(
        &self,
        clone: &Path,
        origin: &Origin,
        env: &Environment,
        start: &TaskStart,
    ) -> Result<(), Error> {
        let (asked, state) = (Instant::now(), self.0.lock().entry(clone.into()).or_default().clone());
        let mut updated = state.lock().await;
        let is_current = match (*updated, start) {
            (Some(began), _) if began >= asked => true,
            (Some(began), TaskStart::Commit(start)) if asked - began < RECENT => {
                let is_fetched = ["merge-base", "--is-ancestor", "--end-of-options", start, "HEAD"];
                sprag_tasks::git_for_origin(clone, env).run(&is_fetched).await.is_ok()
            }
            _ => false,
        };
        if is_current {
            return Ok(());
        }
        let began = Instant::now();
        if clone.is_dir() {
            fetch(&sprag_tasks::git_for_origin(clone, env)).await?;
        } else {
            create(clone, origin, env).await?;
        }
        *updated = Some(began);
        Ok(())
    }
}

/// It gets its name only once it is whole, so an address that does not work is not remembered.
async fn create(clone: &Path, origin: &Origin, env: &Environment) -> Result<(), Error> {
    let (partial, parent) = (clone.with_extension("partial"), clone.parent().unwrap_or(clone));
    sprag_git::remove_all(&partial)?;
    fs::create_dir_all(parent).map_err(Error::file(parent))?;
    let arguments = ["clone", "--quiet", "--no-checkout", "--no-local", "--template=", "--origin=origin", "--"];
    sprag_tasks::git_for_origin(parent, env)
        .run(&[&arguments[..], &[origin.url(), &partial.to_string_lossy()]].concat())
        .await?;
    let git = sprag_tasks::git_for_origin(&partial, env);
    for (key, value) in SETTINGS {
        git.run(&["config", key, value]).await?;
    }
    check_out(&git).await?;
    fs::rename(&partial, clone).map_err(Error::file(clone))
}

async fn fetch(git: &Git) -> Result<(), Error> {
    // Only a worker that was killed leaves these.
    ["index.lock", "HEAD.lock"].iter().try_for_each(|it| sprag_git::remove_all(&git.folder().join(".git").join(it)))?;
    git.run(&["fetch", "--quiet", "--no-recurse-submodules", "origin"]).await?;
    check_out(git).await
}

async fn check_out(git: &Git) -> Result<(), Error> {
    let (wanted, head) = tokio::try_join!(git.commit_of("refs/remotes/origin/HEAD"), git.commit_of("HEAD"))?;
    // Origin may be empty, or have renamed its default branch.
    let wanted = match wanted {
        None if git.run(&["remote", "set-head", "origin", "--auto"]).await.is_ok() => {
            git.commit_of("origin/HEAD").await?
        }
        wanted => wanted,
    };
    let has_files = git.folder().join(".git/index").exists();
    if let Some(commit) = wanted.filter(|wanted| !has_files || head.as_ref() != Some(wanted)) {
        git.run(&["checkout", "--quiet", "--force", "--detach", &commit]).await?;
    }
    Ok(())
}
