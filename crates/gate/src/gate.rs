//! A repository's gate: finding it, making it and removing it.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sprag_core::ProjectId;
use sprag_engine::Environment;
use sprag_git::{Git, is_hook_variable, short};

use crate::error::refuse;
use crate::{Error, Run, folder};

pub(crate) const REMOTE: &str = "sprag";
/// In the user's repository, an alias of origin's default branch. Before a push, Git LFS uploads the contents of every
/// commit that no such ref of the remote has, and refuses the push if the clone lacks one, as it does most old versions.
const ORIGIN_ALIAS: &str = "refs/remotes/sprag/origin";
const REPOSITORY: &str = "repo.git";
/// Names the user's repository, in the gate's own git settings.
const USER_GIT_DIR_KEY: &str = "sprag.home";
/// Set for everything that a run starts.
pub(crate) const RUN_VARIABLE: &str = "SPRAG_GATE_RUN";
/// The first with the `proc-receive` hook.
pub const OLDEST_GIT: (u32, u32) = (2, 31);
/// Enough for a first fetch of a large repository.
pub(crate) const GIT_TIMEOUT: Duration = Duration::from_mins(30);

#[derive(Clone)]
pub struct Gate {
    /// Holds the bare repository and the runs.
    pub(crate) root: PathBuf,
    pub(crate) env: Environment,
    /// In the bare repository.
    pub(crate) git: Git,
}

impl Gate {
    /// The gate of the repository that holds `directory`.
    pub async fn of(directory: &Path, env: &Environment) -> Result<Self, Error> {
        let remote = remote_of(&user_git(directory, env)).await?;
        match remote.as_deref().and_then(root_of).filter(|root| root.join(REPOSITORY).is_dir()) {
            Some(root) => Ok(Self::at(root, env)),
            None => refuse("there is no gate here; run `sprag gate init` in the repository"),
        }
    }

    /// The gates of all repositories.
    pub fn all(env: &Environment) -> Vec<Self> {
        let roots = env.data_dir().into_iter().flat_map(|data| data.join("gates").read_dir()).flatten().flatten();
        roots.map(|root| Self::at(&root.path(), env)).collect()
    }

    /// The gate in this folder.
    pub fn at(root: &Path, env: &Environment) -> Self {
        // The worker and its commands must not inherit what git gives its hook.
        let env = env.iter().chain(env.trust_variable()).filter(|(name, _)| !is_hook_variable(name)).collect();
        let git = git_in(root, &env).with_network().with_env("GIT_DIR", root.join(REPOSITORY));
        Self { root: root.into(), git, env }
    }

    /// Makes the gate, or mends it after the repository or the program has moved.
    pub async fn init(directory: &Path, env: &Environment) -> Result<Self, Error> {
        let user = user_git(directory, env);
        check_version(&user).await?;
        let user_git_dir = user.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;
        if user.query(&["config", "--get", "remote.origin.url"]).await?.is_none() {
            return refuse("the gate delivers to the remote `origin`; add it with `git remote add origin URL`");
        }
        let fresh = env.data_dir()?.join("gates").join(ProjectId::of(&user_git_dir).as_str());
        let gate = match remote_of(&user).await?.as_deref().map(root_of) {
            Some(None) => return refuse("the remote `sprag` is not a gate; rename it with `git remote rename`"),
            Some(Some(root)) if Self::at(root, env).belongs_to(&user_git_dir).await => Self::at(root, env),
            _ => Self::at(&fresh, env),
        };
        gate.refuse_nesting()?;
        gate.build(&user_git_dir, &user.run(&["rev-parse", "--show-object-format"]).await?).await?;
        user.run(&["config", &format!("remote.{REMOTE}.url"), &gate.repository().to_string_lossy()]).await?;
        user.run(&["config", &format!("remote.{REMOTE}.skipFetchAll"), "true"]).await?;
        if Path::new(&user_git_dir).join("lfs").is_dir() {
            add_origin_alias(&user).await?;
        }
        Ok(gate)
    }

