//! Lists the workspace, minding ignore rules and the checkouts that it passes through.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, Dir, FileType};
use rustix::io::Errno;
use sprag_git::Repository;
use sprag_process::shortage;

use super::index::{Index, Indexed};
use super::manifest::{self, Entry, Manifest};
use crate::locate::is_git;
use crate::rules::{RuleCache, Rules};
use crate::stamp::Stamp;
use crate::{Workspace, disk};

/// Deeper folders are not tracked.
const MAX_DEPTH: usize = 100;
/// A provider for the bridge writes its logs here, on every call.
const HOST_LOGS: &str = ".nonoka";

/// What the latest scan has learnt of the workspace's folders.
#[derive(Debug, Default)]
pub(super) struct Layout {
    scopes: BTreeMap<Box<str>, Scope>,
    /// By the repository's top folder, or by the root for a repository that holds the workspace.
    pub(super) indexes: HashMap<Arc<str>, Index>,
    rule_cache: RuleCache,
}

#[derive(Clone, Debug, Default)]
struct Scope {
    rules: Rules,
    /// The folder is ignored, and is entered only for the tracked files in it.
    ignored: bool,
    repository: Option<Arc<str>>,
}

impl Layout {
    fn index(&self, scope: &Scope) -> Option<&Index> {
        self.indexes.get(scope.repository.as_ref()?)
    }

    pub(super) fn indexed(&self, path: &str) -> Option<&Indexed> {
        self.index(self.scopes.get(manifest::split(path).0)?)?.get(path)
    }

    pub(super) fn forget_lost_repositories(&mut self) {
        self.indexes
            .retain(|top, _| self.scopes.get(&**top).is_some_and(|scope| scope.repository.as_ref() == Some(top)));
    }
}

/// The scan met more paths than it was allowed.
pub(super) struct TooManyPaths;

pub(super) struct Scan<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) layout: &'a mut Layout,
    pub(super) manifest: &'a mut Manifest,
    pub(super) allowance: usize,
    /// Each path, with its stamp unless it is hidden.
    pub(super) found: Vec<(String, Option<Stamp>)>,
}

impl Scan<'_> {
    pub(super) fn run(&mut self) -> Result<(), TooManyPaths> {
        self.layout.scopes.clear();
        let outer = self.layout.rule_cache.above(&self.workspace.root);
        let scope = outer.map(|(repository, rules)| self.repository_scope("", repository, rules)).unwrap_or_default();
        self.enter(shortage::ok(disk::open_folder(&self.workspace.root)), "", scope)
    }

    fn repository_scope(&mut self, path: &str, repository: Repository, rules: Rules) -> Scope {
        if self.layout.indexes.get(path).is_none_or(|index| index.repository != repository) {
            self.layout.indexes.insert(path.into(), Index::read(repository, &self.workspace.root, self.manifest));
        }
        Scope { rules, ignored: false, repository: Some(path.into()) }
    }

    fn enter(&mut self, folder: Option<OwnedFd>, path: &str, mut scope: Scope) -> Result<(), TooManyPaths> {
        let absolute = self.workspace.root.join(path);
        let Some((names, folder)) = folder.and_then(|folder| Some((list(&folder, self.allowance)?, folder))) else {
            self.found.push((path.to_owned(), None));
            return Ok(());
        };
        let has = |name: &str| names.iter().any(|listed| listed == name);
        if let Some(repository) = has(".git").then(|| Repository::at(&absolute)).flatten() {
            let rules = self.layout.rule_cache.for_repository(&repository);
            scope = self.repository_scope(path, repository, rules);
        }
        if has(".gitignore") {
            self.layout.rule_cache.add_folder(&mut scope.rules, &absolute);
        }
        for name in &names {
            self.visit(&folder, manifest::join(path, name), name, &scope)?;
        }
        self.layout.scopes.insert(path.into(), scope);
        Ok(())
    }

    fn visit(&mut self, folder: &OwnedFd, path: String, name: &str, scope: &Scope) -> Result<(), TooManyPaths> {
        self.allowance = self.allowance.checked_sub(1).ok_or(TooManyPaths)?;
        let stat = match sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(()),
            stat => stat.ok().filter(|_| !is_git(OsStr::new(name)) && !disk::is_temp(name) && name != HOST_LOGS),
        };
        let kind = stat.map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode));
        let absolute = self.workspace.root.join(&path);
        let ignored = scope.ignored || scope.rules.ignore(&absolute, kind.is_dir());
        match kind {
            _ if ignored && !self.stays_in_view(&path, scope) => self.found.push((path, None)),
            FileType::RegularFile | FileType::Symlink => self.found.push((path, stat.as_ref().map(Stamp::of))),
            FileType::Directory if self.may_enter(&path, &absolute) => {
                let subfolder = shortage::ok(disk::open_subfolder(folder, OsStr::new(name)));
                self.enter(subfolder, &path, Scope { ignored, ..scope.clone() })?;
            }
            _ => self.found.push((path, None)),
        }
        Ok(())
    }

    fn may_enter(&self, path: &str, absolute: &Path) -> bool {
        let data_dir = &self.workspace.data_dir;
        absolute != data_dir && absolute.parent() != Some(data_dir) && path.matches('/').count() < MAX_DEPTH
    }

    /// Whether an ignored path is tracked all the same: by git, or by a command that began before it was ignored.
    fn stays_in_view(&self, path: &str, scope: &Scope) -> bool {
        if self.layout.index(scope).is_some_and(|index| index.tracks_within(path)) {
            return true;
        }
        self.manifest.has_marks() && self.manifest.within(path).any(|(_, entry)| *entry != Entry::Hidden)
    }
}

/// Up to one more than `allowance` names. Those that are not UTF-8 cannot be the path of a change, and are left out.
fn list(folder: &OwnedFd, allowance: usize) -> Option<Vec<String>> {
    let names = shortage::ok(Dir::read_from(folder))?.filter_map(|entry| {
        let name = |entry: sys::DirEntry| {
            entry.file_name().to_str().ok().filter(|name| !matches!(*name, "." | "..")).map(str::to_owned)
        };
        entry.map(name).transpose()
    });
    names.take(allowance + 1).collect::<Result<_, _>>().ok()
}
