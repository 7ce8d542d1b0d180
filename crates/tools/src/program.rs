//! The bounds of a program that the settings name and Sprag starts: a language server or a formatter.

use std::ffi::OsString;

use sprag_core::{Action, Subject};

use crate::{ToolError, Tools};

impl Tools {
    /// What the rules would say if the model ran it as a command.
    pub(crate) fn action_on(&self, command: &[String]) -> Action {
        self.policy.action("bash", &Subject::exact(command.join(" ")), &[])
    }

    /// The words to put before a command, so that it runs in the sandbox of the model's commands. Blocks.
    pub(crate) fn confinement(&self) -> Result<Vec<OsString>, ToolError> {
        let settings = &self.sandbox;
        let mut writable = self.policy.open_folders(&[]).filter(|_| settings.enabled);
        if let Some(writable) = &mut writable {
            writable.extend(settings.writable.iter().map(|path| path.to_string_lossy().into_owned()));
        }
        let sandbox = self.sandbox(writable, settings.network || !settings.enabled);
        Ok(sandbox.map(|sandbox| self.shell.confinement(&sandbox)).transpose()?.unwrap_or_default())
    }
}
