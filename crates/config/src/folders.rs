//! The folders whose files apply to a directory, and whose they are.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::{ConfigError, Environment};

pub(crate) struct Folders {
    /// From the outermost down to the directory itself.
    pub all: Vec<PathBuf>,
    /// The worktree's root. A repository at the home folder does not count: it would take in every download.
    repository: Option<PathBuf>,
    home: Option<PathBuf>,
}

/// A repository's worktree, or outside git a single folder with all below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Project {
    pub root: PathBuf,
    /// The home folder, if it lies within `root`.
    home: Option<PathBuf>,
}

impl Folders {
    /// From the worktree's root down to `directory`. Outside git they start at `/`, but always below a folder such as
    /// `/tmp`, where another user could leave settings.
    pub(crate) fn down_to(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        const STICKY: u32 = 0o1000;
        let is_shared = |folder: &&Path| folder.metadata().is_ok_and(|metadata| metadata.mode() & STICKY != 0);
        let directory = directory.canonicalize().map_err(ConfigError::unreadable(directory))?;
        let home = env.home().and_then(|home| home.canonicalize().ok());
        let (mut all, mut repository) = (Vec::new(), None);
        let mut next = Some(&*directory);
        while let Some(folder) = next {
            all.push(folder.to_owned());
            if folder.join(".git").exists() {
                repository = Some(folder.to_owned()).filter(|root| Some(root) != home.as_ref());
                break;
            }
            next = folder.parent().filter(|parent| !is_shared(parent));
        }
        all.reverse();
        Ok(Self { all, repository, home })
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.all[self.all.len() - 1]
    }

    /// The project that supplies the files of one of the folders. Those in the home folder are the user's.
    pub(crate) fn project(&self, folder: &Path) -> Option<Project> {
        (Some(folder) != self.home.as_deref()).then(|| self.around(folder))
    }

    /// The project that the directory itself lies in.
    pub(crate) fn innermost(&self) -> Project {
        self.around(self.directory())
    }

    fn around(&self, folder: &Path) -> Project {
        let root = self.repository.as_deref().unwrap_or(folder);
        Project { root: root.into(), home: self.home.clone().filter(|home| home.starts_with(root)) }
    }
}

impl Project {
    /// The real path, if it is outside the project's own files. Git's folder and `.env` files count as outside, because
    /// they belong to the user.
    pub(crate) fn target_outside(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let is_users = |name: &str| {
            let is_example = [".example", ".sample", ".md"].iter().any(|ending| name.ends_with(ending));
            name == ".git" || (name.ends_with(".env") || name.starts_with(".env.")) && !is_example
        };
        let is_inside = real.strip_prefix(&self.root).is_ok_and(|rest| {
            !rest.iter().any(|name| is_users(&name.to_string_lossy().to_lowercase()))
                && !self.home.as_ref().is_some_and(|home| real.starts_with(home))
        });
        (!is_inside).then_some(real)
    }
}

/// Whether a path or glob may leave its folder by its spelling alone, without a link.
pub(crate) fn starts_outside(path: &str) -> bool {
    Path::new(path).components().any(|part| matches!(part, Component::RootDir | Component::ParentDir))
}
