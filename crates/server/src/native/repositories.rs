//! Finds the repositories that hold a caller's work, for the routes that cover them all.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sprag_gate::Gate;
use sprag_git::Repository;
use sprag_tasks::Tasks;
use utoipa::ToSchema;

use crate::state::{App, Caller};

/// The main work tree of a repository, or a folder that is in none.
#[derive(Clone, PartialEq, Serialize, ToSchema)]
#[schema(as = Repository)]
pub(super) struct RepositoryView {
    /// As a project.
    id: String,
    path: String,
    /// Only such a one can have tasks.
    is_git: bool,
}

/// Remembers what it has looked up, so it is for one request.
pub(super) struct Repositories {
    app: App,
    caller: Caller,
    of_folders: HashMap<PathBuf, RepositoryView>,
    of_gates: HashMap<PathBuf, PathBuf>,
    used: Vec<RepositoryView>,
}

impl Repositories {
    pub(super) fn new(app: App, caller: Caller) -> Self {
        Self { app, caller, of_folders: HashMap::new(), of_gates: HashMap::new(), used: Vec::new() }
    }

    /// Those that have been asked for since the last call.
    pub(super) fn take_used(&mut self) -> Vec<RepositoryView> {
        let mut used = std::mem::take(&mut self.used);
        used.sort_by(|a, b| a.path.cmp(&b.path));
        used
    }

    /// The project that stands for a folder's repository. `None` if the folder is gone.
    pub(super) async fn id_of(&mut self, folder: &Path) -> Option<String> {
        if !self.of_folders.contains_key(folder) {
            let top = Repository::containing(folder).filter(|_| folder.is_dir()).map(|it| main_work_tree(&it));
            let project = self.app.engine.open_project(top.as_deref().unwrap_or(folder)).await.ok()?;
            let view = RepositoryView { id: project.id.to_string(), path: project.path, is_git: top.is_some() };
            self.of_folders.insert(folder.into(), view);
        }
        let repository = self.of_folders.get(folder)?;
        if !self.used.contains(repository) {
            self.used.push(repository.clone());
        }
        Some(repository.id.clone())
    }

    /// Of every repository. In a cluster, those are the repositories that this machine has a clone of.
    pub(super) async fn tasks(&mut self) -> Result<Vec<Tasks>, sprag_tasks::Error> {
        let directory = self.app.directory.clone();
        if Repository::containing(&directory).is_some() {
            self.id_of(&directory).await;
        }
        let mut seen = HashSet::new();
        let all = Tasks::everywhere(&self.app.engine, &directory).await?.into_iter();
        // Two clones of one origin have the same tasks.
        let all = all.filter(|tasks| seen.insert(tasks.project().clone()));
        Ok(all.map(|tasks| tasks.owned_by(self.caller.principal.clone())).collect())
    }

    /// Each with a folder of its repository. A token has none, since a gate pushes as the user.
    pub(super) async fn gates(&mut self) -> Vec<(PathBuf, Gate)> {
        let mut gates = Vec::new();
        for gate in Gate::all(self.app.engine.env()).into_iter().filter(|_| self.caller.principal.is_none()) {
            if !self.of_gates.contains_key(gate.path())
                && let Ok(git_dir) = gate.user_git_dir().await
            {
                let work_trees = sprag_git::folders_of(&git_dir).into_iter().filter(|it| Repository::at(it).is_some());
                self.of_gates.extend(work_trees.take(1).map(|folder| (gate.path().into(), folder)));
            }
            gates.extend(self.of_gates.get(gate.path()).cloned().zip(Some(gate)));
        }
        gates
    }
}

fn main_work_tree(repository: &Repository) -> PathBuf {
    let shared = repository.common_dir();
    shared.parent().filter(|_| shared.ends_with(".git")).unwrap_or(&repository.worktree).into()
}
