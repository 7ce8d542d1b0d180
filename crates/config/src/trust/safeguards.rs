//! What a project's settings cannot override.

use std::collections::BTreeMap;

use sprag_core::Rule;

use super::part::ProgramFiles;

/// What holds beside the merged rules, whatever they say.
#[derive(Clone, Debug, Default)]
pub struct Safeguards {
    /// Claude Code's deny and ask lists. An exception in one list does not reach into another.
    pub(crate) restrictions: Vec<Vec<Rule>>,
    /// `None` where no project has a say.
    pub(crate) user: Option<UserRules>,
    pub(crate) is_trusted: bool,
    pub(crate) server_files: ProgramFiles,
}

/// The rules as they would be without the project.
#[derive(Clone, Debug)]
pub(crate) struct UserRules {
    pub general: Vec<Rule>,
    pub by_agent: BTreeMap<String, Vec<Rule>>,
}
