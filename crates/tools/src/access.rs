//! The permissions that a path needs.

use std::path::{Path, PathBuf};

use sprag_core::{Action, CREDENTIALS, EXTERNAL, Need, Spelling, Subject, UNCONFINED};
use sprag_workspace::Located;

use crate::{ToolError, Tools};

impl Tools {
    /// Where a path leads. Sprag's own data holds other sessions, so only this session's artifacts and its task's
    /// checkout are in reach.
    pub(crate) fn locate(&self, path: &str) -> Result<Located, ToolError> {
        let located = self.workspace.resolve(path)?;
        if self.is_private(located.absolute()) {
            return Err(ToolError::new(format!("{path} is in Sprag's own data folder, which tools do not open.")));
        }
        Ok(located)
    }

    /// Refuses a path that leads somewhere else than when it was permitted.
    pub(crate) fn locate_again(&self, path: &str, permitted: &str) -> Result<Located, ToolError> {
        let located = self.locate(path)?;
        if located.name() != permitted {
            return Err(ToolError::new(format!("{path} now leads somewhere else. Make the call again.")));
        }
        Ok(located)
    }

    /// For a real path that a call would change or work in. A task's model sees the user's paths in its instructions.
    pub(crate) fn refuse_users_repository(&self, path: &Path) -> Result<(), ToolError> {
        if self.runner.is_users(path, &self.runner.users_folders()) {
            return Err(ToolError::new(format!("Not run: {}", crate::advice::use_checkout(path, &self.worktree))));
        }
        Ok(())
    }

    pub(crate) fn is_private(&self, path: &Path) -> bool {
        let is_checkout = |folder: &Path| folder != self.data_dir && folder.starts_with(&self.data_dir);
        let in_checkout =
            [self.workspace.root(), &self.worktree].iter().any(|it| is_checkout(it) && path.starts_with(it));
        let in_repository = self.runner.repository_within(&self.data_dir).is_some_and(|it| path.starts_with(it));
        path.starts_with(&self.data_dir) && !path.starts_with(&self.artifact_dir) && !in_checkout && !in_repository
    }

    /// The `external_directory` need of a path outside the workspace.
    pub(crate) fn external_need(&self, located: &Located) -> Option<Need> {
        let path = located.absolute();
        self.folder_need(if path.is_dir() { path } else { path.parent()? })
    }

    pub(crate) fn folder_need(&self, folder: &Path) -> Option<Need> {
        let pattern = folder.join("*").to_string_lossy().into_owned();
        (!folder.starts_with(self.workspace.root())).then(|| Need::new(EXTERNAL, &pattern, &pattern))
    }

    /// The `credentials` need of a path that the sandbox hides from commands.
    pub(crate) fn credentials_need(&self, path: &Path) -> Option<Need> {
        let name = path.to_string_lossy();
        self.is_credential(path).then(|| Need::new(CREDENTIALS, &*name, &*name))
    }

    /// A workspace that lies in a folder of credentials was opened on purpose.
    fn is_credential(&self, path: &Path) -> bool {
        let root = self.workspace.root();
        self.credentials().iter().any(|it| path.starts_with(it) && !(root.starts_with(it) && path.starts_with(root)))
    }

    /// The need of an edit to a file that runs later, outside the sandbox: a git hook that is kept in the working tree,
    /// or a dotfile of a home folder that is in the workspace.
    pub(crate) fn program_need(&self, path: &Path) -> Option<Need> {
        let name = self.rule_name(path);
        if sprag_shell::git_programs(self.workspace.root()).iter().any(|place| path.starts_with(place)) {
            return Some(Need::new("settings", &name, &name));
        }
        let in_home = path.strip_prefix(self.runner.home().filter(|_| self.runner.holds_home())?).ok()?;
        in_home.to_string_lossy().starts_with('.').then(|| Need::new(UNCONFINED, &name, &name))
    }

    /// As `external_need`, but the session's artifacts and the files of skills are there to be read.
    fn external_read_need(&self, located: &Located) -> Option<Need> {
        self.external_need(located).filter(|_| !self.is_offered(located.absolute()))
    }

    fn is_offered(&self, path: &Path) -> bool {
        let mut skills = self.library.skills.iter().filter_map(|skill| skill.path.parent()?.canonicalize().ok());
        path.starts_with(&self.artifact_dir) || skills.any(|folder| path.starts_with(folder))
    }

