//! Gathers the definitions in every layer, the weakest first.

mod claude_folder;
mod claude_settings;
mod skills;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sprag_core::{Action, Rule};

use self::claude_settings::SkillLimits;
use self::skills::FoundSkill;
use super::command::Confinement;
use super::front_matter::{self, Document};
use super::syntax::Syntax;
use super::{Agent, Command, Library, Role, agent, command};
use crate::field::{Field, MAX_WARNINGS};
use crate::folders::{Folders, Project, starts_outside};
use crate::sources::{Format, Layer, Source};
use crate::trust::library::LibraryReviewer;
use crate::trust::parts::Parts;
use crate::walk::{self, WalkMode};
use crate::{ConfigError, Environment, Settings, opencode2};

/// Files that lie deeper in a folder of agents, commands or skills are not found.
const MAX_DEPTH: usize = 8;

/// OpenCode's agents for its internal jobs, which no user should be offered.
const INTERNAL_AGENTS: [&str; 3] = ["title", "summary", "compaction"];

struct Loader<'a> {
    reviewer: LibraryReviewer<'a>,
    env: &'a Environment,
    warnings: &'a RefCell<Vec<String>>,
    /// Each with whether it is disabled.
    agents: BTreeMap<String, (Agent, bool)>,
    /// Agents of which one definition could not be read. The others may lack its restrictions.
    refused: BTreeSet<String>,
    commands: BTreeMap<String, Command>,
    skills: BTreeMap<String, FoundSkill>,
    /// The agents and commands that Claude Code's files define. A definition with a text of its own replaces one whole.
    claude_agents: BTreeSet<String>,
    claude_commands: BTreeSet<String>,
    skill_limits: SkillLimits,
    unused: Vec<String>,
    /// The first restriction that could not be understood, or file that there was no descriptor to read.
    fatal: Option<ConfigError>,
}

/// `user` are the settings without the project's layers, against which those are reviewed.
pub(crate) fn load(
    layers: &[&Layer],
    settings: &Settings,
    user: &Settings,
    env: &Environment,
    parts: &mut Parts,
) -> Result<Library, ConfigError> {
    let warnings = RefCell::default();
    let mut loader = Loader {
        reviewer: LibraryReviewer { user, parts },
        env,
        warnings: &warnings,
        agents: agent::built_ins().map(|agent| (agent.name.clone(), (agent, false))).into(),
        refused: BTreeSet::new(),
        commands: BTreeMap::new(),
        skills: BTreeMap::new(),
        claude_agents: BTreeSet::new(),
        claude_commands: BTreeSet::new(),
        skill_limits: SkillLimits::default(),
        unused: Vec::new(),
        fatal: None,
    };
    for layer in layers {
        match layer {
            Layer::Source(Source { format: Format::Permission, .. }) => {}
            Layer::Source(source) if source.format == Format::Claude => loader.with_root(source, |loader, root| {
                loader.skill_limits.add(root);
                Ok(())
            })?,
            Layer::Source(source) => loader.with_root(source, Loader::settings)?,
            Layer::Folder(folder, project) => loader.folder(folder, project.as_ref()),
            Layer::Claude(folder, project) => loader.claude_folder(folder, project.as_ref()),
            Layer::Servers(..) => {}
            Layer::Skills(folder, project, _) => {
                loader.other_agents_skills_in(&folder.join("skills"), project.as_ref())
            }
        }
    }
    let agents = loader.take_agents(settings.default_agent.as_deref());
    if let Some(project) = layers.iter().rev().find_map(|layer| layer.project()) {
        loader.reviewer.default_agent(project, &agents[0].name);
    }
    let Loader { mut commands, mut skills, claude_commands, mut unused, fatal, .. } = loader;
    fatal.map_or(Ok(()), Err)?;
    skills.retain(|name, found| {
        let folder = found.skill.path.parent().and_then(Path::file_name).unwrap_or_default();
        settings.policies.allow_skill(name, &folder.to_string_lossy())
    });
    // In Claude Code a skill wins over a command.
    let has_skill = |name| skills.get(name).is_some_and(|it: &FoundSkill| it.command.is_some());
    claude_commands.iter().filter(|name| has_skill(*name)).for_each(|name| drop(commands.remove(name)));
    for command in command::built_ins().into_iter().chain(skills.values().filter_map(|it| it.command.clone())) {
        commands.entry(command.name.clone()).or_insert(command);
    }
    for agent in &agents {
        let missing = agent.skills.iter().filter(|name| !skills.get(*name).is_some_and(|it| it.is_for_model));
        unused.extend(missing.map(|name| format!("the agent {:?}: there is no skill {name:?} to load", agent.name)));
    }
    let skills = skills.into_values().filter(|it| it.is_for_model).map(|it| it.skill).collect();
    let mut warnings = warnings.into_inner();
    warnings.truncate(MAX_WARNINGS);
    Ok(Library { agents, commands: commands.into_values().collect(), skills, warnings, unused })
}

