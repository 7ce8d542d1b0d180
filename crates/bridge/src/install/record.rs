//! What one installation keeps in Sprag's data folder: its copy of the provider, and how to undo it.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sprag_config::Environment;
use url::Url;

use super::{InstallError, disk, unfit};

const PROVIDER_FILE: &str = "provider.js";
const CHANGE_FILE: &str = "change.json";

/// The text of the settings file.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    /// `None` if there was no file.
    pub before: Option<String>,
    pub after: String,
}

pub(super) struct Record {
    folder: PathBuf,
}

impl Record {
    pub(super) fn of(settings_file: &Path, env: &Environment) -> Result<Self, InstallError> {
        let key = blake3::hash(settings_file.as_os_str().as_bytes()).to_hex();
        Ok(Self { folder: env.data_dir()?.join("opencode").join(&key[..16]) })
    }

    /// OpenCode loads nothing by a relative URL.
    pub(super) fn provider_url(&self) -> Result<String, InstallError> {
        let url = Url::from_file_path(self.folder.join(PROVIDER_FILE));
        url.map(String::from).map_err(|()| unfit(&self.folder, "the path is not absolute"))
    }

    /// Without it, the provider's entry can still be cut out.
    pub(super) fn change(&self) -> Option<Change> {
        serde_json::from_slice(&fs::read(self.folder.join(CHANGE_FILE)).ok()?).ok()
    }

    pub(super) fn save(&self, provider: &str, change: &Change) -> Result<(), InstallError> {
        // Private, because settings can hold keys.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).map_err(disk::unwritable(&self.folder))?;
        disk::write(&self.folder.join(PROVIDER_FILE), provider)?;
        disk::write(&self.folder.join(CHANGE_FILE), &serde_json::json!(change).to_string())
    }

    pub(super) fn remove(self) -> Result<(), InstallError> {
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(disk::unwritable(&self.folder)),
        }
    }
}
