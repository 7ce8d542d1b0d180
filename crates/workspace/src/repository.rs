//! The repository around a workspace: its branch, its stash and its aliases.

use std::io;

use sprag_core::Millis;
use sprag_git::{Git, Repository, read_small};
use sprag_process::shortage;

use crate::Workspace;

/// How many of the newest entries of the stash are looked after.
const MAX_STASHES: usize = 50;

/// No alias can take the place of one of git's own commands, so for these git need not be asked.
const USUAL_COMMANDS: &str = "add blame branch checkout clean clone commit config diff fetch grep init log ls-files merge \
                              mv pull push rebase remote reset restore rev-parse rm show stash status switch tag";

impl Workspace {
    /// What `git NAME` stands for, if it is an alias.
    pub fn git_alias(&self, name: &str) -> Option<String> {
        let repository = (!USUAL_COMMANDS.split(' ').any(|usual| usual == name)).then(|| self.repository())??;
        Some(ask(&repository, &["config", "--get", &format!("alias.{name}")])?.trim().into())
    }

    /// The branch that is checked out, or the commit if there is none. `None` outside a repository.
    pub fn branch(&self) -> Option<String> {
        let repository = self.repository()?;
        let head = if uses_reftable(&repository) {
            ask(&repository, &["symbolic-ref", "HEAD"]).or_else(|| ask(&repository, &["rev-parse", "HEAD"]))?
        } else {
            String::from_utf8(read_small(&repository.git_dir.join("HEAD"))?).ok()?
        };
        Some(head.trim().trim_start_matches("ref: ").trim_start_matches("refs/heads/").into())
    }

    /// The commits in the stash, newest first.
    pub fn stashes(&self) -> Vec<String> {
        let Some(repository) = self.repository() else { return Vec::new() };
        if uses_reftable(&repository) {
            let listing = ask(&repository, &["rev-list", "--walk-reflogs", "refs/stash", "--"]).unwrap_or_default();
            return listing.lines().take(MAX_STASHES).map(Into::into).collect();
        }
        // Read directly, since this is asked around every command. Each line begins with the old and the new commit.
        let log = read_small(&repository.common_dir().join("logs/refs/stash")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.lines().rev().filter_map(|line| line.split(' ').nth(1)).take(MAX_STASHES).map(Into::into).collect()
    }

    /// Puts commits back into the stash, unless they are there, or were first stashed after `made_before`.
    pub fn restore_stashes(&self, commits: &[String], made_before: Millis) -> io::Result<()> {
        let (Some(repository), present) = shortage::check(|| (self.repository(), self.stashes()))? else {
            return Ok(());
        };
        for commit in commits.iter().rev().filter(|commit| !present.contains(commit)) {
            let lost = || io::Error::other(format!("the stash entry {commit} cannot be put back"));
            let format = ["rev-list", "--max-count=1", "--format=%ct %s", "--end-of-options", commit];
            let described = ask(&repository, &format).ok_or_else(lost)?;
            let (seconds, subject) = described.lines().last().and_then(|it| it.split_once(' ')).ok_or_else(lost)?;
            if !seconds.parse::<u64>().is_ok_and(|seconds| seconds > made_before.0 / 1000) {
                let store = ["update-ref", "--create-reflog", "-m", subject, "--", "refs/stash", commit];
                ask(&repository, &store).ok_or_else(lost)?;
            }
        }
        Ok(())
    }

    fn repository(&self) -> Option<Repository> {
        Repository::containing(&self.root)
    }
}

fn uses_reftable(repository: &Repository) -> bool {
    repository.git_dir.join("reftable").is_dir()
}

fn ask(repository: &Repository, arguments: &[&str]) -> Option<String> {
    Some(String::from_utf8_lossy(&Git::in_folder(&repository.worktree).run_blocking(arguments, b"").ok()?).into_owned())
}
