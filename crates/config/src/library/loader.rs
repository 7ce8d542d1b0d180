//! Gathers the definitions in every layer, the weakest first.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sprag_core::{Action, Rule};

use super::front_matter::{self, Document};
use super::{Agent, Command, Library, Role, Skill, agent, command};
use crate::field::{Field, MAX_WARNINGS};
use crate::sources::{Layer, Source};
use crate::walk::{self, Reach};
use crate::{ConfigError, Environment, Settings, jsonc};

/// Files that lie deeper in a folder of agents, commands or skills are not found.
const MAX_DEPTH: usize = 8;

/// OpenCode's agents for its own chores, which no user should be offered.
const CHORES: [&str; 3] = ["title", "summary", "compaction"];

struct Loader<'a> {
    directory: &'a Path,
    env: &'a Environment,
    warnings: &'a RefCell<Vec<String>>,
    /// Each with whether it is disabled.
    agents: BTreeMap<String, (Agent, bool)>,
    /// Agents of which one definition could not be read. The others may lack its restrictions.
    refused: BTreeSet<String>,
    commands: BTreeMap<String, Command>,
    skills: BTreeMap<String, Skill>,
}

pub(super) fn load(directory: &Path, settings: &Settings, env: &Environment) -> Library {
    let warnings = RefCell::default();
    let mut loader = Loader {
        directory: env.project_dir(directory),
        env,
        warnings: &warnings,
        agents: agent::built_ins().map(|agent| (agent.name.clone(), (agent, false))).into(),
        refused: BTreeSet::new(),
        commands: BTreeMap::new(),
        skills: BTreeMap::new(),
    };
    for layer in &*settings.layers.0 {
        match layer {
            Layer::Source(source) => {
                let outcome = loader.with_root(source, Loader::settings);
                loader.leave_out("the rest of the file", outcome);
            }
            Layer::Folder(folder) => loader.folder(folder),
            Layer::Skills(folder) => loader.skills_in(&folder.join("skills")),
        }
    }
    let agents = loader.take_agents(settings.default_agent.as_deref());
    let Loader { mut commands, skills, .. } = loader;
    for command in command::built_ins().into_iter().chain(skills.values().map(Command::of_skill)) {
        commands.entry(command.name.clone()).or_insert(command);
    }
    let mut warnings = warnings.into_inner();
    warnings.truncate(MAX_WARNINGS);
    Library { agents, commands: commands.into_values().collect(), skills: skills.into_values().collect(), warnings }
}

/// Finding.
impl Loader<'_> {
    fn settings(&mut self, root: &Field) -> Result<(), ConfigError> {
        for (key, field) in root.properties().into_iter().flatten() {
            let outcome = match key {
                "agent" | "mode" => field.properties().map(|agents| {
                    for (name, definition) in agents {
                        let outcome = self.agent(name, &definition, "", key == "mode");
                        self.refuse_agent(name, outcome);
                    }
                }),
                "command" => field.properties().map(|commands| {
                    for (name, definition) in commands {
                        let outcome = self.command(name, &definition, "");
                        self.leave_out("the command", outcome);
                    }
                }),
                "skills" => self.skill_settings(&field),
                _ => Ok(()),
            };
            field.tolerate(outcome);
        }
        Ok(())
    }

    fn skill_settings(&mut self, skills: &Field) -> Result<(), ConfigError> {
        for (key, field) in skills.properties()? {
            if key == "paths" {
                for (path, field) in field.list(|path| Ok((path.strict_text()?, path.clone())))? {
                    match self.directory.join(self.env.expand_home(&path)) {
                        folder if folder.is_dir() => self.skills_in(&folder),
                        _ => field.warn("there is no such folder"),
                    }
                }
            } else if field.list(|_| Ok(())).is_ok_and(|items| !items.is_empty()) {
                field.warn("Sprag does not fetch skills; save them in a folder and name it in \"paths\"");
            }
        }
        Ok(())
    }

    fn folder(&mut self, parent: &Path) {
        for kind in ["agent", "agents", "mode", "modes"] {
            for (mut name, path) in self.markdown_in(&parent.join(kind)) {
                let outcome = self.with_document(&path, |loader, front, document| {
                    name = stated(front, "name").unwrap_or(name.clone());
                    if let Some(line) = document.stray_restriction {
                        let problem =
                            "this restriction would be read as text; start it at the margin, between lines of ---";
                        let place = format!("{}:{line}", path.display());
                        return Err(ConfigError::Mistake { place, problem: problem.into() });
                    }
                    loader.agent(&name, front, &document.body, kind.starts_with("mode"))
                });
                self.refuse_agent(&name, outcome);
            }
        }
        for kind in ["command", "commands"] {
            for (name, path) in self.markdown_in(&parent.join(kind)) {
                let outcome = self.with_document(&path, |loader, front, it| loader.command(&name, front, &it.body));
                self.leave_out("the command", outcome);
            }
        }
        for kind in ["skill", "skills"] {
            self.skills_in(&parent.join(kind));
        }
    }

    fn skills_in(&mut self, folder: &Path) {
        for (_, path) in self.markdown_in(folder).into_iter().filter(|(_, path)| path.ends_with("SKILL.md")) {
            let outcome = self.with_document(&path, |loader, front, document| {
                let folder_name = path.parent().and_then(Path::file_name).unwrap_or_default();
                let name = stated(front, "name").unwrap_or_else(|| folder_name.to_string_lossy().into());
                let description = stated(front, "description").unwrap_or_default();
                let skill =
                    Skill { name: name.clone(), description, path: path.clone(), content: document.body.clone() };
                loader.skills.insert(name, skill);
                Ok(())
            });
            self.leave_out("the skill", outcome);
        }
    }

    /// Each file with its name, such as `team/review` for `team/review.md`.
    fn markdown_in(&self, folder: &Path) -> Vec<(String, PathBuf)> {
        let mut paths = Vec::new();
        self.leave_out("the folder", walk::files(folder, Reach::Depth(MAX_DEPTH)).map(|found| paths = found));
        // Editors and macOS leave hidden files beside the real ones.
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
        let name = |path: &Path| Some(path.strip_prefix(folder).ok()?.to_str()?.strip_suffix(".md")?.to_owned());
        paths.into_iter().filter_map(|path| Some((name(&path)?, path))).collect()
    }

    fn with_document(
        &mut self,
        path: &Path,
        read: impl FnOnce(&mut Self, &Field, &Document) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        let document = front_matter::read(path)?;
        self.with_root(&document.front, |loader, front| read(loader, front, &document))
    }

    fn with_root(
        &mut self,
        source: &Source,
        read: impl FnOnce(&mut Self, &Field) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        let Some(node) = jsonc::parse(&source.name, &source.text)? else { return Ok(()) };
        read(self, &Field::root(&node, source, self.env, self.warnings))
    }
}

