//! Which of a project's settings need the user's trust, and whether they have it.
//!
//! Whatever reads a project's files notes the parts that need trust, and returns nothing unless [`Parts::check`] passes.

mod grants;
pub(crate) mod keys;
pub(crate) mod library;
mod other_agents;
mod part;
mod readers;
pub(crate) mod rules;
mod shown;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::grants::{Grant, Grants};
pub(crate) use self::part::{Part, ProgramFiles, Reason};
use crate::field::Field;
use crate::folders::{Folders, Project};
use crate::{ConfigError, Environment, GateSettings, Settings, instructions};

/// An error lists this many parts, each up to this length. `sprag trust` shows them whole.
const MAX_LISTED_PARTS: usize = 10;
const MAX_LISTED_CHARS: usize = 200;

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
        let mut parts = Parts::new(directory, env)?;
        let settings = Settings::read(directory, env, &mut parts)?;
        instructions::read_all(directory, &settings, env, &mut parts)?;
        other_agents::note(&settings.layers, env, &mut parts)?;
        // A mistake in the gate's settings stops only the gate.
        let _ = GateSettings::read(&parts.workspace.root.clone(), env, &mut parts);
        let mut trust = Self { grants: Vec::new(), waiting: Vec::new(), trusted: Vec::new() };
        for (root, parts_of_root) in parts.by_project() {
            let grants = Grants::of(root, env)?;
            let digests: Vec<_> = parts_of_root.iter().map(|part| part.digests(&parts.workspace.root)).collect();
            for (part, is_trusted) in parts_of_root.iter().zip(grants.cover(&digests)) {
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
        let mut parts = Parts::new(directory, env)?;
        let settings = Settings::read(directory, env, &mut parts)?;
        instructions::read_all(directory, &settings, env, &mut parts)?;
        other_agents::note(&settings.layers, env, &mut parts)?;
        parts.check(env).map(drop)
    }

    /// Gives the checkouts below `folder`, which is in the data folder, the trust of the repository at `git_folder`.
    pub fn share(folder: &Path, git_folder: &Path) -> Result<(), ConfigError> {
        grants::share(folder, git_folder)
    }
}

/// Collects the parts while a project's files are read.
pub(crate) struct Parts {
    /// Where programs start, and the project around that. With `SPRAG_PROJECT_DIR` the settings come from elsewhere.
    pub directory: PathBuf,
    pub workspace: Project,
    found: Vec<Part>,
}

impl Parts {
    pub(crate) fn new(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let folders = Folders::down_to(directory, env)?;
        Ok(Self { directory: folders.directory().into(), workspace: folders.innermost(), found: Vec::new() })
    }

    pub(crate) fn add(&mut self, part: Part) {
        self.found.push(part);
    }

    /// Notes a value with the files that it names, unless it is the user's.
    pub(crate) fn add_field(&mut self, field: &Field, reason: Reason) {
        let Some(part) = Part::of_field(field, reason, field.spelled()) else { return };
        self.found.push(part.with_files_of(field, &self.directory, &self.workspace));
    }

    /// Notes a path that leads out of its project, and says whether it does.
    pub(crate) fn add_if_outside(&mut self, project: Option<&Project>, path: &Path) -> bool {
        let Some((project, target)) = project.and_then(|it| Some((it, it.way_out(path)?))) else { return false };
        self.found.push(Part::new(project, path, Reason::Outside, target.display().to_string()));
        true
    }

    /// Whether the user has trusted the parts. It fails if they have not, unless Sprag can do without all of them.
    pub(crate) fn check(&self, env: &Environment) -> Result<bool, ConfigError> {
        if env.is_on(Environment::TRUST) {
            return Ok(true);
        }
        let (mut waiting, mut folder) = (Vec::new(), None);
        for (root, parts) in self.by_project() {
            let grants = Grants::of(root, env)?;
            let digests: Vec<_> = parts.iter().map(|part| part.digests(&self.workspace.root)).collect();
            waiting.extend(parts.into_iter().zip(grants.cover(&digests)).filter(|(_, is_trusted)| !is_trusted));
            folder = grants.shared_from;
        }
        if waiting.is_empty() || self.found.iter().all(|part| part.reason == Reason::Allows) {
            return Ok(waiting.is_empty() && !self.found.is_empty());
        }
        let folder = folder.as_deref().unwrap_or(env.project_dir(&self.directory));
        let listed = waiting.iter().take(MAX_LISTED_PARTS).map(|(part, _)| part.shown());
        let mut lines: Vec<_> = listed.map(|line| format!("  {line:.MAX_LISTED_CHARS$}\n")).collect();
        if waiting.len() > lines.len() {
            lines.push(format!("  and {} more\n", waiting.len() - lines.len()));
        }
        Err(ConfigError::Untrusted(format!(
            "these settings of the project are new or changed, and need your trust:\n{}\
             To review and trust them, run `sprag trust` in {}",
            lines.concat(),
            shown::escaped(&folder.to_string_lossy()),
        )))
    }

    /// The files that the project's MCP servers run, as they are now.
    pub(crate) fn server_files(&self) -> ProgramFiles {
        ProgramFiles::of(self.found.iter().filter(|part| part.reason == Reason::Server))
    }

    fn by_project(&self) -> BTreeMap<&Path, Vec<&Part>> {
        let mut projects = BTreeMap::<_, Vec<_>>::new();
        for part in &self.found {
            projects.entry(&*part.root).or_default().push(part);
        }
        projects
    }
}
