//! Which paths a journal records.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Access;
use super::coverage::{Classifier, Coverage};
use super::repositories::{self, Repositories};
use crate::locate::is_git;
use crate::{has_git_part, is_within};

pub(super) struct JournalScope {
    root: PathBuf,
    data_dir: PathBuf,
    pub(super) classifier: Classifier,
    pub(super) repositories: Repositories,
    /// Places outside, or in a build folder, from which something was moved into the workspace.
    pub(super) sources: HashSet<PathBuf>,
}

impl JournalScope {
    pub(super) fn new(root: &Path, data_dir: &Path, repositories: Repositories) -> Self {
        let sources = HashSet::new();
        Self { root: root.into(), data_dir: data_dir.into(), classifier: Classifier::new(root), repositories, sources }
    }

    /// Whether the path is in the `.git` of the workspace, or of a folder above it.
    pub(super) fn is_in_own_repository(&self, path: &Path) -> bool {
        has_git_part(path)
            && path
                .ancestors()
                .any(|it| it.ends_with(".git") && it.parent().is_some_and(|top| self.root.starts_with(top)))
    }

    /// Looks at no file, so that calls on temporary files and caches cost little.
    pub(super) fn may_cover(&self, path: &Path) -> bool {
        is_within(path, &self.root) || !self.sources.is_empty() || self.is_in_own_repository(path)
    }

    pub(super) fn is_recorded(&mut self, path: &Path, is_folder: bool) -> bool {
        matches!(self.coverage(Access::Modify, path, is_folder), Some(Coverage::Counted | Coverage::Ignored))
    }

    /// `None` for a path that the journal never records.
    pub(super) fn coverage(&mut self, access: Access, path: &Path, is_folder: bool) -> Option<Coverage> {
        let Self { root, data_dir, .. } = &*self;
        if !self.sources.is_empty() && path.ancestors().any(|folder| self.sources.contains(folder)) {
            return Some(Coverage::Ignored);
        }
        let git_folder = repositories::git_folder_of(path, root);
        let coverage = if self.is_in_own_repository(path) {
            Coverage::Ignored
        } else if !is_within(path, root)
            || path.as_os_str() == root
            || (is_within(path, data_dir) && !root.starts_with(data_dir))
        {
            return None;
        } else {
            self.classifier.classify(git_folder.unwrap_or(path), is_folder || git_folder.is_some())
        };
        match coverage {
            Coverage::Skipped(_) => Some(coverage),
            _ if git_folder.is_some() => {
                let may_count = access == Access::Remove && !repositories::is_temporary(path);
                (may_count || self.repositories.is_replaced(path)).then_some(Coverage::Ignored)
            }
            // Later commits in a new repository are not recorded, so it is left whole.
            _ if path.file_name().is_some_and(is_git) => Some(match access {
                Access::Create if !self.repositories.is_replaced(path) => Coverage::Skipped(path.into()),
                _ => Coverage::Ignored,
            }),
            _ => Some(coverage),
        }
    }
}
