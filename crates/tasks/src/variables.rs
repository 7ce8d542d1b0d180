//! The environment of a task's worker.
//!
//! A task may be started hours later by any process, and still has to find the user's toolchain. So the variables
//! that its commands would see are stored when it is added. Secrets never are: they come from whoever starts the worker.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use sprag_core::{ContentId, TaskSetup};
use sprag_engine::{Environment, secrets_in};

use crate::Error;
use crate::folder::RepositoryFolder;

/// How the variables start that belong to one login or one terminal, and would be wrong after it.
const TRANSIENT: &str = "DBUS_ DISPLAY GIT_CONFIG_COUNT GIT_CONFIG_KEY_ GIT_CONFIG_VALUE_ GPG_ OLDPWD PWD SHLVL SSH_ TERM \
                         TMPDIR TMUX WAYLAND_ XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_";

/// For what must read the settings of the folder that it works in, which a worker otherwise takes from the user's.
pub(crate) fn without_settings_folder(env: &Environment) -> Environment {
    env.iter().chain(env.trust_variable()).filter(|(name, _)| *name != Environment::PROJECT_DIR).collect()
}

/// A process's environment, sorted by what may be stored.
#[derive(Default)]
pub(crate) struct Variables {
    lasting: BTreeMap<String, String>,
    transient: Vec<(String, String)>,
    secret: Vec<(String, String)>,
}

impl Variables {
    /// The settings of `folder` say which variables hold keys.
    pub(crate) fn of(env: &Environment, folder: &Path) -> Self {
        let secrets = secrets_in(folder, env);
        let (open, mask) = (HashSet::<_>::from_iter(secrets.command_env(&[])), secrets.mask(folder));
        let mut variables = Self { lasting: BTreeMap::new(), transient: Vec::new(), secret: Vec::new() };
        let is_meant = |name: &str| name != Environment::PROJECT_DIR && !sprag_git::is_hook_variable(name);
        for (name, value) in env.iter().filter(|(name, _)| is_meant(name)) {
            let pair = (name.to_owned(), value.to_owned());
            if name == "_" || TRANSIENT.split(' ').any(|start| name.starts_with(start)) {
                variables.transient.push(pair);
            } else if open.contains(&pair) && !mask.finds_in(value.as_bytes()) {
                variables.lasting.extend([pair]);
            } else {
                variables.secret.push(pair);
            }
        }
        variables
    }

    /// Returns the id of the copy, which all tasks with the same variables share.
    pub(crate) fn store(&self, folder: &RepositoryFolder) -> Result<ContentId, Error> {
        let json = serde_json::json!(self.lasting).to_string();
        let id = ContentId::of(json.as_bytes());
        let path = folder.variables(&id);
        if !path.exists() {
            sprag_config::write_privately(&path, json.as_bytes()).map_err(Error::file(path))?;
        }
        Ok(id)
    }

    /// Too few bits to say anything about a secret, and enough to tell one shell's keys from another's.
    pub(crate) fn credentials(&self) -> u16 {
        let hash = ContentId::of(serde_json::json!(self.secret).to_string().as_bytes());
        hash.0.get(..4).and_then(|start| u16::from_str_radix(start, 16).ok()).unwrap_or_default()
    }

    /// For a worker that this process starts.
    pub(crate) fn for_worker(&self, task: &TaskSetup, folder: &RepositoryFolder) -> Environment {
        let stored = std::fs::read(folder.variables(&task.variables)).ok();
        let stored = stored.and_then(|json| serde_json::from_slice(&json).ok());
        let lasting: BTreeMap<_, _> = stored.unwrap_or_else(|| self.lasting.clone());
        let trust = task.is_trusted.then(|| (Environment::TRUST.into(), "1".into()));
        let settings = (Environment::PROJECT_DIR.into(), task.settings_folder.clone());
        self.secret.iter().chain(&self.transient).cloned().chain(lasting).chain(trust).chain([settings]).collect()
    }
}
