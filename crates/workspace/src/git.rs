//! Finds a folder's checkout, and runs git in it without letting the repository choose a program.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bstr::ByteSlice;

use crate::rules::read_small;
use crate::stamp::Stamp;

/// A git that takes longer over one question is killed, and counts as having no answer.
const MAX_GIT_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkout {
    pub(crate) top: PathBuf,
    pub(crate) git_dir: PathBuf,
}

impl Checkout {
    /// The checkout whose top is `folder`. In a linked worktree or a submodule, `.git` is a file that names the folder.
    pub(crate) fn at(folder: &Path) -> Option<Self> {
        let dot_git = folder.join(".git");
        let git_dir = if dot_git.is_dir() { dot_git } else { folder.join(named_path(&dot_git, "gitdir:")?) };
        Some(Self {
            top: folder.to_owned(),
            git_dir: git_dir.canonicalize().ok().filter(|path| path.to_str().is_some())?,
        })
    }

    /// Where the objects and the ignore rules that worktrees share are.
    pub(crate) fn common_dir(&self) -> PathBuf {
        let shared = named_path(&self.git_dir.join("commondir"), "").map(|path| self.git_dir.join(path));
        shared.and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| self.git_dir.clone())
    }

    pub(crate) fn index_stamp(&self) -> Option<Stamp> {
        rustix::fs::stat(self.git_dir.join("index")).ok().as_ref().map(Stamp::of)
    }
}

fn named_path(file: &Path, label: &str) -> Option<String> {
    Some(String::from_utf8(read_small(file)?).ok()?.strip_prefix(label)?.trim().to_owned())
}

/// The files that a checkout tracks although its rules ignore them, as absolute paths.
pub(crate) fn force_added(checkout: &Checkout) -> BTreeSet<PathBuf> {
    let listing = Git::start(&checkout.top, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
    let listing = listing.and_then(|mut git| git.finish()).unwrap_or_default();
    listing
        .split_str("\0")
        .filter(|name| !name.is_empty())
        .flat_map(|name| name.to_path())
        .map(|name| checkout.top.join(name))
        .collect()
}

pub(crate) struct Git {
    pub(crate) child: Child,
    output: BufReader<ChildStdout>,
}

impl Git {
    pub(crate) fn start(folder: &Path, arguments: &[&str]) -> Option<Self> {
        let mut command = Command::new("git");
        command
            .arg("-C")
            .arg(folder)
            .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "--no-replace-objects"])
            .args(arguments);
        // Sprag may itself be running in a git hook.
        for name in ["DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "LITERAL_PATHSPECS"] {
            command.env_remove(format!("GIT_{name}"));
        }
        command.envs(std::env::var("PATH").map(|path| ("PATH", sprag_core::absolute_search_path(&path))));
        // A partial clone must not fetch what it lacks.
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
        // In its own group it survives the Ctrl-C after which we ask what the cancelled command changed.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok()?;
        let output = BufReader::new(child.stdout.take()?);
        Some(Self { child, output })
    }

    /// Killing git ends its output, and so ends `read`.
    pub(crate) fn within_deadline<T>(&mut self, read: impl FnOnce(&mut BufReader<ChildStdout>) -> T) -> T {
        let Self { child, output } = self;
        std::thread::scope(|scope| {
            let (_reading, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                if done.recv_timeout(MAX_GIT_WAIT) == Err(RecvTimeoutError::Timeout) {
                    _ = child.kill();
                }
            });
            read(output)
        })
    }

    /// The whole output, if git succeeds.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.within_deadline(|output| output.read_to_end(&mut bytes)).ok()?;
        self.child.wait().ok()?.success().then_some(bytes)
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
