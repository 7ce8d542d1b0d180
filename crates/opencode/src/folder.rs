//! A folder, with the repository and the project that OpenCode would see there.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use sprag_git::worktree_of;
use tokio::sync::OnceCell;

use crate::git::git_line;

/// The cache is emptied when it has this many.
const MAX_CACHED_FOLDERS: usize = 1000;
pub(crate) const GLOBAL: &str = "global";

pub struct Folder {
    pub directory: String,
    /// `None` outside git.
    pub worktree: Option<String>,
    /// The repository's first commit, or `global`.
    pub project: String,
}

impl Folder {
    pub fn root(&self) -> &str {
        self.worktree.as_deref().unwrap_or("/")
    }

    /// Stands for all folders, in an event that is about none of them.
    pub(crate) fn global() -> Self {
        Self { directory: GLOBAL.into(), worktree: None, project: GLOBAL.into() }
    }

    /// Repositories without a commit have one id, but nothing else in common.
    pub(crate) fn shares_project_with(&self, other: &Self) -> bool {
        self.project == other.project && (self.project != GLOBAL || self.worktree == other.worktree)
    }

    pub fn relative(&self) -> &str {
        self.directory.strip_prefix(self.root()).unwrap_or_default().trim_start_matches('/')
    }
}

#[derive(Default)]
pub struct Folders {
    known: Mutex<HashMap<String, Arc<OnceCell<Arc<Folder>>>>>,
}

impl Folders {
    pub async fn at(&self, directory: &str) -> Arc<Folder> {
        let cell = {
            let mut known = self.known.lock();
            if known.len() >= MAX_CACHED_FOLDERS {
                known.clear();
            }
            known.entry(directory.into()).or_default().clone()
        };
        let find = async || {
            let worktree = worktree_of(Path::new(directory)).map(|root| root.to_string_lossy().into_owned());
            let project = match &worktree {
                Some(root) => git_line(root, &["rev-list", "--max-parents=0", "HEAD"]).await,
                None => None,
            };
            Arc::new(Folder {
                directory: directory.into(),
                worktree,
                project: project.unwrap_or_else(|| GLOBAL.into()),
            })
        };
        cell.get_or_init(find).await.clone()
    }
}