    /// Whoever may edit the settings may grant themselves anything, so that is a permission of its own.
    pub(crate) fn settings_need(&self, typed: &str, located: &Located) -> Option<Need> {
        let real = self.rule_name(located.absolute());
        let typed = if typed.starts_with("~/") { self.workspace.absolute(typed) } else { typed.into() };
        let typed = typed.strip_prefix(&self.worktree).unwrap_or(&typed);
        [real.as_ref(), typed]
            .into_iter()
            .any(sprag_config::supplies_settings)
            .then(|| Need::new("settings", &real, &real))
    }

    /// A file by its real name. A deny rule also catches it by the link that led to it.
    pub(crate) fn subject(&self, typed: &str, located: &Located) -> Subject {
        let typed: PathBuf = self.workspace.absolute(typed).components().collect();
        let mut subject = self.subject_at(located.absolute());
        if typed != located.absolute() {
            subject.aliases.extend([self.rule_name(&typed), typed.to_string_lossy().into()].map(Spelling::exact));
        }
        subject
    }

    fn subject_at(&self, path: &Path) -> Subject {
        let spelling = Spelling::exact(self.rule_name(path));
        let aliases = [self.name_of(path), path.to_string_lossy().into_owned()].map(Spelling::exact);
        Subject { aliases: aliases.into_iter().filter(|alias| *alias != spelling).collect(), spelling }
    }

    /// Relative to the repository, so that its rules hold in whichever subfolder a session runs.
    pub(crate) fn rule_name(&self, path: &Path) -> String {
        path.strip_prefix(&self.worktree).unwrap_or(path).to_string_lossy().into_owned()
    }

    pub(crate) fn read_needs(&self, typed: &str) -> Result<Vec<Need>, ToolError> {
        let located = self.locate(typed)?;
        let subjects = vec![self.subject(typed, &located)];
        let read = Need { permission: "read".into(), subjects, remember: vec![self.rule_name(located.absolute())] };
        Ok(self
            .external_read_need(&located)
            .into_iter()
            .chain(self.credentials_need(located.absolute()))
            .chain([read])
            .collect())
    }

    pub(crate) fn search_needs(&self, tool: &str, pattern: &str, typed: &str) -> Result<Vec<Need>, ToolError> {
        let located = self.locate(typed)?;
        let mut needs = if located.absolute().is_dir() {
            self.external_read_need(&located).into_iter().collect()
        } else {
            self.read_needs(typed)?
        };
        needs.push(Need::new(tool, pattern, "*"));
        Ok(needs)
    }

    /// Whether a search that was allowed to start at `start` may name this file.
    pub(crate) fn may_list(&self, file: &Path, start: &Located) -> bool {
        let action = |folder: Option<&Path>| {
            let need = folder.and_then(|folder| self.folder_need(folder));
            need.map_or(Action::Allow, |need| self.policy.action(EXTERNAL, &need.subjects[0], &[]))
        };
        // Where all reading is denied, searching by name is left to its own rules.
        let denies = |subject: &Subject| self.policy.action("read", subject, &[]) == Action::Deny;
        let is_denied = || denies(&self.subject_at(file)) && !denies(&Subject::exact("."));
        file == start.absolute() || (action(file.parent()) <= action(Some(start.absolute())) && !is_denied())
    }

    /// Tells which files a search from `start` may show. It must not show what `read` would not: a file that is denied,
    /// or guarded more than any other. Blocks.
    pub(crate) fn may_show(&self, start: &Located) -> impl Fn(&Path) -> bool + Sync {
        let usual = self.policy.action("read", &Subject::exact("."), &[]).min(Action::Ask);
        let is_open = |need: Need| self.policy.action(CREDENTIALS, &need.subjects[0], &[]) == Action::Allow;
        // This is asked of every file, so the list of credentials is gone through only where it can matter.
        let start = start.absolute();
        let meets_credentials =
            !start.is_dir() || self.credentials().iter().any(|it| it.starts_with(start) || start.starts_with(it));
        let for_reading = self.policy.filtered(|rule| rule.governs("read"));
        move |file| {
            file == start
                || (for_reading.action("read", &self.subject_at(file), &[]) <= usual
                    && (!meets_credentials || self.credentials_need(file).is_none_or(is_open)))
        }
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
