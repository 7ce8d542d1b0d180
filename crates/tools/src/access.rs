//! What it takes to touch a path.

use std::path::{Component, Path, PathBuf};

use sprag_core::{Action, Need, Spelling, Subject};
use sprag_workspace::Located;

use crate::{ToolError, Tools};

impl Tools {
    /// Where a path leads. Sprag's own data holds other sessions, so only this session's artifacts are in reach.
    pub(crate) fn locate(&self, path: &str) -> Result<Located, ToolError> {
        let located = self.workspace.resolve(path)?;
        if self.is_private(located.absolute()) {
            return Err(ToolError(format!("{path} is in Sprag's own data folder, which tools do not open.")));
        }
        Ok(located)
    }

    /// Refuses a path that leads somewhere else than when it was permitted.
    pub(crate) fn locate_again(&self, path: &str, permitted: &str) -> Result<Located, ToolError> {
        let located = self.locate(path)?;
        if located.name() != permitted {
            return Err(ToolError(format!("{path} now leads somewhere else. Make the call again.")));
        }
        Ok(located)
    }

    pub(crate) fn is_private(&self, path: &Path) -> bool {
        path.starts_with(&self.data_dir) && !path.starts_with(&self.artifact_dir)
    }

    /// The `external_directory` need of a path outside the workspace.
    pub(crate) fn leave_need(&self, located: &Located) -> Option<Need> {
        let path = located.absolute();
        if located.is_inside() || path.starts_with(&self.artifact_dir) {
            return None;
        }
        let folder = if path.is_dir() { path } else { path.parent()? };
        let pattern = folder.join("*").to_string_lossy().into_owned();
        Some(Need::new("external_directory", &pattern, &pattern))
    }

    /// A file by its real name. A deny rule also catches it by its full path, or by the link that led to it.
    pub(crate) fn subject(&self, typed: &str, located: &Located) -> Subject {
        let typed = Path::new(typed);
        let typed = typed.strip_prefix(self.workspace.root()).unwrap_or(typed);
        let typed: PathBuf = typed.components().filter(|part| *part != Component::CurDir).collect();
        let aliases = [&typed, located.absolute()].map(|path| Spelling::exact(path.to_string_lossy()));
        let spelling = Spelling::exact(located.name());
        Subject { aliases: aliases.into_iter().filter(|alias| *alias != spelling).collect(), spelling }
    }

    pub(crate) fn read_needs(&self, typed: &str) -> Result<Vec<Need>, ToolError> {
        let located = self.locate(typed)?;
        let subjects = vec![self.subject(typed, &located)];
        let read = Need { permission: "read".into(), subjects, remember: vec![located.name().into()] };
        Ok(self.leave_need(&located).into_iter().chain([read]).collect())
    }

    pub(crate) fn search_needs(&self, tool: &str, pattern: &str, typed: &str) -> Result<Vec<Need>, ToolError> {
        let located = self.locate(typed)?;
        let mut needs = if located.absolute().is_dir() {
            self.leave_need(&located).into_iter().collect()
        } else {
            self.read_needs(typed)?
        };
        needs.push(Need::new(tool, pattern, "*"));
        Ok(needs)
    }

    /// A search must not show what `read` would not: a file that is denied, or guarded more than its folder.
    pub(crate) fn may_search(&self, file: &Path, start: &Located) -> bool {
        let name = self.name_of(file);
        let aliases = vec![Spelling::exact(file.to_string_lossy())];
        let action = self.policy.action("read", &Subject { spelling: Spelling::exact(name), aliases }, &[]);
        action != Action::Deny
            && (file == start.absolute() || action <= self.policy.action("read", &Subject::exact(start.name()), &[]))
    }

    /// Relative inside the workspace, absolute outside it.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.workspace.root()).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// An optional path argument. Models often send an empty one for "the default".
pub(crate) fn or_workspace(path: &Option<String>) -> &str {
    path.as_deref().filter(|path| !path.is_empty()).unwrap_or(".")
}
