//! The system prompt and the tools. They are stored, so that neither the date nor an edited file breaks a cache.

use std::fmt::Write;
use std::path::Path;

use sprag_config::{Environment, Settings};
use sprag_core::{Action, ContentId, Context, Format, Subject, ToolSpec};
use sprag_tools::McpOffer;

use crate::turn::TurnRun;
use crate::{Engine, Error, structured};

const BASE: &str = include_str!("system_prompt.md");

impl TurnRun<'_> {
    /// A new context, unless `current` was made from the same choices.
    pub(crate) async fn new_context(&self, current: Option<&ContentId>) -> Result<Option<Context>, Error> {
        let options = &self.message.options;
        let is_offered = |tool: &&ToolSpec| match &*tool.name {
            "skill" if self.skills().is_empty() => false,
            "lsp" if !self.tools.offers_lsp() => false,
            "task" if self.subagents().is_empty() => false,
            name => self.tools.policy.may_ever(sprag_tools::permission_of(name)),
        };
        let offered: Vec<_> = sprag_tools::specs().iter().filter(is_offered).collect();
        let mut names: Vec<_> = offered.iter().map(|tool| &*tool.name).collect();
        // Servers count by their names alone. Their health and their lists may change, and the context does not.
        names.extend(self.tools.mcp_in_reach().map(|server| server.name()));
        // Agents without a prompt of their own, such as `build` and `plan`, share one context.
        let voice = self.agent.prompt.as_ref().map(|_| &self.agent.name);
        let choices =
            serde_json::json!([voice, options.system, names, options.format.as_ref().map(|format| &format.schema)]);
        let recipe = ContentId::of(choices.to_string().as_bytes());
        if current == Some(&recipe) {
            return Ok(None);
        }
        let McpOffer { specs, warnings } = self.mcp_offer().await;
        let tools = offered
            .into_iter()
            .cloned()
            .chain(specs)
            .chain(options.format.as_ref().map(structured::tool_for))
            .collect();
        Ok(Some(Context { system: self.system_prompt()?, tools, recipe, warnings }))
    }

    fn system_prompt(&self) -> Result<String, Error> {
        let options = &self.message.options;
        let asks_for_json = format!("A program reads your final answer, so give it by calling {}.", Format::TOOL);
        let additions = [self.subagents(), self.skills()].into_iter().chain(options.system.clone());
        let additions = additions.chain(options.format.as_ref().map(|_| asks_for_json));
        let base = self.agent.prompt.as_deref().unwrap_or(BASE);
        compose(base, additions, self.tools.workspace.root(), &self.settings, self.session.engine.env())
    }

    fn subagents(&self) -> String {
        let agents = self.tools.subagents();
        self.listing(
            "Subagents",
            "task",
            agents.map(|agent| (&*agent.name, agent.description.as_deref().unwrap_or(""))),
        )
    }

    fn skills(&self) -> String {
        self.listing(
            "Skills",
            "skill",
            self.tools.library.skills.iter().map(|skill| (&*skill.name, &*skill.description)),
        )
    }

    /// Empty if the rules leave nothing to list.
    fn listing<'a>(&self, heading: &str, tool: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let mut lines = String::new();
        for (name, about) in entries {
            if self.tools.policy.action(tool, &Subject::exact(name), &[]) != Action::Deny {
                let _ = write!(lines, "\n- {name}: {about}");
            }
        }
        if lines.is_empty() { lines } else { format!("{heading}, for the {tool} tool:{lines}") }
    }
}

/// For a host that brings no system prompt of its own.
pub(crate) fn default_system(engine: &Engine, directory: &str) -> Result<String, Error> {
    compose(BASE, std::iter::empty(), directory.as_ref(), &engine.settings(directory)?, engine.env())
}

fn compose(
    base: &str,
    additions: impl Iterator<Item = String>,
    directory: &Path,
    settings: &Settings,
    env: &Environment,
) -> Result<String, Error> {
    let mut parts = vec![base.trim().to_owned()];
    for file in sprag_config::instructions(directory, settings, env)? {
        parts.push(format!("Follow these instructions from {}:\n\n{}", file.path.display(), file.text.trim()));
    }
    parts.extend(additions.filter(|part| !part.is_empty()));
    // What differs between sessions comes last, so that they can share the cache of the rest.
    parts.push(format!(
        "You work in {}, on {}. Paths are relative to that folder. The session began on {}.",
        directory.display(),
        std::env::consts::OS,
        jiff::Timestamp::now().strftime("%Y-%m-%d"),
    ));
    Ok(parts.join("\n\n"))
}
