//! Turns a path as the model wrote it into the place that it really names.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::Workspace;
use crate::disk::{self, Opened};

/// Symlinks followed for one path, as in Linux. More is taken for a loop.
const MAX_SYMLINKS: usize = 40;

/// A path with every symlink resolved. Nothing need exist there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    name: String,
    absolute: PathBuf,
    /// It was reached through a symlink called `.git`, so it is git's whatever its real name.
    pub(crate) through_git: bool,
    /// It was spelled as only a folder can be, such as `src/`.
    pub(crate) names_folder: bool,
}

impl Located {
    /// Spelled as in a `Change`: relative inside the workspace, `.` for its root, absolute outside.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    pub fn is_inside(&self) -> bool {
        !self.name.starts_with('/')
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{path} does not exist")]
    NotFound { path: String },
    #[error("{path} is a folder, not a file")]
    Folder { path: String },
    #[error("{path} is not a regular file")]
    NotRegular { path: String },
    #[error("~ is not expanded in {path}; write the absolute path, or ./{path} for a name that really starts with ~")]
    Tilde { path: String },
    #[error("cannot use {path}: {source}")]
    Io { path: String, source: io::Error },
}

impl FileError {
    pub(crate) fn new(path: impl Into<String>, source: io::Error) -> Self {
        match source.kind() {
            ErrorKind::NotFound => Self::NotFound { path: path.into() },
            _ => Self::Io { path: path.into(), source },
        }
    }
}

impl Workspace {
    /// Finds where `path` leads, through dangling symlinks too. The caller decides whether it may go outside.
    pub fn resolve(&self, path: &str) -> Result<Located, FileError> {
        if self.means_unknown_home(path) {
            return Err(FileError::Tilde { path: path.to_owned() });
        }
        let mut walk = Walk { at: self.root.clone(), symlinks: 0, through_git: false };
        walk.follow(&self.expand(path)).map_err(|error| FileError::new(path, error))?;
        let names_folder = matches!(path.rsplit('/').next(), Some("" | "." | ".."));
        Ok(Located { names_folder, ..self.locate(walk.at, walk.through_git)? })
    }

    /// `path` from the root of the file system, with no symlink resolved.
    pub fn absolute(&self, path: &str) -> PathBuf {
        self.root.join(self.expand(path))
    }

    fn expand(&self, path: &str) -> PathBuf {
        match (&self.home, Path::new(path).strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.iter().chain(rest).collect(),
            _ => path.into(),
        }
    }

    /// Whether `path` starts with a shell's `~user/`, or with `~` where there is no home. Editors give ordinary files
    /// names such as `~draft`.
    fn means_unknown_home(&self, path: &str) -> bool {
        match path.split_once('/') {
            Some(("~", _)) => self.home.is_none(),
            Some((first, _)) => first.starts_with('~') && !self.root.join(first).exists(),
            None => path == "~" && self.home.is_none(),
        }
    }

    /// Opens a regular file for reading. Fails rather than follow a symlink that has appeared since `resolve`.
    pub fn open_file(&self, file: &Located) -> Result<File, FileError> {
        let path = file.name.clone();
        match disk::open(&file.absolute) {
            Ok(Opened::File(file)) => Ok(file),
            Ok(Opened::Absent | Opened::Behind(_)) => Err(FileError::NotFound { path }),
            Ok(Opened::Folder) => Err(FileError::Folder { path }),
            Ok(Opened::Symlink(_) | Opened::Special) => Err(FileError::NotRegular { path }),
            Err(error) => Err(FileError::new(path, error)),
        }
    }

    /// The symlink itself, if the last part of `path` is one.
    pub(crate) fn resolve_link(&self, path: &str) -> Result<Option<Located>, FileError> {
        let path = self.expand(path);
        let (Some(folder), Some(name)) = (path.parent().and_then(Path::to_str), path.file_name()) else {
            return Ok(None);
        };
        let folder = self.resolve(folder)?;
        let link = folder.absolute.join(name);
        link.is_symlink().then(|| self.locate(link, folder.through_git)).transpose()
    }

    fn locate(&self, absolute: PathBuf, through_git: bool) -> Result<Located, FileError> {
        let name = match absolute.strip_prefix(&self.root).unwrap_or(&absolute).to_str() {
            Some("") => ".".to_owned(),
            Some(name) => name.to_owned(),
            None => return Err(FileError::new(absolute.to_string_lossy(), io::Error::other("its name is not UTF-8"))),
        };
        Ok(Located { name, absolute, through_git, names_folder: false })
    }

    /// Whether the path of a change belongs to git or to Sprag itself.
    pub(crate) fn is_reserved(&self, name: &str) -> bool {
        let path = self.root.join(name);
        // A workspace may itself be a repository that Sprag made in its data folder.
        let in_checkout = self.root != self.data_dir && self.root.starts_with(&self.data_dir) && !name.starts_with('/');
        let mut parts = path.iter();
        let in_data = self.data_dir.iter().all(|part| parts.next().is_some_and(|own| own.eq_ignore_ascii_case(part)));
        (in_data && !in_checkout) || Path::new(name).iter().any(is_git)
    }
}

/// Ignores case, as the usual macOS file system does.
pub(crate) fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

struct Walk {
    at: PathBuf,
    symlinks: usize,
    through_git: bool,
}

impl Walk {
    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => self.at = PathBuf::from("/"),
                Component::ParentDir => _ = self.at.pop(),
                Component::Normal(name) => self.enter(name)?,
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, name: &OsStr) -> io::Result<()> {
        self.at.push(name);
        match fs::symlink_metadata(&self.at) {
            Ok(metadata) if metadata.is_symlink() => {}
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Err(error),
            _ => return Ok(()),
        }
        self.symlinks += 1;
        if self.symlinks > MAX_SYMLINKS {
            return Err(rustix::io::Errno::LOOP.into());
        }
        self.through_git |= is_git(name);
        let target = fs::read_link(&self.at)?;
        self.at.pop();
        self.follow(&target)
    }
}
