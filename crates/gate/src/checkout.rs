//! A disposable clone that borrows the gate's objects. Its refs, hooks and settings are its own, so nothing that a
//! command does to them reaches the gate.

use std::fs;
use std::path::{Path, PathBuf};

use crate::git::{Commit, Git};
use crate::{Error, folder};

/// Marks a commit that the gate wrote.
pub(crate) const FIX_TRAILER: &str = "Sprag-Fix";

/// Global settings that would alter the files under test, hide a conflict or leave a daemon behind.
const TURNED_OFF: [&str; 3] = ["core.autocrlf", "rerere.enabled", "core.fsmonitor"];

pub(crate) struct Checkout {
    git: Git,
    /// The gate's repository.
    source: PathBuf,
}

/// A way to combine two lines of history.
#[derive(Debug)]
pub(crate) enum Move {
    Replay { commits: Vec<Commit>, onto: Commit },
    Merge(Commit),
}

impl Checkout {
    pub(crate) fn new(path: &Path, source: PathBuf, git: &Git) -> Self {
        // Whatever a command does to the folder, git never looks for a repository above it.
        let git = git.at(path).with("GIT_CEILING_DIRECTORIES", path.with_file_name("").to_string_lossy());
        Self { git: TURNED_OFF.iter().fold(git, |git, key| git.configured(key, "false")), source }
    }

    pub(crate) fn path(&self) -> &Path {
        self.git.folder()
    }

    /// Gives the act called `key` a clean copy of `commit`. Returns true, and changes nothing, if that act has begun.
    pub(crate) async fn prepare(&self, key: &str, commit: &str) -> Result<bool, Error> {
        let marker = self.own_file("sprag-act");
        if fs::read_to_string(&marker).is_ok_and(|begun| begun == key) {
            return Ok(true);
        }
        self.reset(commit).await?;
        fs::write(&marker, key).map_err(Error::file(marker)).map(|()| false)
    }

    /// Ignored files stay, so that a build need not start over.
    pub(crate) async fn reset(&self, commit: &str) -> Result<(), Error> {
        let check_out = async || self.git.run(&["checkout", "--quiet", "--force", "--detach", commit]).await;
        if self.own_file("HEAD").exists() && !self.is_moving() && check_out().await.is_ok() {
            return self.git.run(&["clean", "-ffdq"]).await.map(drop);
        }
        folder::remove(self.path())?;
        fs::create_dir_all(self.path()).map_err(Error::file(self.path()))?;
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.git.run(&["init", "--quiet", "--template=", format]).await?;
        let alternates = self.own_file("objects/info/alternates");
        fs::write(&alternates, format!("{}\n", self.source.join("objects").display()))
            .map_err(Error::file(alternates))?;
        // There is one only if the user's clone is shallow.
        let _ = fs::copy(self.source.join("shallow"), self.own_file("shallow"));
        check_out().await.map(drop)
    }

    /// Commits the files as they are on top of `parent`, whatever an agent has done to the history. `None` if they are
    /// the same. With `--update` new files are left out, and with `--all` they are not.
    pub(crate) async fn commit(&self, parent: &str, which: &str, message: &str) -> Result<Option<Commit>, Error> {
        self.git.run(&["add", which]).await?;
        if self.git.ask(&["diff-index", "--cached", "--quiet", parent]).await?.is_some() {
            return Ok(None);
        }
        self.git.run(&["update-ref", "--no-deref", "HEAD", parent]).await?;
        self.git.run(&["commit", "--quiet", "--cleanup=whitespace", "--message", message]).await?;
        self.head().await.map(Some)
    }

    pub(crate) async fn head(&self) -> Result<Commit, Error> {
        self.git.run(&["rev-parse", "HEAD"]).await
    }

    /// Goes as far as the first conflict.
    pub(crate) async fn begin(&self, movement: &Move) -> Result<(), Error> {
        match movement {
            Move::Merge(other) => self.proceed(&self.git, &["merge", "--quiet", "--ff", "--no-edit", other]).await,
            Move::Replay { commits, onto } => {
                let list = self.own_file("sprag-todo");
                let picks: String = commits.iter().map(|commit| format!("pick {commit}\n")).collect();
                fs::write(&list, picks + "noop\n").map_err(Error::file(list))?;
                let git = self.git.clone().with("GIT_SEQUENCE_EDITOR", "cp .git/sprag-todo");
                self.proceed(&git, &["rebase", "--quiet", "--interactive", "--empty=drop", "--onto", onto, "HEAD"])
                    .await
            }
        }
    }

    /// The commit that does not apply, while a move is stopped.
    pub(crate) async fn conflict(&self) -> Result<Option<Commit>, Error> {
        if !self.is_moving() {
            return Ok(None);
        }
        self.git.commit_of(if self.is_merging() { "MERGE_HEAD" } else { "REBASE_HEAD" }).await
    }

    pub(crate) async fn conflicted_files(&self) -> Result<Vec<String>, Error> {
        self.git.entries(&["diff", "-z", "--name-only", "--diff-filter=U"]).await
    }

    /// Whether each conflict is between two texts.
    pub(crate) async fn can_mark(&self, files: &[String]) -> bool {
        for file in files {
            let counts = self.git.run(&["diff", "--numstat", &format!(":2:{file}"), &format!(":3:{file}")]).await;
            if !counts.is_ok_and(|counts| !counts.starts_with('-')) {
                return false;
            }
        }
        true
    }

    /// Takes the files as they are, and goes on to the next conflict.
    pub(crate) async fn carry_on(&self) -> Result<(), Error> {
        self.git.run(&["add", "--update"]).await?;
        self.proceed(&self.git, if self.is_merging() { &["commit", "--no-edit"] } else { &["rebase", "--continue"] })
            .await
    }

    pub(crate) fn is_moving(&self) -> bool {
        self.is_merging() || self.own_file("rebase-merge").exists()
    }

    fn is_merging(&self) -> bool {
        self.own_file("MERGE_HEAD").exists()
    }

    async fn proceed(&self, git: &Git, args: &[&str]) -> Result<(), Error> {
        match git.run(args).await {
            Err(error) if self.conflicted_files().await?.is_empty() => Err(error),
            _ => Ok(()),
        }
    }

    fn own_file(&self, name: &str) -> PathBuf {
        self.path().join(".git").join(name)
    }
}
