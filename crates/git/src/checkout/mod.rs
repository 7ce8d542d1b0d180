//! A disposable clone that borrows the objects of another repository.
//!
//! It has two git folders. The private one lies outside the checkout, where no agent or command can write, and is the
//! only one in which Sprag runs git. The `.git` inside is a copy for agents and commands, and is replaced at each reset.
//! So no hook, setting, attribute, commit or rebase step that they put there has any effect on Sprag.

mod agents_commits;
mod backdate;
mod changes;
mod commit;
mod copy;
mod installed;
mod integrate;
mod lfs;
mod lists;
mod nested;
mod populate;
mod prepare;
mod tags;
mod unnormalized;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) use self::agents_commits::copy_index;
pub use self::commit::Stage;
pub use self::copy::IgnoredFile;
pub use self::integrate::Integration;
use self::lists::List;
use crate::submodules::object_format;
use crate::{Error, Git, read_small};

/// In the git folder: the key of the latest piece of work.
const WORK_MARKER: &str = "sprag-act";

/// Global settings that would alter the files under test, hide a conflict, leave a daemon behind, spread the index over
/// several files, or make git look into a submodule.
const TURNED_OFF: [&str; 6] =
    ["core.autocrlf", "rerere.enabled", "core.fsmonitor", "core.splitIndex", "submodule.recurse", "commit.status"];
/// What agents and commands need of the private git folder to see the commit, the changes and a conflict's sides.
const PUBLISHED: [&str; 7] = ["HEAD", "config", "index", "info/exclude", "shallow", "MERGE_HEAD", "REBASE_HEAD"];

pub struct Checkout {
    git: Git,
    git_dir: PathBuf,
    /// The git folder whose objects it borrows.
    source: PathBuf,
    /// Where its `.git` is put together, outside of every work tree.
    scratch: PathBuf,
    lfs_store: Option<PathBuf>,
}

impl Checkout {
    /// Touches nothing until the first reset. `git` supplies the settings, such as who signs a commit.
    pub fn new(path: &Path, git_dir: PathBuf, source: PathBuf, git: Git) -> Self {
        let git = git.at(path).in_private_folder(&git_dir).with_env("GIT_WORK_TREE", path).with_pathspec_magic();
        let settings = TURNED_OFF.into_iter().map(|key| (key, "false")).chain(lfs::FILTER);
        let git = settings.fold(git, |git, (key, value)| git.with_config(key, value));
        Self { git, git_dir, source, scratch: path.with_extension("git"), lfs_store: None }
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    pub fn path(&self) -> &Path {
        self.git.folder()
    }

    /// Resets it for the piece of work called `key`. If that work has begun, in any process, returns true and changes nothing.
    pub async fn reset_once(&self, key: &str, commit: &str) -> Result<bool, Error> {
        if self.was_reset_for(key)? {
            return Ok(true);
        }
        self.reset(commit).await?;
        self.begin(key).map(|()| false)
    }

    /// The second half of [`reset_once`](Self::reset_once), for a caller that has more to do after the reset.
    pub fn begin(&self, key: &str) -> Result<(), Error> {
        let marker = self.private_file(WORK_MARKER);
        fs::write(&marker, key).map_err(Error::file(marker))
    }

    /// Whether [`reset_once`](Self::reset_once) has got through for this piece of work.
    pub fn was_reset_for(&self, key: &str) -> Result<bool, Error> {
        Ok(self.work_key()?.is_some_and(|begun| begun == key))
    }

    /// Whether it was reset for this piece of work, and its folder has not been deleted since.
    pub fn has_files_for(&self, key: &str) -> Result<bool, Error> {
        Ok(self.path().is_dir() && self.was_reset_for(key)?)
    }

    /// The key of the piece of work that it was last reset for.
    pub fn work_key(&self) -> Result<Option<String>, Error> {
        let marker = self.private_file(WORK_MARKER);
        match fs::read_to_string(&marker) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            begun => begun.map(Some).map_err(Error::file(marker)),
        }
    }

    /// Makes it a clean copy of `commit`. Ignored files stay, so that a build need not start over, unless a file is gone:
    /// what was built from it could then make a test pass.
    pub async fn reset(&self, commit: &str) -> Result<(), Error> {
        let before = read_small(&self.private_file("HEAD")).unwrap_or_default();
        let check_out = async || {
            self.lfs_store.iter().try_for_each(|store| self.link_lfs_store(store))?;
            self.resume_conversions()?;
            self.exclude_own_files()?;
            self.detach_submodules().await?;
            self.git.run(&["checkout", "--quiet", "--force", "--detach", commit]).await
        };
        if is_real_folder(self.path())
            && self.private_file("HEAD").exists()
            && read_small(&self.private_file("objects/info/alternates")) == Some(self.alternates().into())
            && !self.is_integrating()
            && check_out().await.is_ok()
        {
            let is_stale = self.has_lost_files(String::from_utf8_lossy(&before).trim(), commit).await;
            self.remove_installed_folders().await?;
            self.git.run(&["clean", if is_stale { "-ffdxq" } else { "-ffdq" }]).await?;
        } else {
            self.create(commit).await?;
            check_out().await?;
            self.backdate_files().await?;
        }
        self.publish()
    }