/// Merging.
impl Loader<'_> {
    fn agent(&mut self, name: &str, definition: &Field, body: &str, is_mode: bool) -> Result<(), ConfigError> {
        if CHORES.contains(&name) {
            definition.warn("Sprag has no such agent to adjust; titles come from \"small_model\"");
            return Ok(());
        }
        let (agent, disabled) = self.agents.entry(name.into()).or_default();
        agent.name = name.into();
        agent.merge(definition, disabled)?;
        if !body.is_empty() {
            agent.prompt = Some(body.into());
        }
        if is_mode {
            agent.role = Role::Primary;
        }
        Ok(())
    }

    fn command(&mut self, name: &str, definition: &Field, body: &str) -> Result<(), ConfigError> {
        let mut command = self.commands.remove(name).unwrap_or(Command { name: name.into(), ..Command::default() });
        command.merge(definition)?;
        if !body.is_empty() {
            command.template = body.into();
        }
        if command.template.is_empty() {
            return Err(definition.mistake("there is no template; write the prompt that it sends"));
        }
        self.commands.insert(name.into(), command);
        Ok(())
    }

    fn refuse_agent(&mut self, name: &str, outcome: Result<(), ConfigError>) {
        if outcome.is_err() {
            self.refused.insert(name.into());
            self.leave_out(&format!("the agent {name:?}"), outcome);
        }
    }

    fn leave_out(&self, what: &str, outcome: Result<(), ConfigError>) {
        self.warnings.borrow_mut().extend(outcome.err().map(|error| format!("{error} ({what} is left out)")));
    }

    /// The usable agents, the default first.
    fn take_agents(&mut self, chosen: Option<&str>) -> Vec<Agent> {
        let all = std::mem::take(&mut self.agents).into_values();
        let usable = all.filter(|(agent, disabled)| !disabled && !self.refused.contains(&agent.name));
        let mut agents: Vec<_> = usable.map(|(agent, _)| agent).collect();
        let leads = |agent: &Agent| agent.role != Role::Subagent && !agent.hidden;
        let wanted = chosen.unwrap_or("build");
        let mut default = agents.iter().position(|agent| agent.name == wanted && leads(agent));
        if chosen.is_none() && !self.refused.contains(wanted) {
            default = default.or_else(|| agents.iter().position(leads));
        }
        // Any other stand-in might be allowed what the wanted agent is not.
        let default = default.unwrap_or_else(|| {
            let warning = format!("the default agent {wanted:?} is not a usable primary agent, so \"plan\" stands in");
            self.warnings.borrow_mut().insert(0, warning);
            agents.iter().position(|agent| agent.plan).unwrap_or_else(|| {
                agents.push(Agent { rules: vec![Rule::new("*", "*", Action::Deny)], ..agent::plan() });
                agents.len() - 1
            })
        });
        agents[..=default].rotate_right(1);
        agents
    }
}

fn stated(front: &Field, key: &str) -> Option<String> {
    front.properties().ok()?.find(|(name, _)| *name == key)?.1.optional_text().ok()?
}
