//! The process's environment as a value: read once in `main`, and passed down.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::ConfigError;

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// With the value 1, the process trusts every project.
    pub const TRUST: &str = "SPRAG_TRUST";
    /// Names a folder whose settings apply instead of the workspace's.
    pub const PROJECT_DIR: &str = "SPRAG_PROJECT_DIR";
    /// Holds the file that `sprag bridge --config` was given.
    pub const NONOKA_CONFIG: &str = "SPRAG_NONOKA_CONFIG";

    pub fn from_process() -> Self {
        let env: Self = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        match env.path_without_uvx() {
            Some(path) => env.with("PATH", &path),
            None => env,
        }
    }

    /// `uvx` puts the environment that it has made for Sprag first, so that its empty Python would hide the project's.
    fn path_without_uvx(&self) -> Option<String> {
        let (first, rest) = self.get("UV").and(self.get("PATH"))?.split_once(':')?;
        let root = Path::new(first).parent().filter(|root| root.join("pyvenv.cfg").exists())?;
        let is_ours =
            Path::new(first).join("sprag").canonicalize().ok()? == std::env::current_exe().ok()?.canonicalize().ok()?;
        (is_ours && self.get("VIRTUAL_ENV").map(Path::new) != Some(root)).then(|| format!("{rest}:{first}"))
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The password that the server demands with HTTP Basic.
    pub fn server_password(&self) -> Option<&str> {
        self.get("SPRAG_SERVER_PASSWORD").or_else(|| self.get("OPENCODE_SERVER_PASSWORD"))
    }

    pub fn server_username(&self) -> &str {
        self.get("SPRAG_SERVER_USERNAME").or_else(|| self.get("OPENCODE_SERVER_USERNAME")).unwrap_or("opencode")
    }

    /// What child processes may be given. What is meant for this process alone is left out.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .filter(|(name, _)| ![Self::TRUST, Self::NONOKA_CONFIG].contains(name))
    }

    /// [`Self::TRUST`] if it is set, for a process of Sprag's that does this one's work.
    pub fn trust_variable(&self) -> Option<(&str, &str)> {
        self.is_on(Self::TRUST).then_some((Self::TRUST, "1"))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    pub fn home(&self) -> Option<&Path> {
        self.folder("HOME")
    }

    /// `$XDG_DATA_HOME/sprag`, or else `~/.local/share/sprag`.
    pub fn data_dir(&self) -> Result<PathBuf, ConfigError> {
        Ok(self.base_dir("XDG_DATA_HOME", ".local/share").ok_or(ConfigError::NoDataDir)?.join("sprag"))
    }

    /// Where the tokens of log-ins are kept, one JSON file for each.
    pub fn tokens_dir(&self) -> Result<PathBuf, ConfigError> {
        Ok(self.data_dir()?.join("tokens"))
    }

    /// `$XDG_CONFIG_HOME/sprag`, or else `~/.config/sprag`.
    pub fn config_dir(&self) -> Option<PathBuf> {
        Some(self.base_dir("XDG_CONFIG_HOME", ".config")?.join("sprag"))
    }

    /// `$XDG_STATE_HOME/sprag`, or else `~/.local/state/sprag`.
    pub fn state_dir(&self) -> Result<PathBuf, ConfigError> {
        Ok(self.base_dir("XDG_STATE_HOME", ".local/state").ok_or(ConfigError::NoDataDir)?.join("sprag"))
    }

    /// The folder whose settings and instruction files apply to a workspace: itself, unless `SPRAG_PROJECT_DIR` is set.
    pub fn project_dir<'a>(&'a self, workspace: &'a Path) -> &'a Path {
        self.folder(Self::PROJECT_DIR).unwrap_or(workspace)
    }

    /// Where Google's application default credentials are, or would be.
    pub fn google_credentials_file(&self) -> Option<PathBuf> {
        let gcloud =
            || Some(self.base_dir("CLOUDSDK_CONFIG", ".config/gcloud")?.join("application_default_credentials.json"));
        self.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(gcloud)
    }

    pub(crate) fn claude_config_dir(&self) -> Option<PathBuf> {
        self.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(self.home()?.join(".claude")))
    }

    pub(crate) fn claude_state_file(&self) -> Option<PathBuf> {
        Some(self.get("CLAUDE_CONFIG_DIR").map(Path::new).or(self.home())?.join(".claude.json"))
    }

    pub(crate) fn codex_home(&self) -> Option<PathBuf> {
        self.base_dir("CODEX_HOME", ".codex")
    }

    pub(crate) fn opencode_config_dir(&self) -> Option<PathBuf> {
        Some(self.config_dir()?.with_file_name("opencode"))
    }

    pub(crate) fn opencode_data_dir(&self) -> Option<PathBuf> {
        Some(self.data_dir().ok()?.with_file_name("opencode"))
    }

    pub(crate) fn is_on(&self, name: &str) -> bool {
        matches!(self.get(name), Some("1" | "true"))
    }

    /// Replaces a leading `~` or `$HOME` that is a whole component of the path.
    pub fn expand_home(&self, path: &str) -> String {
        let rest = path.strip_prefix('~').or_else(|| path.strip_prefix("$HOME"));
        match (self.home().and_then(Path::to_str), rest) {
            (Some(home), Some("")) => home.into(),
            (Some(home), Some(rest)) if rest.starts_with('/') => [home.trim_end_matches('/'), rest].concat(),
            _ => path.into(),
        }
    }

    fn base_dir(&self, variable: &str, under_home: &str) -> Option<PathBuf> {
        self.folder(variable).map(Path::to_owned).or_else(|| Some(self.home()?.join(under_home)))
    }

    /// A relative path counts as unset, as the XDG specification asks.
    fn folder(&self, variable: &str) -> Option<&Path> {
        self.get(variable).map(Path::new).filter(|path| path.is_absolute())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
