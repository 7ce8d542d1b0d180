//! `hooks`, in Sprag's settings and in Claude Code's: commands, HTTP endpoints and prompts that are told of events.

mod handler;
mod matcher;
mod read;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sprag_core::{HookEvent, Rule};

pub use self::matcher::Matcher;
pub(crate) use self::read::load;
use crate::trust::part::ProgramFiles;

#[derive(Clone, Debug, Default)]
pub struct Hooks {
    /// In the order of their sources.
    pub all: Vec<Arc<Hook>>,
    /// Where hooks are set for an event that Sprag does not have.
    pub unknown_events: Vec<String>,
    /// What each of the project's matchers names, in order. Empty if every project is trusted.
    pub(crate) files: Vec<ProgramFiles>,
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub matcher: Matcher,
    /// `if`: it runs only for a call that one of these rules matches.
    pub condition: Option<Vec<Rule>>,
    pub handler: Handler,
    pub timeout: Duration,
    /// `"onFailure": "block"`
    pub blocks_on_failure: bool,
    pub is_async: bool,
    /// `asyncRewake`, which makes it async too.
    pub wakes: bool,
    /// For a project's hook, the folder whose settings have it, as it lies in the workspace.
    pub project_dir: Option<PathBuf>,
    /// The file, line and key.
    pub location: String,
    /// For people: the start of its command, or its host. The rest of a URL is often a secret.
    pub name: String,
    /// The same for a handler that is written in several places, which then runs once.
    pub fingerprint: String,
    /// For a project's hook, its place in `Hooks::files`.
    files: Option<usize>,
}

#[derive(Clone)]
pub enum Handler {
    /// A line for the shell.
    Command(String),
    Http {
        url: url::Url,
        headers: Vec<(String, String)>,
        /// The variables that `$NAME` in a header may stand for.
        variables: Vec<String>,
    },
    /// A question for a model.
    Prompt {
        text: String,
        /// It was written for a model that has tools.
        is_agent: bool,
        /// An objection to a call ends the turn, instead of going back to the model.
        ends_turn: bool,
    },
}

/// A URL or a header may hold a key.
impl std::fmt::Debug for Handler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handler(..)")
    }
}

impl Hooks {
    pub fn of(&self, event: HookEvent) -> impl Iterator<Item = &Arc<Hook>> {
        self.all.iter().filter(move |hook| hook.event == event)
    }

    pub fn has(&self, event: HookEvent) -> bool {
        self.of(event).next().is_some()
    }

    /// A handler that is written in several places runs once, with the longest of their timeouts.
    pub fn find(&self, event: HookEvent, fingerprint: &str) -> Option<&Arc<Hook>> {
        self.of(event).filter(|hook| hook.fingerprint == fingerprint).min_by_key(|hook| Reverse(hook.timeout))
    }

    /// A file that the hook names, if it is a project's, and that has changed since it was found to be trusted. Blocks.
    pub fn changed_file(&self, hook: &Hook) -> Option<&Path> {
        self.files.get(hook.files?)?.changed()
    }
}
