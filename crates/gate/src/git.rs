//! Runs the git program in one repository, with nobody at the keyboard.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sprag_core::absolute_search_path;
use sprag_engine::Environment;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStdout, Command};

use crate::Error;

/// Enough for a first fetch of a large repository.
pub(crate) const TIMEOUT: Duration = Duration::from_mins(30);
/// Enough for the names of half a million files.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// Git sets these for a hook. Left in place, they would aim every later command at the gate's repository.
const HOOK_VARIABLES: [&str; 11] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_NAMESPACE",
    "GIT_PROTOCOL",
];

/// A commit's full id.
pub type Commit = String;

pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

pub(crate) fn outside_hook(env: &Environment) -> Environment {
    env.iter()
        .chain(env.trust_variable())
        .filter(|(name, _)| !HOOK_VARIABLES.contains(name) && !name.starts_with("GIT_PUSH_"))
        .collect()
}

#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    env: Vec<(String, String)>,
    /// Every command gets this as its empty input, and so keeps it locked even if it outlives this process.
    pub(crate) lock: Option<Arc<File>>,
}

impl Git {
    pub(crate) fn new(folder: &Path, env: &Environment) -> Self {
        let path = env.get("PATH").map(|path| ("PATH".into(), absolute_search_path(path)));
        let env = env.iter().map(|(name, it)| (name.into(), it.into())).chain(path).collect();
        let git = Self { folder: folder.into(), env, lock: None };
        git.with("GIT_TERMINAL_PROMPT", "0").with("GIT_EDITOR", "true").with("GIT_LFS_SKIP_SMUDGE", "1")
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub(crate) fn holding(self, lock: Option<Arc<File>>) -> Self {
        Self { lock, ..self }
    }

    pub(crate) fn with(mut self, variable: &str, value: impl Into<String>) -> Self {
        self.env.push((variable.into(), value.into()));
        self
    }

    /// Through variables, because a setting may hold a token, and anyone can list a process's arguments.
    pub(crate) fn configured(self, key: &str, value: &str) -> Self {
        let count = self.env.iter().rfind(|(name, _)| name == "GIT_CONFIG_COUNT");
        let count: usize = count.and_then(|(_, count)| count.parse().ok()).unwrap_or(0);
        self.with(&format!("GIT_CONFIG_KEY_{count}"), key)
            .with(&format!("GIT_CONFIG_VALUE_{count}"), value)
            .with("GIT_CONFIG_COUNT", (count + 1).to_string())
    }

    /// Its output, without the last newline.
    pub(crate) async fn run(&self, args: &[&str]) -> Result<String, Error> {
        let (code, output, complaint) = self.attempt(args, read).await?;
        if code == Some(0) { Ok(output) } else { Err(failure(args, complaint + &output)) }
    }

    /// What `take` makes of its output.
    pub(crate) async fn run_into<T, F>(&self, args: &[&str], take: impl FnOnce(ChildStdout) -> F) -> Result<T, Error>
    where
        F: Future<Output = io::Result<T>>,
    {
        let (code, output, complaint) = self.attempt(args, take).await?;
        if code == Some(0) { Ok(output) } else { Err(failure(args, complaint)) }
    }

    /// For a command that answers "no" with exit code 1.
    pub(crate) async fn ask(&self, args: &[&str]) -> Result<Option<String>, Error> {
        match self.attempt(args, read).await? {
            (Some(0), output, _) => Ok(Some(output)),
            (Some(1), ..) => Ok(None),
            (_, _, complaint) => Err(failure(args, complaint)),
        }
    }

    pub(crate) async fn lines(&self, args: &[&str]) -> Result<Vec<String>, Error> {
        Ok(self.run(args).await?.lines().map(Into::into).collect())
    }

    /// For a command that is given `-z`.
    pub(crate) async fn entries(&self, args: &[&str]) -> Result<Vec<String>, Error> {
        Ok(self.run(args).await?.split_terminator('\0').map(Into::into).collect())
    }

    pub(crate) async fn commit_of(&self, name: &str) -> Result<Option<Commit>, Error> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).await
    }

    /// A commit counts as its own ancestor.
    pub(crate) async fn is_ancestor(&self, ancestor: &str, of: &str) -> Result<bool, Error> {
        Ok(ancestor == of || self.ask(&["merge-base", "--is-ancestor", ancestor, of]).await?.is_some())
    }

    /// Oldest first.
    pub(crate) async fn commits(&self, range: &[&str], without: &[&str]) -> Result<Vec<Commit>, Error> {
        self.lines(&[&["rev-list", "--topo-order", "--reverse"], range, &["--not"], without, &["--"]].concat()).await
    }

    /// The files that differ. A renamed file counts under both names.
    pub(crate) async fn differing(&self, from: &str, to: &str) -> Result<Vec<String>, Error> {
        self.entries(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]).await
    }

    /// Fetches by name or id, and touches no ref but the one that `refspec` names.
    pub(crate) async fn fetch(&self, from: &str, refspec: &str) -> Result<(), Error> {
        let flags = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        self.run(&[&flags[..], &["--no-auto-gc", "--refmap=", "--", from, refspec]].concat()).await.map(drop)
    }

    async fn attempt<T, F: Future<Output = io::Result<T>>>(
        &self,
        args: &[&str],
        take: impl FnOnce(ChildStdout) -> F,
    ) -> Result<(Option<i32>, T, String), Error> {
        let mut git = Command::new("git");
        git.args(args).current_dir(&self.folder).env_clear().envs(self.env.iter().cloned());
        let cannot_run = |error| failure(args, format!("cannot run it in {}: {error}", self.folder.display()));
        let input = self.lock.as_deref().map(File::try_clone).transpose().map_err(cannot_run)?;
        git.stdin(input.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut git = git.kill_on_drop(true).spawn().map_err(cannot_run)?;
        let (stdout, stderr) = git.stdout.take().zip(git.stderr.take()).expect("both are piped");
        let finish = async { tokio::try_join!(take(stdout), read(stderr), git.wait()) };
        let (output, complaint, status) = tokio::time::timeout(TIMEOUT, finish)
            .await
            .map_err(|_| failure(args, format!("it took over {} minutes", TIMEOUT.as_secs() / 60)))?
            .map_err(|error| failure(args, error.to_string()))?;
        Ok((status.code(), output, complaint + "\n"))
    }
}

/// Without the last newline.
async fn read(pipe: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    if pipe.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed over {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned())
}

fn failure(args: &[&str], message: String) -> Error {
    Error::Git {
        command: args.first().copied().unwrap_or_default().into(),
        message: format!("{:.2000}", message.trim()),
    }
}
