//! A home folder and a repository for a test to fill.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use sprag_config::{ConfigError, Environment, Library, Settings, Trust};
use sprag_core::{Action, Baseline, Mode, Subject};
use tempfile::TempDir;

/// Work happens in `repo/sub`, and HOME is `home`.
pub(crate) struct Machine {
    _folder: TempDir,
    root: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Machine {
    pub(crate) fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        let mut machine = Self { root: folder.path().canonicalize()?, _folder: folder, variables: BTreeMap::new() };
        fs::create_dir_all(machine.path("repo/sub"))?;
        machine.write("repo/.git", "gitdir: elsewhere")?;
        machine.set_path("HOME", "home");
        Ok(machine)
    }

    pub(crate) fn with_sprag_json(text: impl AsRef<[u8]>) -> Result<Self> {
        let machine = Self::new()?;
        machine.write("repo/sprag.json", text)?;
        Ok(machine)
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::create_dir_all(self.path(path).with_file_name(""))?;
        Ok(fs::write(self.path(path), content)?)
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub(crate) fn set_path(&mut self, name: &str, path: &str) {
        self.set(name, &self.path(path).to_string_lossy());
    }

    pub(crate) fn env(&self) -> Environment {
        self.variables.iter().collect()
    }

    /// As a user would who trusts the project.
    pub(crate) fn load(&self) -> Result<Settings, ConfigError> {
        self.trust()?;
        self.load_as_is()
    }

    pub(crate) fn load_as_is(&self) -> Result<Settings, ConfigError> {
        Settings::load(&self.path("repo/sub"), &self.env())
    }

    pub(crate) fn trust(&self) -> Result<(), ConfigError> {
        Trust::review(&self.path("repo/sub"), &self.env())?.grant()
    }

    /// What the default agent may do with a command, a URL or a name, under the baseline of `sprag run`.
    pub(crate) fn action(&self, permission: &str, text: &str) -> Result<Action> {
        let settings = self.load_as_is()?;
        let policy = settings.policy(Mode::Build, Baseline::Trusting, settings.library.default_agent(), &[]);
        Ok(policy.action(permission, &Subject::exact(text), &[]))
    }

    pub(crate) fn library(&self) -> Result<Library> {
        Ok(Library::clone(&self.load()?.library))
    }

    /// The text without the temporary folder's name.
    pub(crate) fn shorten(&self, text: impl ToString) -> String {
        text.to_string().replace(&format!("{}/", self.root.display()), "")
    }

    pub(crate) fn error(&self) -> String {
        self.load().map_or_else(|error| self.shorten(error), |settings| format!("no error: {settings:?}"))
    }

    pub(crate) fn rules(&self) -> Result<Vec<String>> {
        let rules = self.load()?.rules.into_iter();
        Ok(rules.map(|rule| self.shorten(format!("{:?} {} {}", rule.action, rule.permission, rule.pattern))).collect())
    }
}
