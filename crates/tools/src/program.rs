//! The bounds of a program that the settings name and Sprag starts: a language server or a formatter.

use std::ffi::OsString;

use sprag_core::{Action, Subject, UNCONFINED};

use crate::{ToolError, Tools};

impl Tools {
    /// What the rules would say if the model ran it as a command.
    pub(crate) fn action_on(&self, command: &[String]) -> Action {
        let action = |permission| self.policy.action(permission, &Subject::exact(command.join(" ")), &[]);
        action("bash").max(self.runner.why_unconfined().map_or(Action::Allow, |_| action(UNCONFINED)))
    }

    /// The words to put before a command, so that it runs in the sandbox of the model's commands. Blocks.
    pub(crate) fn confinement(&self) -> Result<Vec<OsString>, ToolError> {
        Ok(self.runner.confinement(&self.default_grants(&[]))?)
    }
}