    async fn build(&self, user_git_dir: &str, object_format: &str) -> Result<(), Error> {
        let hooks = self.repository().join("hooks");
        for folder in [&hooks, &self.root.join("runs")] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::file(folder))?;
        }
        self.git.run(&["init", "--quiet", "--bare", "--template=", "--object-format", object_format]).await?;
        for (key, value) in [
            (USER_GIT_DIR_KEY, user_git_dir),
            ("core.hooksPath", &hooks.to_string_lossy()),
            ("core.fsync", "objects,reference"),
            ("receive.procReceiveRefs", "refs"),
            ("receive.advertisePushOptions", "true"),
            ("receive.shallowUpdate", "true"),
            ("receive.hideRefs", "refs/runs"),
            // One pack for each push needs one sync.
            ("receive.unpackLimit", "1"),
            ("remote.origin.tagOpt", "--no-tags"),
        ] {
            self.git.run(&["config", key, value]).await?;
        }
        if Path::new(user_git_dir).join("shallow").exists() {
            // Otherwise the first push would be refused, as it is whenever `learn_shallow_roots` finds new ones.
            let branches = "+refs/heads/*:refs/runs/shallow/*";
            self.git
                .run(&["fetch", "--quiet", "--no-tags", "--prune", "--update-shallow", user_git_dir, branches])
                .await?;
        }
        let program = std::env::current_exe().map_err(Error::file("this program"))?;
        let program = program.to_string_lossy().replace('\'', r"'\''");
        let script =
            format!("#!/bin/sh\nsprag='{program}'\n[ -x \"$sprag\" ] || sprag=sprag\nexec \"$sprag\" gate receive\n");
        let hook = hooks.join("proc-receive");
        folder::replace(&hook, script.as_bytes())?;
        fs::set_permissions(&hook, fs::Permissions::from_mode(0o700)).map_err(Error::file(hook))
    }

    /// Ends its runs and removes it. Returns the refs of the user's repository that now hold undelivered fixes.
    pub async fn eject(self, directory: &Path) -> Result<Vec<String>, Error> {
        self.refuse_nesting()?;
        let (user, mut kept) = (user_git(directory, &self.env), Vec::new());
        let user_git_dir = user.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;
        if self.belongs_to(&user_git_dir).await {
            // Nobody can tell whether a damaged run holds fixes.
            self.check_after(0)?;
            for run in self.runs()? {
                let run = if run.state.is_over() { run } else { self.cancel(run.id, "the gate was ejected").await? };
                if run.has_stranded_fixes() {
                    kept.push(self.fetch_into(&user, &run).await?);
                }
                self.wait_for_claim(run.id).await?;
            }
            sprag_git::remove_all(&self.root)?;
        }
        user.run(&["update-ref", "--no-deref", "-d", ORIGIN_ALIAS]).await?;
        user.run(&["remote", "remove", REMOTE]).await?;
        Ok(kept)
    }

    /// Fetches a run's head into the user's repository, and returns the ref that holds it there.
    pub(crate) async fn fetch_into(&self, user: &Git, run: &Run) -> Result<String, Error> {
        let name = format!("refs/sprag/runs/{}-{}", run.id, short(&run.head));
        user.fetch(&self.repository().to_string_lossy(), &format!("+{}:{name}", run.head)).await?;
        Ok(name)
    }

    pub(crate) fn repository(&self) -> PathBuf {
        self.root.join(REPOSITORY)
    }

    /// The git folder of the user's repository.
    pub async fn user_git_dir(&self) -> Result<PathBuf, Error> {
        Ok(self.git.run(&["config", "--local", USER_GIT_DIR_KEY]).await?.into())
    }

    /// A repository that has moved keeps its gate. A copy gets its own, and must not take the original's with it.
    async fn belongs_to(&self, user_git_dir: &str) -> bool {
        self.user_git_dir().await.is_ok_and(|owner| owner == Path::new(user_git_dir) || !owner.exists())
    }

    /// Notes where a shallow clone's history ends, and returns whether that was not known yet. Git leaves it undone for a push that
    /// a hook takes over, and then aborts if the hook accepts the push.
    pub(crate) async fn learn_shallow_roots(&self) -> Result<bool, Error> {
        let Ok(theirs) = fs::read_to_string(self.user_git_dir().await?.join("shallow")) else { return Ok(false) };
        let path = self.repository().join("shallow");
        let (ours, mut added) = (fs::read_to_string(&path).unwrap_or_default(), String::new());
        for root in theirs.lines().filter(|root| !ours.contains(root)) {
            added.extend(self.git.commit_of(root).await?.map(|root| root + "\n"));
        }
        if added.is_empty() { Ok(false) } else { folder::replace(&path, (ours + &added).as_bytes()).map(|()| true) }
    }

    /// A step must not push to a gate or answer a run, since it could then approve its own work.
    pub(crate) fn refuse_nesting(&self) -> Result<(), Error> {
        let pid_of = |id| fs::read_to_string(self.folder(id).pid_path()).ok()?.parse::<u32>().ok();
        let workers: Vec<_> = self.ids().unwrap_or_default().into_iter().filter_map(pid_of).collect();
        let mut ancestors = std::iter::successors(Some(std::process::id()), |pid| parent_of(*pid));
        if self.env.get(RUN_VARIABLE).is_some() || ancestors.any(|pid| workers.contains(&pid) && is_worker(pid)) {
            return refuse("a step of a gate run cannot control a gate or push to one; finish the step instead");
        }
        Ok(())
    }
}

