//! What the user has trusted, kept in the data folder: one file for each repository.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sprag_process::shortage;

use crate::{ConfigError, Environment, file};

/// Branches and worktrees differ, so earlier grants stay, up to this number.
const MAX_GRANTS: usize = 16;
/// Names the git folder whose trust the checkouts below it share.
const SHARE_FILE: &str = "trust-of";

/// The hashes of all that was trusted at one time.
pub(super) type Grant = BTreeSet<String>;

pub(super) struct Grants {
    path: PathBuf,
    /// For a checkout of Sprag's, the user's repository.
    pub shared_from: Option<PathBuf>,
}

impl Grants {
    pub(super) fn of(root: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let data = env.data_dir()?;
        let find = || (shared_with(root, &data), sprag_git::verified_common_dir(root));
        let (shared, common_dir) = shortage::check(find).map_err(ConfigError::unreadable(root))?;
        let identity = shared.clone().or(common_dir).unwrap_or_else(|| root.join(".git"));
        let name = blake3::hash(identity.as_os_str().as_bytes()).to_hex();
        let shared_from =
            shared.map(|git| if git.ends_with(".git") { git.parent().unwrap_or(&git).into() } else { git });
        Ok(Self { path: data.join("trust").join(format!("{name}.json")), shared_from })
    }

    /// For each part's hashes, whether they are in the one grant that covers most. Parts of different grants were
    /// never seen together.
    pub(super) fn cover(&self, parts: &[Vec<String>]) -> Result<Vec<bool>, ConfigError> {
        let covered_by = |grant: Grant| parts.iter().map(|part| part.iter().all(|it| grant.contains(it))).collect();
        let count = |covered: &Vec<bool>| covered.iter().filter(|is_covered| **is_covered).count();
        let grants = self.read().map_err(ConfigError::unreadable(&self.path))?;
        Ok(grants.into_iter().map(covered_by).max_by_key(count).unwrap_or_else(|| vec![false; parts.len()]))
    }

    pub(super) fn add(&self, grant: Grant) -> Result<(), ConfigError> {
        let write = || {
            let _lock = file::lock(&self.path.with_file_name("lock"))?;
            let mut grants = self.read()?;
            grants.retain(|earlier| !earlier.is_subset(&grant));
            grants.insert(0, grant);
            grants.truncate(MAX_GRANTS);
            file::write_privately(&self.path, &serde_json::to_vec(&grants)?)
        };
        write().map_err(|cause| ConfigError::Unwritable { path: self.path.clone(), cause })
    }

    /// False if there were none.
    pub(super) fn remove(&self) -> Result<bool, ConfigError> {
        match fs::remove_file(&self.path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(ConfigError::Unwritable { path: self.path.clone(), cause }),
        }
    }

    /// A file that is missing or damaged trusts nothing.
    fn read(&self) -> io::Result<Vec<Grant>> {
        match fs::read(&self.path).inspect_err(shortage::note) {
            Err(error) if sprag_process::descriptors::is_shortage(&error) => Err(error),
            bytes => Ok(bytes.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()),
        }
    }
}

pub(super) fn share(folder: &Path, git_folder: &Path) -> Result<(), ConfigError> {
    let (path, git_folder) = (folder.join(SHARE_FILE), git_folder.canonicalize().unwrap_or_else(|_| git_folder.into()));
    file::write_privately(&path, git_folder.as_os_str().as_bytes())
        .map_err(|cause| ConfigError::Unwritable { path, cause })
}

/// Only a file in the data folder and above the checkout counts, since no project or command can write there.
fn shared_with(root: &Path, data: &Path) -> Option<PathBuf> {
    let data = data.canonicalize().ok()?;
    let mut above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(&data));
    above.find_map(|folder| shortage::ok(fs::read(folder.join(SHARE_FILE)))).map(|path| OsStr::from_bytes(&path).into())
}
