//! The agents, commands and skills of one folder.

mod agent;
mod claude;
mod command;
pub(crate) mod front_matter;
pub(crate) mod loader;
mod quoting;
mod restrictions;
mod syntax;
mod template;

pub use agent::{Agent, Role, Tuning};
pub(crate) use agent::{BARE_OPTIONS, PLAN};
pub use command::{Command, CommandSource, Skill, with_project_dir};

pub use restrictions::LISTED_MCP;
pub(crate) use restrictions::normalized;
pub use template::{Expansion, Piece, split_arguments};

#[derive(Clone, Debug)]
pub struct Library {
    /// Never empty. The default comes first, and the rest are sorted by name.
    pub agents: Vec<Agent>,
    pub commands: Vec<Command>,
    pub skills: Vec<Skill>,
    /// What was left out and why, one sentence each.
    pub warnings: Vec<String>,
    /// The same for what in Claude Code's files is no mistake, which only `sprag doctor` shows.
    pub unused: Vec<String>,
}

/// The built-in agents and commands.
impl Default for Library {
    fn default() -> Self {
        let (agents, commands) = (agent::built_ins().into(), command::built_ins().into());
        Self { agents, commands, skills: Vec::new(), warnings: Vec::new(), unused: Vec::new() }
    }
}

impl Library {
    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    /// The agent that a `task` call means by `name`. Commands and skills that were written for Claude Code use its names.
    pub fn subagent_name<'a>(&self, name: &'a str) -> &'a str {
        claude::built_in_agent(name).filter(|_| self.agent(name).is_none()).unwrap_or(name)
    }

    pub fn command(&self, name: &str) -> Option<&Command> {
        self.commands.iter().find(|command| command.name == name)
    }

    pub fn skill(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name == name)
    }
}