    /// Removes the locks that a killed git has left. Call it only when no git of Sprag's can be running here.
    pub fn remove_stale_locks(&self) -> Result<(), Error> {
        let files = fs::read_dir(&self.git_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|path| path.extension().is_some_and(|it| it == "lock")).try_for_each(|lock| remove_all(&lock))
    }

    /// True if it cannot be told.
    async fn has_lost_files(&self, before: &str, commit: &str) -> bool {
        let deleted = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", before, commit];
        before != commit && !self.git.entries(&deleted).await.is_ok_and(|files| files.is_empty())
    }

    /// Gives it `origin/BRANCH`, which commands compare with to find the changed files. Call it after a reset.
    pub fn set_remote_branch(&self, branch: &str, commit: &str) -> Result<(), Error> {
        let (file, refs) = (self.private_file("packed-refs"), format!("{commit} refs/remotes/origin/{branch}\n"));
        if read_small(&file).is_some_and(|known| known == refs.as_bytes()) {
            return Ok(());
        }
        fs::write(&file, refs).map_err(Error::file(file))?;
        self.publish()
    }

    async fn create(&self, commit: &str) -> Result<(), Error> {
        for path in [&self.git_dir, self.path()] {
            remove_all(path)?;
            fs::create_dir_all(path).map_err(Error::file(path))?;
        }
        self.git
            .clone()
            .with_env("GIT_DEFAULT_REF_FORMAT", "files")
            .run(&["init", "--quiet", "--template=", object_format(commit)])
            .await?;
        self.git.query(&["config", "--local", "--unset", "core.worktree"]).await?;
        let alternates = self.private_file("objects/info/alternates");
        fs::write(&alternates, self.alternates()).map_err(Error::file(alternates))?;
        // There is one only if the source is shallow.
        let _ = fs::copy(self.source.join("shallow"), self.private_file("shallow"));
        Ok(())
    }

    fn alternates(&self) -> String {
        format!("{}\n", self.source.join("objects").display())
    }

    /// Replaces the checkout's `.git`. It is made outside and moved in, so that no planted link is written through.
    fn publish(&self) -> Result<(), Error> {
        let (copy, dot_git) = (self.scratch.clone(), self.path().join(".git"));
        [&copy, &dot_git].into_iter().try_for_each(|path| remove_all(path))?;
        let tag_source = self.list(List::TagSource)?.pop().map(PathBuf::from);
        let write = || {
            ["info", "objects/info", "refs/heads", "refs/tags"]
                .iter()
                .try_for_each(|it| fs::create_dir_all(copy.join(it)))?;
            let lenders = [&self.source, &self.git_dir].into_iter().chain(&tag_source);
            let objects: String = lenders.map(|it| format!("{}\n", it.join("objects").display())).collect();
            fs::write(copy.join("objects/info/alternates"), objects)?;
            let refs = read_small(&self.private_file("packed-refs")).unwrap_or_default();
            fs::write(copy.join("packed-refs"), [refs, self.tags()].concat())?;
            for name in PUBLISHED.iter().filter(|name| self.private_file(name).exists()) {
                copy_index(&self.private_file(name), &copy.join(name))?;
            }
            fs::rename(&copy, &dot_git)
        };
        write().map_err(Error::file(&dot_git))
    }

    /// Removes the `.git` of each submodule, since git would enter it and obey its settings. Returns their paths.
    async fn detach_submodules(&self) -> Result<Vec<String>, Error> {
        let (_, paths) = self.tracked().await?;
        for path in &paths {
            let folder = self.path().join(path);
            if self.is_real_path(path) {
                remove_all(&folder.join(".git"))?;
            }
        }
        Ok(paths)
    }

    /// The files in the index, and the submodules.
    async fn tracked(&self) -> Result<(Vec<String>, Vec<String>), Error> {
        let (mut files, mut submodules) = (Vec::new(), Vec::new());
        for entry in self.git.entries(&["ls-files", "-z", "--stage"]).await? {
            let paths = if entry.starts_with("160000 ") { &mut submodules } else { &mut files };
            paths.extend(entry.split_once('\t').map(|(_, path)| path.to_owned()));
        }
        Ok((files, submodules))
    }

    /// Whether this is a folder of the checkout, with no link on the way.
    fn is_real_path(&self, folder: impl AsRef<Path>) -> bool {
        self.path().join(folder).ancestors().take_while(|it| *it != self.path()).all(is_real_folder)
    }

    fn private_file(&self, name: &str) -> PathBuf {
        self.git_dir.join(name)
    }
}

/// Removes a folder, or a file or link that a command has put in its place.
pub fn remove_all(path: &Path) -> Result<(), Error> {
    match if is_real_folder(path) { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(path)(error)),
        _ => Ok(()),
    }
}

/// Whether it is a folder, and not a link to one.
fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}
