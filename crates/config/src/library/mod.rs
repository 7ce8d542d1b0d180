//! The agents, commands and skills of one folder.

mod agent;
mod command;
mod front_matter;
mod loader;
mod quoting;
mod restrictions;
mod template;

use std::path::{Path, PathBuf};

pub use agent::{Agent, Role, Tuning};
pub use command::{Command, Source};
pub use restrictions::LISTED_MCP;
pub use template::{Expansion, Piece};

use crate::{Environment, Settings};

#[derive(Clone, Debug)]
pub struct Library {
    /// Never empty. The default comes first, and the rest are sorted by name.
    pub agents: Vec<Agent>,
    pub commands: Vec<Command>,
    pub skills: Vec<Skill>,
    /// What was left out and why, one sentence each.
    pub warnings: Vec<String>,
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

impl Library {
    /// `settings` are those loaded for `directory`, and tell where to look. Nothing is cached.
    pub fn load(directory: &Path, settings: &Settings, env: &Environment) -> Self {
        loader::load(directory, settings, env)
    }

    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    pub fn command(&self, name: &str) -> Option<&Command> {
        self.commands.iter().find(|command| command.name == name)
    }

    pub fn skill(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name == name)
    }
}
