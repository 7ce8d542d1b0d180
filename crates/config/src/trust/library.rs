//! Which of a project's agents and commands need trust.

use std::path::Path;

use sprag_core::{Action, Rule};

use super::keys::names_script;
use super::part::{Part, Reason};
use super::parts::Parts;
use super::rules;
use crate::field::{Field, raw_object};
use crate::folders::{Folders, Project, starts_outside};
use crate::library::{BARE_OPTIONS, PLAN, normalized};
use crate::{Agent, Command, Environment, Settings};

/// Changing these keeps an agent's trust.
const TEXT_KEYS: [&str; 4] = ["description", "prompt", "system", "color"];

/// Compares the project's definitions to what the user's settings give without them.
pub(crate) struct LibraryReviewer<'a> {
    pub user: &'a Settings,
    pub parts: &'a mut Parts,
}

impl LibraryReviewer<'_> {
    /// `before` and `after` are the agent without and with this definition.
    pub(crate) fn agent(&mut self, definition: &Field, before: &Agent, after: &Agent, is_switched_on: bool) {
        self.model(definition);
        let users = self.user.library.agent(&after.name);
        // Unlike the user's denies, those of a built-in agent can be lifted with trust.
        let built_in = after.built_in_rules.iter().map(|rule| Rule { action: Action::Ask, ..rule.clone() });
        let written = self.user.rules.iter().chain(users.into_iter().flat_map(|agent| &agent.rules));
        let earlier: Vec<_> = built_in.chain(written.cloned()).collect();
        let is_less_restricted = users.map_or(is_switched_on, |users| {
            users.max_steps.is_some_and(|steps| after.max_steps > Some(steps))
                || after.role != before.role && users.rules.iter().any(rules::is_grant)
        });
        // An API's options can name servers for it to call, or another model.
        let sets_options =
            after.tuning.options.iter().any(|(name, value)| {
                !BARE_OPTIONS.contains(&&**name) && before.tuning.options.get(name) != Some(value)
            });
        let reason = match (is_less_restricted, sets_options) {
            (true, _) => Some(Reason::Loosens),
            (_, true) => Some(Reason::Provider),
            _ => rules::reason(&after.rules[before.rules.len()..], &earlier),
        };
        let Some(reason) = reason else { return };
        let keys = definition.properties_if_object().into_iter().flatten().filter(|(key, _)| !TEXT_KEYS.contains(key));
        self.parts.found.extend(Part::of_field(definition, reason, raw_object(keys)));
    }

    /// The model of an agent or a command.
    pub(crate) fn model(&mut self, definition: &Field) {
        let keys = definition.properties_if_object().into_iter().flatten();
        for (_, model) in keys.filter(|(key, model)| normalized(key) == "model" && names_script(model)) {
            self.parts.add_field(&model, Reason::Program);
        }
    }

    pub(crate) fn default_agent(&mut self, project: &Project, name: &str) {
        if self.is_less_restricted(name) {
            let text = format!("{name} instead of {}", self.user.library.default_agent().name);
            self.parts.add(Part::new(project, Path::new("default_agent"), Reason::Loosens, text));
        }
    }

    pub(crate) fn agent_of_command(&mut self, definition: &Field, name: &str) {
        if self.is_less_restricted(name) {
            self.parts.found.extend(Part::of_field(definition, Reason::Loosens, format!("runs as the agent {name}")));
        }
    }

    /// Whether the template runs commands or attaches files from outside. Either needs trust.
    pub(crate) fn template(&mut self, definition: &Field, command: &Command) -> bool {
        let Parts { directory, workspace, found } = &mut *self.parts;
        let scripts = command.scripts();
        let files =
            command.expand("").files.into_iter().filter_map(|file| workspace.target_outside(&directory.join(file)));
        let uses = scripts.iter().map(|script| format!("!`{script}`"));
        let uses: Vec<_> = uses.chain(files.map(|file| format!("@{}", file.display()))).collect();
        if uses.is_empty() {
            return false;
        }
        let reason = if scripts.is_empty() { Reason::Outside } else { Reason::Program };
        let part = Part::of_field(definition, reason, uses.join(" "));
        found.extend(part.map(|part| part.with_files_in(&scripts, directory, workspace)));
        true
    }

    /// The user's own command may attach `@README.md`, which the project has made a link to something else.
    pub(crate) fn links_in(&mut self, command: &Command, env: &Environment) {
        for file in command.expand("").files.iter().filter(|file| !starts_outside(file)) {
            let path = self.parts.directory.join(file);
            if path.canonicalize().is_ok_and(|real| real != path)
                && let Ok(folders) = Folders::down_to(&self.parts.directory, env)
            {
                self.parts.add_if_outside(folders.project(folders.directory()).as_ref(), &path);
            }
        }
    }

    /// Whether this agent might do what the user's default agent may not.
    fn is_less_restricted(&self, name: &str) -> bool {
        let usual = self.user.library.default_agent();
        let is_restricted =
            usual.plan || usual.max_steps.is_some() || usual.rules.iter().any(|rule| rule.action != Action::Allow);
        let has_grants = self.user.library.agent(name).is_some_and(|agent| agent.rules.iter().any(rules::is_grant));
        name != usual.name && name != PLAN && (is_restricted || has_grants)
    }
}
