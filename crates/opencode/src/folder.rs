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

pub(crate) struct Folder {
    pub(crate) directory: String,
    /// `None` outside git.
    pub(crate) worktree: Option<String>,
    /// The repository's first commit, or `global`.
    pub(crate) project: String,
}

impl Folder {
    pub(crate) fn root(&self) -> &str {
        self.worktree.as_deref().unwrap_or("/")
    }

    pub(crate) fn relative(&self) -> &str {
        self.directory.strip_prefix(self.root()).unwrap_or_default().trim_start_matches('/')
    }
}

#[derive(Default)]
pub(crate) struct Folders {
    known: Mutex<HashMap<String, Arc<OnceCell<Arc<Folder>>>>>,
}

impl Folders {
    pub(crate) async fn at(&self, directory: &str) -> Arc<Folder> {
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
                project: project.unwrap_or_else(|| "global".into()),
            })
        };
        cell.get_or_init(find).await.clone()
    }
}
