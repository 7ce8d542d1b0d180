//! Gathers the skills in a folder.

use std::path::{Path, PathBuf};

use super::{Loader, text_at};
use crate::ConfigError;
use crate::field::Field;
use crate::folders::Project;
use crate::library::syntax::Syntax;
use crate::library::{Command, Skill, claude};

/// The model then runs them itself, under the rules and in the sandbox.
const NOT_RUN: &str =
    "\n\n(The commands above that are marked with ! have not been run. Run them to see their output.)";

pub(super) struct FoundSkill {
    pub skill: Skill,
    pub is_for_model: bool,
    /// `None` if only the model may call it.
    pub command: Option<Command>,
}

impl Loader<'_> {
    pub(super) fn skills_in(&mut self, folder: &Path, project: Option<&Project>) {
        for path in self.skill_files(folder) {
            let outcome = self.with_document(&path, project, |loader, front, document| {
                let found = loader.skill(&path, front, &document.body, Syntax::Sprag);
                loader.skills.insert(found.skill.name.clone(), found);
                Ok(())
            });
            self.leave_out("the skill", outcome);
        }
    }

    /// Other agents' folders often link to each other's skills, so Claude Code's keys count in all of them.
    pub(super) fn other_agents_skills_in(&mut self, folder: &Path, project: Option<&Project>) {
        for path in self.skill_files(folder) {
            let outcome = self.with_claude_document(&path, project, claude::skill_key, |loader, front, document| {
                loader.claude_skill(&path, front, &document.body)
            });
            self.leave_out("the skill", outcome);
        }
    }

    fn skill_files(&mut self, folder: &Path) -> Vec<PathBuf> {
        // Codex keeps the skills that come with it in `.system`, and they need its own tools.
        let is_skill = |(name, path): &(String, PathBuf)| path.ends_with("SKILL.md") && !name.starts_with(".system/");
        self.markdown_in(folder).into_iter().filter(is_skill).map(|(_, path)| path).collect()
    }

    fn skill(&mut self, path: &Path, front: &Field, body: &str, syntax: Syntax) -> FoundSkill {
        let (folder, project) = (path.parent().unwrap_or(path), front.source.project.as_ref());
        let mut skill = Skill {
            name: text_at(front, "name")
                .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into()),
            description: text_at(front, "description").unwrap_or_default(),
            path: path.into(),
            content: body.into(),
        };
        // The model may read a skill's whole folder unasked.
        if project.is_some_and(|project| project.target_outside(path).is_none()) {
            self.reviewer.parts.add_if_outside(project, folder);
        }
        let is_for_model = front.get("disable-model-invocation").is_none_or(|it| it.is_false());
        let is_for_user = !front.get("user-invocable").is_some_and(|it| it.is_false());
        let note = if syntax.scripts(body).is_empty() { "" } else { NOT_RUN };
        let mut command = Command::of_skill(&skill, syntax, project.map(|_| self.confinement()));
        if project.is_some() {
            command.template += note;
        }
        skill.content += note;
        FoundSkill { skill, is_for_model, command: is_for_user.then_some(command) }
    }

    fn claude_skill(&mut self, path: &Path, front: &Field, body: &str) -> Result<(), ConfigError> {
        Command::refuse_rules(front)?;
        let is_from_project = front.source.project.is_some();
        let body = body.replace("${CLAUDE_SKILL_DIR}", &path.parent().unwrap_or(path).to_string_lossy());
        let mut found = self.skill(path, front, &body, self.claude_syntax(front, &body));
        found.is_for_model &= !self.skill_limits.not_for_model.contains(&found.skill.name);
        found.command.take_if(|command| self.skill_limits.not_for_user.contains(&command.name));
        if found.skill.description.is_empty() {
            found.skill.description = claude::first_line(&body);
        }
        if let Some(command) = &mut found.command {
            command.description = Some(found.skill.description.clone());
            // Without `context: fork`, Claude Code ignores `agent`.
            if front.get("subtask").is_some() {
                (command.subtask, command.agent) = (Some(true), text_at(front, "agent"));
            }
            if let Some(agent) = command.agent.as_ref().filter(|_| is_from_project) {
                self.reviewer.agent_of_command(front, agent);
            }
        }
        if let Some(occasion) = text_at(front, "when_to_use") {
            found.skill.description += &format!(" {occasion}");
        }
        self.skills.insert(found.skill.name.clone(), found);
        Ok(())
    }
}