/// The branch that is checked out in `directory`.
pub async fn current_branch(directory: &Path, env: &Environment) -> Result<Option<String>, Error> {
    let head = user_git(directory, env).query(&["symbolic-ref", "--quiet", "HEAD"]).await?;
    Ok(head.and_then(|head| head.strip_prefix("refs/heads/").map(Into::into)))
}

/// The gate reaches origin and signs its commits as the user would, so its git has their credentials.
pub(crate) fn git_in(folder: &Path, env: &Environment) -> Git {
    Git::new(folder, env.iter()).with_credentials().with_timeout(GIT_TIMEOUT)
}

/// For the `gate` commands that the user types in their repository.
pub(crate) fn user_git(directory: &Path, env: &Environment) -> Git {
    // In a hook these name the gate's repository, so the runner drops them. Here the user has set them.
    let located = ["GIT_DIR", "GIT_WORK_TREE"].into_iter().filter_map(|name| Some((name, env.get(name)?)));
    located.fold(git_in(directory, env).on_users_behalf(), |git, (name, value)| git.with_env(name, value))
}

/// Only a clone is sure to have `origin/HEAD`.
async fn add_origin_alias(user: &Git) -> Result<(), Error> {
    for name in ["HEAD", "main", "master"].map(|name| format!("refs/remotes/origin/{name}")) {
        if user.commit_of(&name).await?.is_some() {
            return Ok(user.run(&["symbolic-ref", ORIGIN_ALIAS, &name]).await.map(drop)?);
        }
    }
    Ok(())
}

async fn remote_of(user: &Git) -> Result<Option<PathBuf>, Error> {
    Ok(user.query(&["config", "--get", &format!("remote.{REMOTE}.url")]).await?.map(Into::into))
}

fn root_of(remote: &Path) -> Option<&Path> {
    remote.parent().filter(|root| remote.ends_with(REPOSITORY) && root.parent().is_some_and(|it| it.ends_with("gates")))
}

async fn check_version(git: &Git) -> Result<(), Error> {
    let version = git.run(&["--version"]).await?;
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|found| found < OLDEST_GIT) {
        return refuse(format!("the gate needs git {}.{} or later, and this is {version}", OLDEST_GIT.0, OLDEST_GIT.1));
    }
    Ok(())
}

/// Known on Linux only. Elsewhere the variable is the only sign of nesting.
fn parent_of(pid: u32) -> Option<u32> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

/// A dead worker's id may have gone to another process.
fn is_worker(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("\0gate\0work\0"))
}
