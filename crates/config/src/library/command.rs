//! Commands and skills: prompts that are called by name.

use std::path::{Path, PathBuf};

use sprag_core::ModelId;

use super::syntax::Syntax;
use super::template::{self, Expansion};
use super::{agent, restrictions};
use crate::ConfigError;
use crate::field::{Field, Key};
use crate::folders::Project;

const INIT: &str = "Write an AGENTS.md at the root of this project, or improve the one that is there. It is for a \
coding agent that has never seen the project. Read the README, the build files and the CI settings first, and any \
rules written for other agents. Keep what a newcomer would get wrong: the exact commands to build, lint and run one \
test, the layout, and conventions that differ from the language's usual ones. Leave out general advice and whatever \
you could not confirm. Keep it short.\n\n$ARGUMENTS";

const REVIEW: &str = "Review a change, and edit nothing. The change is the commit, branch or pull request named \
below; if none is named, it is the uncommitted work, new files included. Read the diff, then enough of the code \
around it to be sure. Report bugs, security holes and unintended changes of behaviour, the worst first, each with its \
file, its line and the input that sets it off. Skip matters of taste. If you find nothing, say so.\n\n$ARGUMENTS";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub name: String,
    pub description: Option<String>,
    pub template: String,
    pub agent: Option<String>,
    pub model: Option<ModelId>,
    pub variant: Option<String>,
    /// Whether it runs in a subagent. If unset, that follows from its agent's role.
    pub subtask: Option<bool>,
    pub source: CommandSource,
    pub(super) syntax: Syntax,
    /// Set for a project's template that has no trust.
    pub(super) confinement: Option<Confinement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`.
    pub path: PathBuf,
    /// Without the front matter.
    pub content: String,
}

impl Skill {
    /// What a model that works in `workspace` is given.
    pub fn instructions(&self, workspace: &Path) -> String {
        let folder = self.path.parent().unwrap_or(&self.path).display();
        format!("{}\n\n(Paths in this skill are relative to {folder}.)", with_project_dir(&self.content, workspace))
    }
}

/// Fills in Claude Code's variable. It is not done when the file is read, since a task works in another folder.
pub fn with_project_dir(text: &str, workspace: &Path) -> String {
    text.replace("${CLAUDE_PROJECT_DIR}", &workspace.to_string_lossy())
}

/// The template runs nothing, and attaches only the project's own files and those that its arguments name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Confinement {
    pub project: Project,
    pub directory: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CommandSource {
    #[default]
    Command,
    Skill,
}

pub(super) const KEYS: &[Key<Command>] = &[
    ("template", |command, field| field.text().map(|text| command.template = text)),
    ("description", |command, field| field.optional_text().map(|text| command.description = text)),
    ("agent", |command, field| field.optional_text().map(|name| command.agent = name)),
    ("variant", |command, field| field.optional_text().map(|name| command.variant = name)),
    ("subtask", |command, field| field.boolean().map(|subtask| command.subtask = Some(subtask))),
    ("model", |command, field| {
        field.tolerate(agent::merge_model(&mut command.model, field));
        Ok(())
    }),
];

pub(super) fn built_ins() -> [Command; 2] {
    let command = |name: &str, description: &str, template: &str| Command {
        name: name.into(),
        description: Some(description.into()),
        template: template.into(),
        ..Command::default()
    };
    let review = command("review", "Review a commit, a branch or the uncommitted changes", REVIEW);
    [command("init", "Write or improve AGENTS.md", INIT), Command { subtask: Some(true), ..review }]
}

impl Command {
    /// The placeholders that its template uses: the positions in order, then `$ARGUMENTS`.
    pub fn hints(&self) -> Vec<String> {
        template::hints(&self.template, &self.syntax)
    }

    /// Fills in the template. `arguments` stay text: they make no shell piece, and are quoted inside one.
    pub fn expand(&self, arguments: &str) -> Expansion {
        let mut expansion = template::expand(&self.template, &self.syntax, arguments, self.confinement.is_none());
        if let Some(Confinement { project, directory }) = &self.confinement {
            expansion
                .files
                .retain(|file| arguments.contains(file) || project.target_outside(&directory.join(file)).is_none());
        }
        expansion
    }

    pub(crate) fn scripts(&self) -> Vec<String> {
        self.syntax.scripts(&self.template)
    }

    /// A command has no rules of its own. `allowed-tools` is no restriction: in Claude Code it grants.
    pub(super) fn refuse_rules(definition: &Field) -> Result<(), ConfigError> {
        let is_rules =
            |key: &str| matches!(&*restrictions::normalized(key), "permission" | "permissions" | "disallowedtools");
        match definition.properties_if_object().into_iter().flatten().find(|(key, _)| is_rules(key)) {
            Some((_, field)) => {
                Err(field.mistake("a command cannot have rules; give them to an agent, and name it here"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn of_skill(skill: &Skill, syntax: Syntax, confinement: Option<Confinement>) -> Self {
        let folder = skill.path.parent().unwrap_or(&skill.path).display();
        Self {
            name: skill.name.clone(),
            description: Some(skill.description.clone()).filter(|text| !text.is_empty()),
            template: format!("{}\n\nThis skill's files are in {folder}", skill.content),
            source: CommandSource::Skill,
            syntax,
            confinement,
            ..Self::default()
        }
    }
}
