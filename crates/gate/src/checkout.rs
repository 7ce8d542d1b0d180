//! A disposable clone that borrows the gate's objects.
//!
//! It has two git folders. The gate's lies outside the checkout, where no agent or command can write. The `.git` inside
//! is a copy for them, which the gate replaces before each act and never runs git in. So no hook, setting, attribute,
//! commit or rebase step that they put there has any effect on the gate.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::git::{Commit, Git};
use crate::{Error, folder};

/// Marks a commit that the gate wrote.
pub(crate) const FIX_TRAILER: &str = "Sprag-Fix";

/// Global settings that would alter the files under test, hide a conflict, leave a daemon behind, spread the index over
/// several files, or make git look into a submodule.
const TURNED_OFF: [&str; 6] =
    ["core.autocrlf", "rerere.enabled", "core.fsmonitor", "core.splitIndex", "submodule.recurse", "commit.status"];
/// What agents and commands need of the gate's git folder to see the commit, the changes and a conflict's sides.
const PUBLISHED: [&str; 6] = ["HEAD", "config", "index", "shallow", "MERGE_HEAD", "REBASE_HEAD"];

pub(crate) struct Checkout {
    git: Git,
    git_dir: PathBuf,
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
    pub(crate) fn new(path: &Path, git_dir: PathBuf, source: PathBuf, git: &Git) -> Self {
        let git = git.at(path).with("GIT_DIR", git_dir.to_string_lossy()).with("GIT_WORK_TREE", path.to_string_lossy());
        Self { git: TURNED_OFF.iter().fold(git, |git, key| git.configured(key, "false")), git_dir, source }
    }

    pub(crate) fn git(&self) -> &Git {
        &self.git
    }

    pub(crate) fn git_dir(&self) -> &Path {
        &self.git_dir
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
        let check_out = async || {
            self.empty_submodules().await?;
            self.git.run(&["checkout", "--quiet", "--force", "--detach", commit]).await
        };
        if folder::is_real(self.path())
            && self.own_file("HEAD").exists()
            && !self.is_moving()
            && check_out().await.is_ok()
        {
            self.git.run(&["clean", "-ffdq"]).await?;
        } else {
            self.create(commit).await?;
            check_out().await?;
        }
        self.publish()
    }

    async fn create(&self, commit: &str) -> Result<(), Error> {
        for path in [&self.git_dir, self.path()] {
            folder::remove(path)?;
            fs::create_dir_all(path).map_err(Error::file(path))?;
        }
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.git
            .clone()
            .with("GIT_DEFAULT_REF_FORMAT", "files")
            .run(&["init", "--quiet", "--template=", format])
            .await?;
        self.git.ask(&["config", "--local", "--unset", "core.worktree"]).await?;
        let alternates = self.own_file("objects/info/alternates");
        fs::write(&alternates, format!("{}\n", self.source.join("objects").display()))
            .map_err(Error::file(alternates))?;
        // There is one only if the user's clone is shallow.
        let _ = fs::copy(self.source.join("shallow"), self.own_file("shallow"));
        Ok(())
    }

    /// Replaces the checkout's `.git`. It is made outside and moved in, so that no planted link is written through.
    fn publish(&self) -> Result<(), Error> {
        let (draft, dot_git) = (self.path().with_extension("git"), self.path().join(".git"));
        [&draft, &dot_git].into_iter().try_for_each(|path| folder::remove(path))?;
        let write = || {
            ["objects/info", "refs/heads", "refs/tags"].iter().try_for_each(|it| fs::create_dir_all(draft.join(it)))?;
            let objects = [&self.source, &self.git_dir].map(|it| format!("{}\n", it.join("objects").display()));
            fs::write(draft.join("objects/info/alternates"), objects.concat())?;
            for name in PUBLISHED.iter().filter(|name| self.own_file(name).exists()) {
                fs::copy(self.own_file(name), draft.join(name))?;
                // Git takes a file that is older than the index for unchanged.
                File::open(draft.join(name))?.set_modified(self.own_file(name).metadata()?.modified()?)?;
            }
            fs::rename(&draft, &dot_git)
        };
        write().map_err(Error::file(&dot_git))
    }

    /// Git would enter a repository that a command has put there, and obey its settings. Returns their paths.
    async fn empty_submodules(&self) -> Result<Vec<String>, Error> {
        let index = self.git.entries(&["ls-files", "-z", "--stage"]).await?;
        let paths = index.iter().filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        let paths: Vec<String> = paths.map(|(_, path)| path.into()).collect();
        for path in paths.iter().map(|path| self.path().join(path)) {
            if path.ancestors().take_while(|it| *it != self.path()).all(folder::is_real) {
                folder::remove(&path)?;
                fs::create_dir(&path).map_err(Error::file(&path))?;
            }
        }
        Ok(paths)
    }

    /// Stages the files as they are. With `--update` new files are left out, and with `--all` they are not. Submodules
    /// and other nested repositories always are.
    pub(crate) async fn stage(&self, which: &str) -> Result<(), Error> {
        let submodules = self.empty_submodules().await?;
        let nested = self.new_files().await?.into_iter().filter(|path| path.ends_with('/'));
        let left_out: Vec<_> =
            submodules.into_iter().chain(nested).map(|it| format!(":(exclude,literal){it}")).collect();
        let args = ["add", which, "--"].into_iter().chain(left_out.iter().map(String::as_str));
        self.git.run(&args.collect::<Vec<_>>()).await.map(drop)
    }

    /// Stages the tracked files, and the new ones that the fixer has staged in its own `.git`.
    pub(crate) async fn stage_resolution(&self) -> Result<(), Error> {
        self.stage("--update").await?;
        let index = self.path().join(".git/index");
        if !index.is_file() {
            return Ok(());
        }
        let theirs = self.git.clone().with("GIT_INDEX_FILE", index.to_string_lossy());
        let staged = theirs.entries(&["ls-files", "-z"]).await.unwrap_or_default();
        for file in self.new_files().await?.iter().filter(|file| staged.contains(file)) {
            self.git.run(&["update-index", "--add", "--", file]).await?;
        }
        Ok(())
    }

    pub(crate) async fn unstage(&self, parent: &str, file: &str) -> Result<(), Error> {
        self.git.run(&["reset", "--quiet", parent, "--", &format!(":(literal){file}")]).await.map(drop)
    }

    /// A nested repository is listed as its folder, with a slash.
    async fn new_files(&self) -> Result<Vec<String>, Error> {
        self.git.entries(&["ls-files", "-z", "--others", "--exclude-standard"]).await
    }

    /// Commits what is staged on top of `parent`. `None` if that changes nothing.
    pub(crate) async fn commit(&self, parent: &str, message: &str) -> Result<Option<Commit>, Error> {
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
                let git = self.git.clone().with("GIT_SEQUENCE_EDITOR", r#"cp "$GIT_DIR/sprag-todo""#);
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
        let stages = self.git.entries(&["ls-files", "-z", "--unmerged"]).await?;
        let mut files: Vec<String> = stages.iter().filter_map(|it| Some(it.split_once('\t')?.1.into())).collect();
        files.dedup();
        Ok(files)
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

    /// Commits what is staged, and goes on to the next conflict.
    pub(crate) async fn carry_on(&self) -> Result<(), Error> {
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
            _ => self.publish(),
        }
    }

    fn own_file(&self, name: &str) -> PathBuf {
        self.git_dir.join(name)
    }
}
