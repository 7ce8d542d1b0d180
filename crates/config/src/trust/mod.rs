//! Which of a project's settings need the user's trust, and whether they have it.
//!
//! Whatever reads a project's files notes the parts that need trust, and returns nothing unless [`Parts::check`] passes.

mod display;
mod grants;
pub(crate) mod keys;
pub(crate) mod library;
mod other_agents;
pub(crate) mod part;
pub(crate) mod parts;
mod readers;
pub(crate) mod rules;
pub(crate) mod safeguards;

use std::path::Path;

use self::grants::{Grant, Grants};
use self::parts::Parts;

use crate::folders::Folders;
use crate::{ConfigError, Environment, GateSettings, Settings, instructions};

/// All that a folder's project asks to be trusted with, as it was when it was read.
pub struct Trust {
    grants: Vec<(Grants, Grant)>,
    /// One line for each part that has no trust yet. Keys are hidden, and control characters are escaped.
    pub waiting: Vec<String>,
    /// The same for the parts that have it.
    pub trusted: Vec<String>,
}

impl Trust {
    /// Starts nothing.
    pub fn review(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let mut parts = parts_for_any_agent(directory, env)?;
        // A mistake in the gate's settings stops only the gate.
        let _ = GateSettings::read(&parts.workspace.root.clone(), env, &mut parts);
        let mut trust = Self { grants: Vec::new(), waiting: Vec::new(), trusted: Vec::new() };
        for (root, parts_of_root) in parts.by_project() {
            let grants = Grants::of(root, env)?;
            let digests: Vec<_> = parts_of_root.iter().map(|part| part.digests(&parts.workspace.root)).collect();
            for (part, is_trusted) in parts_of_root.iter().zip(grants.cover(&digests)?) {
                (if is_trusted { &mut trust.trusted } else { &mut trust.waiting }).push(part.shown());
            }
            trust.grants.push((grants, digests.into_iter().flatten().collect()));
        }
        Ok(trust)
    }

    /// Trusts what was reviewed, and nothing that has changed since.
    pub fn grant(self) -> Result<(), ConfigError> {
        self.grants.into_iter().try_for_each(|(grants, grant)| grants.add(grant))
    }

    /// False if there was no trust to take back.
    pub fn revoke(directory: &Path, env: &Environment) -> Result<bool, ConfigError> {
        let folders = Folders::down_to(env.project_dir(directory), env)?;
        let mut projects = folders.all.iter().filter_map(|folder| folders.project(folder));
        projects.try_fold(false, |had_any, project| Ok(Grants::of(&project.root, env)?.remove()? || had_any))
    }

    /// Fails unless a turn could start in `directory`, as far as trust goes.
    pub fn require(directory: &Path, env: &Environment) -> Result<(), ConfigError> {
        instructions(directory, &Settings::load(directory, env)?, env).map(drop)
    }

    /// The same for a task that goes to another agent, which would obey more of the project's files than Sprag does.
    pub fn require_for_other_agents(directory: &Path, env: &Environment) -> Result<(), ConfigError> {
        parts_for_any_agent(directory, env)?.check(env).map(drop)
    }

    /// Gives the checkouts below `folder`, which is in the data folder, the trust of the repository at `git_folder`.
    pub fn share(folder: &Path, git_folder: &Path) -> Result<(), ConfigError> {
        grants::share(folder, git_folder)
    }
}

fn parts_for_any_agent(directory: &Path, env: &Environment) -> Result<Parts, ConfigError> {
    let mut parts = Parts::new(directory, env)?;
    let settings = Settings::read(directory, env, &mut parts)?;
    instructions::read_all(directory, &settings, env, &mut parts)?;
    other_agents::note(&settings.layers, env, &mut parts)?;
    Ok(parts)
}