/// Finding.
impl Loader<'_> {
    fn settings(&mut self, root: &Field) -> Result<(), ConfigError> {
        for (key, field) in root.properties().into_iter().flatten() {
            let outcome = match key {
                "agent" | "agents" | "mode" if field.is_list() && field.as_written()[0].is_object() => {
                    return Err(field.expected(r#"each agent under its name, as in { "review": { … } }"#));
                }
                "agent" | "agents" | "mode" => field.properties().map(|agents| {
                    for (name, definition) in agents {
                        let outcome = self.agent(name, &definition, "", key == "mode");
                        self.refuse_agent(name, outcome);
                    }
                }),
                "command" => field.properties().map(|commands| {
                    for (name, definition) in commands {
                        let outcome = self.command(name, &definition, "", Syntax::Sprag);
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
                    let path = self.env.expand_home(&path);
                    let folders = Folders::down_to(self.env.project_dir(&self.reviewer.parts.directory), self.env)?;
                    let folder = folders.directory().join(&path);
                    // The user's own relative path also leads to files of the project's.
                    let around = folders.project(folders.directory()).filter(|_| !starts_outside(&path));
                    let project = field.source.project.as_ref().or(around.as_ref());
                    if !folder.is_dir() {
                        field.warn("there is no such folder");
                    } else if self.reviewer.parts.add_if_outside(project, &folder) {
                        // The folder is trusted as a whole.
                        self.skills_in(&folder, None);
                    } else {
                        self.skills_in(&folder, project);
                    }
                }
            } else if field.list(|_| Ok(())).is_ok_and(|items| !items.is_empty()) {
                field.warn("Sprag does not fetch skills; save them in a folder and name it in \"paths\"");
            }
        }
        Ok(())
    }

    fn folder(&mut self, parent: &Path, project: Option<&Project>) {
        for kind in ["agent", "agents", "mode", "modes"] {
            for (mut name, path) in self.markdown_in(&parent.join(kind)) {
                let outcome = self.with_document(&path, project, |loader, front, document| {
                    name = text_at(front, "name").unwrap_or(name.clone());
                    refuse_misplaced(document)?;
                    loader.agent(&name, front, &document.body, kind.starts_with("mode"))
                });
                self.refuse_agent(&name, outcome);
            }
        }
        for kind in ["command", "commands"] {
            for (name, path) in self.markdown_in(&parent.join(kind)) {
                let outcome = self.with_document(&path, project, |loader, front, it| {
                    loader.command(&name, front, &it.body, Syntax::Sprag)
                });
                self.leave_out("the command", outcome);
            }
        }
        for kind in ["skill", "skills"] {
            self.skills_in(&parent.join(kind), project);
        }
    }

    /// Each file with its name, such as `team/reviewer` for `team/reviewer.md`.
    fn markdown_in(&mut self, folder: &Path) -> Vec<(String, PathBuf)> {
        let mut paths = Vec::new();
        self.leave_out("the folder", walk::files(folder, WalkMode::Depth(MAX_DEPTH)).map(|found| paths = found));
        // Editors and macOS leave hidden files beside the real ones.
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
        let name = |path: &Path| Some(path.strip_prefix(folder).ok()?.to_str()?.strip_suffix(".md")?.to_owned());
        paths.into_iter().filter_map(|path| Some((name(&path)?, path))).collect()
    }

    fn with_document(
        &mut self,
        path: &Path,
        project: Option<&Project>,
        read: impl FnOnce(&mut Self, &Field, &Document) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        self.reviewer.parts.add_if_outside(project, path);
        let document = front_matter::read(path, project)?;
        self.with_root(&document.front, |loader, front| read(loader, front, &document))
    }

    fn with_root(
        &mut self,
        source: &Source,
        read: impl FnOnce(&mut Self, &Field) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        let Some(node) = opencode2::parse(source)? else { return Ok(()) };
        read(self, &Field::root(&node, source, self.env, self.warnings))
    }
}

/// Merging.
impl Loader<'_> {
    fn agent(&mut self, name: &str, definition: &Field, body: &str, is_mode: bool) -> Result<(), ConfigError> {
        if INTERNAL_AGENTS.contains(&name) {
            definition.warn("Sprag has no such agent to adjust; titles come from \"small_model\"");
            return Ok(());
        }
        let has_prompt = !body.is_empty() || ["prompt", "system"].iter().any(|key| definition.get(key).is_some());
        // The user's own restrictions still hold for an agent that a project replaces, as a ceiling on its rules.
        if has_prompt && self.claude_agents.remove(name) {
            let earlier = self.agents.remove(name).filter(|_| definition.source.project.is_some());
            let is_users = self.reviewer.user.library.agent(name).is_some();
            let max_steps = earlier.and_then(|(agent, _)| agent.max_steps).filter(|_| is_users);
            self.agents.insert(name.into(), (Agent { max_steps, ..Agent::default() }, false));
        }
        let (agent, disabled) = self.agents.entry(name.into()).or_default();
        agent.name = name.into();
        let before = definition.source.project.as_ref().map(|_| (agent.clone(), *disabled));
        agent.merge(definition, disabled)?;
        if !body.is_empty() {
            agent.prompt = Some(body.into());
        }
        if is_mode {
            agent.role = Role::Primary;
        }
        if let Some((before, was_disabled)) = before {
            self.reviewer.agent(definition, &before, agent, was_disabled && !*disabled);
        }
        Ok(())
    }

    fn command(&mut self, name: &str, definition: &Field, body: &str, syntax: Syntax) -> Result<(), ConfigError> {
        self.fatal = self.fatal.take().or(Command::refuse_rules(definition).err());
        let is_replaced =
            (!body.is_empty() || definition.get("template").is_some()) && self.claude_commands.remove(name);
        let mut command = self.commands.remove(name).filter(|_| !is_replaced).unwrap_or_default();
        command.name = name.into();
        let before = command.clone();
        definition.merge_keys(&mut command, command::KEYS)?;
        if !body.is_empty() {
            command.template = body.into();
        }
        if command.template.is_empty() {
            return Err(definition.mistake("there is no template; write the prompt that it sends"));
        }
        let is_from_project = definition.source.project.is_some();
        self.reviewer.model(definition);
        if command.template != before.template {
            (command.syntax, command.confinement) = (syntax, None);
            if is_from_project && !self.reviewer.template(definition, &command) {
                command.confinement = Some(self.confinement());
            }
        }
        if !is_from_project {
            self.reviewer.links_in(&command, self.env);
        }
        if let Some(agent) = command.agent.as_ref().filter(|_| is_from_project && command.agent != before.agent) {
            self.reviewer.agent_of_command(definition, agent);
        }
        self.commands.insert(name.into(), command);
        Ok(())
    }

    fn confinement(&self) -> Confinement {
        Confinement { project: self.reviewer.parts.workspace.clone(), directory: self.reviewer.parts.directory.clone() }
    }

    /// Only a mistake in what restricts an agent comes this far, or a file that cannot be read at all.
    fn refuse_agent(&mut self, name: &str, outcome: Result<(), ConfigError>) {
        match outcome {
            Ok(()) => {}
            Err(mistake @ ConfigError::Mistake { .. }) => drop(self.fatal.get_or_insert(mistake)),
            unreadable => {
                self.refused.insert(name.into());
                self.leave_out(&format!("the agent {name:?}"), unreadable);
            }
        }
    }

    fn leave_out(&mut self, what: &str, outcome: Result<(), ConfigError>) {
        match outcome {
            Ok(()) => {}
            Err(error) if error.is_shortage() => drop(self.fatal.get_or_insert(error)),
            Err(error) => self.warnings.borrow_mut().push(format!("{error} ({what} is left out)")),
        }
    }

    /// The usable agents, the default first.
    fn take_agents(&mut self, chosen: Option<&str>) -> Vec<Agent> {
        let all = std::mem::take(&mut self.agents).into_values();
        let usable = all.filter(|(agent, disabled)| !disabled && !self.refused.contains(&agent.name));
        let mut agents: Vec<_> = usable.map(|(agent, _)| agent).collect();
        let can_be_default = |agent: &Agent| agent.role != Role::Subagent && !agent.hidden;
        let wanted = chosen.unwrap_or("build");
        let mut default = agents.iter().position(|agent| agent.name == wanted && can_be_default(agent));
        if chosen.is_none() && !self.refused.contains(wanted) {
            default = default.or_else(|| agents.iter().position(can_be_default));
        }
        // Any other replacement might be allowed what the wanted agent is not.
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

fn refuse_misplaced(document: &Document) -> Result<(), ConfigError> {
    let Some(line) = document.misplaced_restriction else { return Ok(()) };
    let problem = "this restriction would be read as text; start it at the margin, between lines of ---";
    Err(ConfigError::Mistake { location: format!("{}:{line}", document.front.name), problem: problem.into() })
}

fn text_at(front: &Field, key: &str) -> Option<String> {
    front.properties().ok()?.find(|(name, _)| *name == key)?.1.optional_text().ok()?
}
