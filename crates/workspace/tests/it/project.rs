//! A scratch project with a workspace open on it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use bstr::BString;
use sprag_core::{Change, Version};
use sprag_workspace::{
    EditError, Effects, Entry, Patch, Plan, Reversal, SeenFiles, Unattributed, UndoError, Workspace,
};
use tempfile::TempDir;

pub(crate) struct Project {
    pub(crate) workspace: Workspace,
    pub(crate) root: PathBuf,
    pub(crate) data: PathBuf,
    _scratch: TempDir,
}

pub(crate) type Tree = BTreeMap<PathBuf, (u32, BString)>;

impl Project {
    /// `setup` is a script, run in the root.
    pub(crate) fn new(setup: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let [root, data] = ["root", "data"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        fs::create_dir(&root).unwrap();
        let project = Self { workspace: Workspace::open(&root, &data).unwrap(), root, data, _scratch: scratch };
        project.sh(setup);
        project
    }

    pub(crate) fn with_file(bytes: &[u8]) -> Self {
        let project = Self::new("");
        project.write("f", bytes);
        project
    }

    pub(crate) fn reopen(&self) -> Workspace {
        Workspace::open(&self.root, &self.data).unwrap()
    }

    /// Scripts may call `commit`, which makes the folder a repository if need be and commits everything.
    pub(crate) fn sh(&self, script: &str) {
        let prelude = "git() { command git -c user.name=t -c user.email=t@example.com -c gc.auto=0 \
                       -c maintenance.auto=false \"$@\"; }
                       commit() { git init -q . && git add -A && git commit -qm c; }";
        let mut command = Command::new("sh");
        command.arg("-ec").arg(format!("{prelude}\n{script}")).current_dir(&self.root);
        let output = command.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> BString {
        fs::read(self.path(name)).unwrap().into()
    }

    pub(crate) fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o7777
    }

    /// Every file and symlink, those of git included.
    pub(crate) fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        add_tree(&self.root, &mut tree);
        tree
    }

    pub(crate) fn plan_edit(&self, name: &str, old: &str, new: &str) -> Result<Plan, EditError> {
        self.workspace.plan_edit(&self.workspace.resolve(name)?, old, new, false, &SeenFiles::new())
    }

    pub(crate) fn plan_write(&self, name: &str, content: &str) -> Result<Plan, EditError> {
        self.workspace.plan_write(&self.workspace.resolve(name)?, content, &SeenFiles::new())
    }

    pub(crate) fn plan_patch(&self, body: &str) -> Result<Plan, EditError> {
        self.workspace.plan_patch(&Patch::parse(&format!("*** Begin Patch\n{body}\n*** End Patch"))?, &SeenFiles::new())
    }

    pub(crate) fn apply(&self, plan: Result<Plan, EditError>) -> Vec<Change> {
        let changes = plan.unwrap().changes;
        self.workspace.apply(&changes).unwrap();
        changes
    }

    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) -> Vec<Change> {
        self.apply(self.plan_edit(name, old, new))
    }

    /// Runs a script as the agent's command.
    pub(crate) fn command(&self, script: &str) -> Vec<Change> {
        let mark = self.workspace.mark().unwrap();
        self.sh(script);
        self.workspace.changes_since(&mark, SystemTime::now()).unwrap()
    }

    pub(crate) fn plan_undo(&self, batches: &[&[Change]]) -> Result<Reversal, UndoError> {
        let entries = batches.concat().into_iter().map(|change| Entry::new(change, Default::default())).collect();
        self.workspace.plan_reverse(&Effects { entries, ..Effects::default() }, Unattributed::Leave)
    }

    pub(crate) fn undo(&self, batches: &[&[Change]]) -> Result<Vec<Change>, UndoError> {
        let changes = self.plan_undo(batches)?.changes;
        self.workspace.apply(&changes).unwrap();
        Ok(changes)
    }

    /// The time by the file system's clock.
    pub(crate) fn clock(&self) -> SystemTime {
        tempfile::tempfile_in(&self.data).unwrap().metadata().unwrap().modified().unwrap()
    }

    /// Waits until the file system's clock has moved on.
    pub(crate) fn tick(&self) {
        let start = self.clock();
        while self.clock() == start {}
    }

    /// The files in a folder of the data folder, except locks.
    pub(crate) fn kept(&self, folder: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.data.join(folder)).into_iter().flatten().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_none_or(|kind| kind != "lock")).collect()
    }
}

fn add_tree(folder: &Path, tree: &mut Tree) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() {
            add_tree(&path, tree);
        } else {
            let link = fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes());
            let bytes = link.or_else(|_| fs::read(&path)).unwrap();
            tree.insert(path, (metadata.permissions().mode(), bytes.into()));
        }
    }
}

/// Such as `+new -gone ~changed`.
pub(crate) fn summary(changes: &[Change]) -> String {
    let sign = |change: &Change| match (&change.before, &change.after) {
        (Version::Absent, _) => '+',
        (_, Version::Absent) => '-',
        _ => '~',
    };
    changes.iter().map(|change| format!("{}{}", sign(change), change.path)).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &str) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(words), "{message:?} should say {words:?}");
}
