//! What one installation keeps in Sprag's data folder: its copy of the provider, and how to undo it.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sprag_config::Environment;
use url::Url;

use super::disk;
use super::error::{InstallError, invalid};

const PROVIDER_FILE: &str = "provider.js";
const CHANGE_FILE: &str = "change.json";

/// The text of the settings file before and after the installation.
#[derive(Serialize, Deserialize)]
pub(super) struct SettingsChange {
    /// `None` if there was no file.
    pub before: Option<String>,
    pub after: String,
}

pub(super) struct InstallRecord {
    folder: PathBuf,
}

impl InstallRecord {
    pub(super) fn of(settings_file: &Path, env: &Environment) -> Result<Self, InstallError> {
        let key = blake3::hash(settings_file.as_os_str().as_bytes()).to_hex();
        Ok(Self { folder: env.data_dir()?.join("opencode").join(&key[..16]) })
    }

    /// An absolute `file:` URL, because OpenCode does not load a relative one.
    pub(super) fn provider_url(&self) -> Result<String, InstallError> {
        let url = Url::from_file_path(self.folder.join(PROVIDER_FILE));
        url.map(String::from).map_err(|()| invalid(&self.folder, "the path is not absolute"))
    }

    /// `None` if it cannot be read. Uninstalling then removes the provider's entry instead of restoring the file.
    pub(super) fn change(&self) -> Option<SettingsChange> {
        serde_json::from_slice(&fs::read(self.folder.join(CHANGE_FILE)).ok()?).ok()
    }

    pub(super) fn save(&self, provider: &str, change: &SettingsChange) -> Result<(), InstallError> {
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
