//! Tells source from what git ignores, and both from build folders.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use sprag_git::{Git, Repository};

use crate::rules::{RuleCache, Rules};
use crate::stamp::Stamp;

/// What git ignores in a folder of one of these names is left out: it is large, and a tool can make it again.
const TOOL_FOLDERS: [&str; 9] =
    ["node_modules", "__pycache__", ".gradle", ".next", ".nuxt", ".turbo", ".zig-cache", ".dart_tool", ".terraform"];
/// These need no rule. Their tools give them a `.gitignore` of their own, but only after their first files.
const SELF_IGNORING_FOLDERS: [&str; 5] = [".venv", ".tox", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// People give these names to folders of their own too. One is left out only if a rule ignores it, or all that is in it.
const OUTPUT_FOLDERS: [&str; 8] = ["target", "build", "_build", ".build", "dist", "obj", "venv", ".cache"];

/// By the top of the repository. It outlives a journal, because a supervisor writes many, and asking git costs more than
/// most commands.
static FORCE_ADDED: Mutex<BTreeMap<PathBuf, Arc<ForceAdded>>> = Mutex::new(BTreeMap::new());

/// The files that a repository tracks although its rules ignore them.
struct ForceAdded {
    files: BTreeSet<PathBuf>,
    index: Option<Stamp>,
    /// Newer rules may ignore more.
    rules_changed_ns: i64,
}

pub(super) enum Coverage {
    Counted,
    Ignored,
    /// With the folder that is left out.
    Skipped(PathBuf),
}

/// How git sees one folder.
#[derive(Clone, Default)]
struct Folder {
    rules: Rules,
    is_ignored: bool,
    /// The outermost build folder that it is, or is in.
    build_folder: Option<PathBuf>,
    repository: Option<Repository>,
}

pub(super) struct Classifier {
    root: PathBuf,
    cache: RuleCache,
    folders: HashMap<OsString, Arc<Folder>>,
    force_added: HashMap<PathBuf, Arc<ForceAdded>>,
}

impl Classifier {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.into(), cache: RuleCache::default(), folders: HashMap::new(), force_added: HashMap::new() }
    }

    /// `path` is in the workspace.
    pub(super) fn classify(&mut self, path: &Path, is_folder: bool) -> Coverage {
        let parent = self.folder(path.parent().unwrap_or(path));
        let ignores_itself = is_folder && is_named(path, &SELF_IGNORING_FOLDERS);
        if !(ignores_itself || parent.is_ignored || parent.rules.ignore(path, is_folder))
            || self.is_force_added(&parent, path)
        {
            return Coverage::Counted;
        }
        let is_output = !parent.is_ignored && is_named(path, &OUTPUT_FOLDERS);
        let own = (is_folder && (is_output || is_tool_folder(path))).then(|| path.into());
        parent.build_folder.clone().or(own).map_or(Coverage::Ignored, Coverage::Skipped)
    }

    /// Rules that are gone still count, so that `rm -rf *` does not copy the dependencies after their `.gitignore`.
    pub(super) fn reread_rules(&mut self, file: &Path) {
        if let Some(folder) = file.parent().filter(|_| file.exists()) {
            self.folders.retain(|known, _| !Path::new(known).starts_with(folder));
        }
    }

    fn folder(&mut self, path: &Path) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path.as_os_str()) {
            return known.clone();
        }
        let mut may_be_output = false;
        let mut folder = match path.parent().filter(|_| path != self.root) {
            Some(parent) => {
                let mut folder = Folder::clone(&self.folder(parent));
                may_be_output = !folder.is_ignored && is_named(path, &OUTPUT_FOLDERS);
                folder.is_ignored |= folder.rules.ignore(path, true) || is_named(path, &SELF_IGNORING_FOLDERS);
                folder
            }
            None => {
                let (repository, rules) = self.cache.above(path).unzip();
                Folder { rules: rules.unwrap_or_default(), repository, ..Folder::default() }
            }
        };
        if let Some(repository) = (!folder.is_ignored).then(|| Repository::at(path)).flatten() {
            (folder.rules, folder.repository) = (self.cache.for_repository(&repository), Some(repository));
        }
        if !folder.is_ignored {
            self.cache.add_folder(&mut folder.rules, path);
        }
        let is_output = may_be_output && (folder.is_ignored || folder.rules.ignore(&path.join("anything"), false));
        if is_output || (path != self.root && is_tool_folder(path)) {
            folder.build_folder.get_or_insert_with(|| path.into());
        }
        self.folders.entry(path.into()).or_insert(Arc::new(folder)).clone()
    }

    /// Whether it is such a file, or a folder with one in it.
    fn is_force_added(&mut self, parent: &Folder, path: &Path) -> bool {
        let Some(repository) = &parent.repository else { return false };
        let rules_changed_ns = parent.rules.changed_ns;
        let is_current = |listed: &&Arc<ForceAdded>| listed.rules_changed_ns >= rules_changed_ns;
        let listed = self.force_added.get(&repository.worktree).filter(is_current).cloned().unwrap_or_else(|| {
            let (mut known, index) = (FORCE_ADDED.lock(), Stamp::of_index(repository));
            let listed =
                known.get(&repository.worktree).filter(is_current).filter(|listed| listed.index == index).cloned();
            let list = || Arc::new(ForceAdded { files: force_added(repository), index, rules_changed_ns });
            let listed = listed.unwrap_or_else(list);
            known.insert(repository.worktree.clone(), listed.clone());
            self.force_added.insert(repository.worktree.clone(), listed.clone());
            listed
        });
        listed.files.range(path.to_owned()..).next().is_some_and(|file| file.starts_with(path))
    }
}

fn is_tool_folder(folder: &Path) -> bool {
    is_named(folder, &TOOL_FOLDERS) || is_named(folder, &SELF_IGNORING_FOLDERS)
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|listed| name == *listed))
}

/// The files that a repository tracks although its rules ignore them, as absolute paths.
fn force_added(repository: &Repository) -> BTreeSet<PathBuf> {
    let list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    let listing = Git::in_folder(&repository.worktree).run_blocking(&list, b"").unwrap_or_default();
    let names = listing.split_str("\0").filter(|name| !name.is_empty()).flat_map(|name| name.to_path());
    names.map(|name| repository.worktree.join(name)).collect()
}
