//! Lists what is at and beneath a path, minding ignore rules and the checkouts that it passes through.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, Dir, FileType};
use rustix::io::Errno;

use super::git::{Checkout, Index, Indexed};
use super::manifest::{self, Entry, Manifest, Stamp};
use super::rules::{RuleCache, Rules};
use super::watch::Watcher;
use crate::locate::is_git;
use crate::{Workspace, disk};

/// Deeper folders are not tracked.
const MAX_DEPTH: usize = 100;

/// What scans have learnt of the workspace's folders, so that a later one can start anywhere.
#[derive(Debug, Default)]
pub(super) struct Layout {
    scopes: BTreeMap<Box<str>, Scope>,
    /// By the checkout's top folder, or by the root for a checkout that holds the workspace.
    pub(super) indexes: HashMap<Arc<str>, Index>,
    rule_cache: RuleCache,
    pub(super) watcher: Option<Watcher>,
    /// Something is ignored by now, but was kept in view for the sake of an open mark.
    pub(super) holds_ignored: bool,
}

#[derive(Clone, Debug, Default)]
struct Scope {
    rules: Rules,
    /// The folder is ignored, and is entered only for the tracked files in it.
    ignored: bool,
    checkout: Option<Arc<str>>,
}

impl Layout {
    fn index(&self, scope: &Scope) -> Option<&Index> {
        self.indexes.get(scope.checkout.as_ref()?)
    }

    pub(super) fn indexed(&self, path: &str) -> Option<&Indexed> {
        self.index(self.scopes.get(manifest::split(path).0)?)?.get(path)
    }

    pub(super) fn forget_lost_checkouts(&mut self) {
        self.indexes.retain(|top, _| self.scopes.get(&**top).is_some_and(|scope| scope.checkout.as_ref() == Some(top)));
    }
}

/// The scan met more paths than it was allowed.
pub(super) struct Overrun;

pub(super) struct Scan<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) layout: &'a mut Layout,
    pub(super) manifest: &'a mut Manifest,
    pub(super) allowance: usize,
    /// Each path, with its stamp unless it is hidden.
    pub(super) found: Vec<(String, Option<Stamp>)>,
}

impl Scan<'_> {
    pub(super) fn run(&mut self, path: &str) -> Result<(), Overrun> {
        let stale: Vec<Box<str>> = manifest::within(&self.layout.scopes, path).map(|(key, _)| key.into()).collect();
        stale.iter().for_each(|key| _ = self.layout.scopes.remove(key));
        let root = &self.workspace.root;
        if path.is_empty() {
            let scope = self.outer_scope();
            return self.enter(disk::open_folder(root).ok(), "", scope);
        }
        let (parent, name) = manifest::split(path);
        // The event may come from a folder that has since moved away or become ignored.
        let Some(scope) = self.layout.scopes.get(parent).cloned() else { return Ok(()) };
        match disk::open_folder(&root.join(parent)) {
            Ok(folder) => self.visit(&folder, path.to_owned(), name, &scope),
            Err(_) => {
                self.found.push((path.to_owned(), None));
                Ok(())
            }
        }
    }

    /// What a checkout above the root passes down. If that ignores the root, the workspace is no part of it.
    fn outer_scope(&mut self) -> Scope {
        let root = &self.workspace.root;
        let checkout = root.ancestors().find_map(Checkout::at).filter(|checkout| checkout.top != *root);
        let Some(checkout) = checkout else { return Scope::default() };
        let mut rules = self.layout.rule_cache.for_checkout(&checkout);
        let mut folder = checkout.top.clone();
        for name in root.iter().skip(folder.iter().count()) {
            self.layout.rule_cache.add_folder(&mut rules, &folder);
            folder.push(name);
            if rules.ignore(&folder, true) {
                return Scope::default();
            }
        }
        self.checkout_scope("", checkout, rules)
    }

    fn checkout_scope(&mut self, path: &str, checkout: Checkout, rules: Rules) -> Scope {
        if self.layout.indexes.get(path).is_none_or(|index| index.checkout != checkout) {
            self.layout.indexes.insert(path.into(), Index::read(checkout, &self.workspace.root, self.manifest));
        }
        Scope { rules, ignored: false, checkout: Some(path.into()) }
    }

    fn enter(&mut self, folder: Option<OwnedFd>, path: &str, mut scope: Scope) -> Result<(), Overrun> {
        let absolute = self.workspace.root.join(path);
        // Watched before it is listed, so that nothing falls in between.
        self.layout.watcher.take_if(|watcher| folder.is_some() && !watcher.watch(&absolute, path));
        let Some((names, folder)) = folder.and_then(|folder| Some((list(&folder, self.allowance)?, folder))) else {
            self.found.push((path.to_owned(), None));
            return Ok(());
        };
        let has = |name: &str| names.iter().any(|listed| listed == name);
        if let Some(checkout) = has(".git").then(|| Checkout::at(&absolute)).flatten() {
            let rules = self.layout.rule_cache.for_checkout(&checkout);
            scope = self.checkout_scope(path, checkout, rules);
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

    fn visit(&mut self, folder: &OwnedFd, path: String, name: &str, scope: &Scope) -> Result<(), Overrun> {
        self.allowance = self.allowance.checked_sub(1).ok_or(Overrun)?;
        let stat = match sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(()),
            stat => stat.ok().filter(|_| !is_git(OsStr::new(name)) && !disk::is_temp(name)),
        };
        let kind = stat.map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode));
        let absolute = self.workspace.root.join(&path);
        let ignored = scope.ignored || scope.rules.ignore(&absolute, kind.is_dir());
        match kind {
            _ if ignored && !self.stays_in_view(&path, scope) => self.found.push((path, None)),
            FileType::RegularFile | FileType::Symlink => self.found.push((path, stat.as_ref().map(Stamp::of))),
            FileType::Directory if self.may_enter(&path, &absolute) => {
                let subfolder = disk::open_subfolder(folder, OsStr::new(name)).ok();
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
    fn stays_in_view(&mut self, path: &str, scope: &Scope) -> bool {
        if self.layout.index(scope).is_some_and(|index| index.tracks_within(path)) {
            return true;
        }
        let held = self.manifest.has_marks() && self.manifest.within(path).any(|(_, entry)| *entry != Entry::Hidden);
        self.layout.holds_ignored |= held;
        held
    }
}

/// Up to one more than `allowance` names. Those that are not UTF-8 cannot be the path of a change, and are left out.
fn list(folder: &OwnedFd, allowance: usize) -> Option<Vec<String>> {
    let names = Dir::read_from(folder).ok()?.filter_map(|entry| {
        let name = |entry: sys::DirEntry| {
            entry.file_name().to_str().ok().filter(|name| !matches!(*name, "." | "..")).map(str::to_owned)
        };
        entry.map(name).transpose()
    });
    names.take(allowance + 1).collect::<Result<_, _>>().ok()
}
