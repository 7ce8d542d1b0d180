//! Gathers the agents and commands in a `.claude` folder.

use std::path::Path;

use super::{INTERNAL_AGENTS, Loader, refuse_misplaced, text_at};
use crate::ConfigError;
use crate::field::Field;
use crate::folders::Project;
use crate::library::front_matter::{self, Document, Translate};
use crate::library::syntax::Syntax;
use crate::library::{Agent, Role, agent, claude};

impl Loader<'_> {
    pub(super) fn claude_folder(&mut self, parent: &Path, project: Option<&Project>) {
        for (mut name, path) in self.markdown_in(&parent.join("agents")) {
            // Once its keys are read, only a mistake in a restriction is an error.
            let mut is_read = false;
            let outcome = self.with_claude_document(&path, project, claude::agent_key, |loader, front, document| {
                is_read = true;
                let written = text_at(front, "name");
                let is_agent = written.is_some() || front.get("description").is_some();
                name = written.unwrap_or(name.clone());
                let is_built_in =
                    agent::built_ins().iter().any(|it| it.name == name) || INTERNAL_AGENTS.contains(&&*name);
                if is_built_in || !is_agent {
                    let why =
                        if is_agent { "Sprag has an agent of this name" } else { "it has no name or description" };
                    loader.unused.push(format!("{}: {why}", path.display()));
                    return Ok(());
                }
                refuse_misplaced(document)?;
                // A project's file must not lift the limit in the user's.
                let max_steps = loader.agents.get(&name).and_then(|(earlier, _)| earlier.max_steps);
                loader.claude_agents.remove(&name);
                loader
                    .agents
                    .insert(name.clone(), (Agent { role: Role::Subagent, max_steps, ..Agent::default() }, false));
                loader.agent(&name, front, &document.body, false)?;
                loader.claude_agents.insert(name.clone());
                Ok(())
            });
            match outcome {
                Err(ConfigError::Mistake { .. }) if is_read || front_matter::has_restriction(&path) => {
                    self.refuse_agent(&name, outcome);
                }
                outcome => self.leave_out("the agent", outcome),
            }
        }
        for (name, path) in self.markdown_in(&parent.join("commands")) {
            let name = name.replace('/', ":");
            let outcome = self.with_claude_document(&path, project, claude::command_key, |loader, front, document| {
                loader.command(&name, front, &document.body, loader.claude_syntax(front, &document.body))?;
                if let Some(command) = loader.commands.get_mut(&name) {
                    command.description.get_or_insert_with(|| claude::first_line(&document.body));
                }
                loader.claude_commands.insert(name.clone());
                Ok(())
            });
            self.leave_out("the command", outcome);
        }
    }

    pub(super) fn claude_syntax(&self, front: &Field, body: &str) -> Syntax {
        let names = front.get("arguments").and_then(|names| names.list(Field::text).ok()).unwrap_or_default();
        Syntax::claude(body, names, !self.skill_limits.forbids_scripts)
    }

    pub(super) fn with_claude_document(
        &mut self,
        path: &Path,
        project: Option<&Project>,
        translate: Translate,
        read: impl FnOnce(&mut Self, &Field, &Document) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        self.reviewer.parts.add_if_outside(project, path);
        let mut document = front_matter::read_as(path, project, Some(translate))?;
        if let Some(line) = document.guard {
            let cause = "Sprag runs no hooks from front matter, and this one may refuse calls; move it to the settings";
            return Err(ConfigError::Unusable { location: format!("{}:{line}", path.display()), cause: cause.into() });
        }
        self.unused.append(&mut document.unused);
        self.with_root(&document.front, |loader, front| read(loader, front, &document))
    }
}
