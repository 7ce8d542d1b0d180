//! What a project's settings cannot override.

use std::sync::Arc;

use sprag_core::{AgentRules, Rule, RuleSet};

use super::part::ProgramFiles;

/// What holds beside the merged rules, whatever they say.
#[derive(Clone, Debug, Default)]
pub struct Safeguards {
    /// Claude Code's deny and ask lists. An exception in one list does not reach into another.
    pub(crate) restrictions: Vec<Vec<Rule>>,
    /// The rules as they would be without the project. `None` where no project has a say.
    pub(crate) user: Option<AgentRules>,
    /// The rules that the turn was accepted under, if those were other ones.
    pub(crate) accepted: Option<Arc<RuleSet>>,
    pub(crate) is_trusted: bool,
    pub(crate) server_files: ProgramFiles,
}
