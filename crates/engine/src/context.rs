//! The system prompt and the tools. They are stored, so that neither the date nor an edited file breaks a cache.

use std::fmt::Write;

use sprag_core::{Action, ContentId, Context, Format, Subject, ToolSpec};

use crate::turn::TurnRun;
use crate::{Error, structured};

impl TurnRun<'_> {
    /// A new context, unless `current` was made from the same choices.
    pub(crate) fn new_context(&self, current: Option<&ContentId>) -> Result<Option<Context>, Error> {
        let extras = &self.message.extras;
        let is_offered = |tool: &&ToolSpec| match &*tool.name {
            "skill" if self.skills().is_empty() => false,
            "task" if self.subagents().is_empty() => false,
            name => self.tools.policy.may_ever(sprag_tools::permission_of(name)),
        };
        let offered: Vec<_> = sprag_tools::specs().iter().filter(is_offered).collect();
        let names: Vec<_> = offered.iter().map(|tool| &tool.name).collect();
        // Agents without a prompt of their own, such as `build` and `plan`, share one context.
        let voice = self.agent.prompt.as_ref().map(|_| &self.agent.name);
        let choices =
            serde_json::json!([voice, extras.system, names, extras.format.as_ref().map(|format| &format.schema)]);
        let recipe = ContentId::of(choices.to_string().as_bytes());
        if current == Some(&recipe) {
            return Ok(None);
        }
        let tools = offered.into_iter().cloned().chain(extras.format.as_ref().map(structured::tool_for)).collect();
        Ok(Some(Context { system: self.system_prompt()?, tools, recipe }))
    }

    fn system_prompt(&self) -> Result<String, Error> {
        let directory = self.tools.workspace.root();
        let base = self.agent.prompt.as_deref().unwrap_or(include_str!("system_prompt.md"));
        let mut parts = vec![base.trim().to_owned(), self.subagents(), self.skills()];
        for file in sprag_config::instructions(directory, &self.settings, self.session.engine.env())? {
            parts.push(format!("Follow these instructions from {}:\n\n{}", file.path.display(), file.text.trim()));
        }
        parts.extend(self.message.extras.system.clone());
        if self.message.extras.format.is_some() {
            parts.push(format!("A program reads your final answer, so give it by calling {}.", Format::TOOL));
        }
        // What differs between sessions comes last, so that they can share the cache of the rest.
        parts.push(format!(
            "You work in {}, on {}. Paths are relative to that folder. The session began on {}.",
            directory.display(),
            std::env::consts::OS,
            jiff::Timestamp::now().strftime("%Y-%m-%d"),
        ));
        parts.retain(|part| !part.is_empty());
        Ok(parts.join("\n\n"))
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
