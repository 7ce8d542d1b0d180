//! The one way to run a command: with its environment, in its sandbox, under a supervisor, and with its output masked.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sprag_config::{Environment, SandboxSettings, Secrets};
use sprag_core::{CallId, Grants, Mask, SessionId, TaskSetup};
use sprag_shell::{Background, CommandResult, Credentials, Redacted, Sandbox, Shell, ShellCommand, ShellError};
use sprag_workspace::{JournalTarget, has_git_part};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

/// In the state folder: tools' settings without their credentials.
const REDACTED: &str = "redacted";

/// Runs the commands of one workspace.
pub struct Runner {
    pub(crate) shell: Arc<Shell>,
    /// A real path.
    workspace: PathBuf,
    settings: SandboxSettings,
    secrets: Secrets,
    pub(crate) env: Environment,
    /// Secrets that are known from elsewhere than the workspace.
    more_secrets: Mask,
    /// For a task: the git folder and the work tree of the user's repository.
    users_repository: Option<(PathBuf, PathBuf)>,
    gpg_agent: OnceCell<()>,
}

pub struct Script {
    pub session: SessionId,
    /// A script runs at most once under this id, and only if that was [reserved](Shell::reserve).
    pub call: CallId,
    pub text: String,
    pub directory: PathBuf,
    /// Variables to set besides.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    /// Where the fuller output goes if the report is cut.
    pub artifact: PathBuf,
    /// A folder of Sprag's own that the script may read.
    pub readable: Option<PathBuf>,
    /// Where to record what it writes.
    pub journal: Option<JournalTarget>,
}

impl Runner {
    pub fn new(
        shell: Arc<Shell>,
        workspace: &Path,
        settings: SandboxSettings,
        secrets: Secrets,
        env: &Environment,
    ) -> Self {
        Self {
            shell,
            workspace: real(workspace),
            settings,
            secrets,
            env: env.clone(),
            more_secrets: Mask::default(),
            users_repository: None,
            gpg_agent: OnceCell::new(),
        }
    }

    pub fn also_masking(self, more_secrets: Mask) -> Self {
        Self { more_secrets, ..self }
    }

    /// With a task, the repository that it was added in is read-only, whatever else is granted.
    pub fn for_task(self, task: Option<&TaskSetup>) -> Self {
        Self { users_repository: task.map(|task| (task.git_dir.clone().into(), task.work_tree.clone().into())), ..self }
    }

    pub(crate) fn is_for_task(&self) -> bool {
        self.users_repository.is_some()
    }

    /// The folders of a task's repository, as real paths. Blocks.
    pub(crate) fn users_folders(&self) -> Vec<PathBuf> {
        let Some((git_dir, work_tree)) = &self.users_repository else { return Vec::new() };
        sprag_git::folders_of(git_dir).into_iter().chain([work_tree.clone()]).collect()
    }

    /// Whether a real path is in one of those `folders`. The checkout is not, even if the repository holds the data folder.
    pub(crate) fn is_users(&self, path: &Path, folders: &[PathBuf]) -> bool {
        let in_data = |path: &Path| self.env.data_dir().is_ok_and(|folder| path.starts_with(real(&folder)));
        folders.iter().any(|folder| path.starts_with(folder) && (!in_data(path) || in_data(folder)))
    }

    /// A cluster's worker keeps the task's repository in the data folder.
    pub(crate) fn repository_within(&self, data_dir: &Path) -> Option<&Path> {
        self.users_repository.as_ref().map(|(_, work_tree)| &**work_tree).filter(|it| it.starts_with(data_dir))
    }

    /// What the settings give every command.
    pub fn usual_grants(&self) -> Grants {
        let SandboxSettings { enabled, network, .. } = self.settings;
        Grants { writable: enabled.then(Vec::new), network: network || !enabled, ..Grants::default() }
    }

    /// For a command that the user wrote and started: no sandbox, and no variable withheld but Sprag's own keys.
    pub fn user_grants(&self) -> Grants {
        let env = self.secrets.withheld().into_iter().map(Into::into).collect();
        Grants { writable: None, readable: Vec::new(), env, network: true, read_only: false }
    }

    /// Why the sandbox that the settings ask for would not protect the user's files, if it would not.
    pub fn why_unconfined(&self) -> Option<String> {
        let home = || self.holds_home().then(|| "the workspace holds your home folder".into());
        self.settings.enabled.then(|| Sandbox::problem().or_else(home))?
    }

    pub(crate) fn holds_home(&self) -> bool {
        self.home().is_some_and(|home| home.starts_with(&self.workspace))
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.env.home().map(real)
    }

    /// The credentials that are hidden from a command with the usual grants, as real paths. Blocks.
    pub(crate) fn credentials(&self) -> Vec<PathBuf> {
        let mut paths = self.credentials_with_workspace();
        paths.retain(|path| *path != self.workspace);
        paths
    }

    /// The same, even if the workspace is one of them. Blocks.
    pub(crate) fn credentials_with_workspace(&self) -> Vec<PathBuf> {
        let mut paths = self.find_credentials().paths;
        paths.retain(|path| !self.settings.readable.iter().any(|it| path.starts_with(real(it))));
        paths
    }

    fn find_credentials(&self) -> Credentials {
        Credentials::find(&self.env.iter().map(|(name, value)| (name.into(), value.into())).collect::<Vec<_>>())
    }

    /// Runs the script, or joins the run that an earlier process began, or repeats the report of one that is over.
    pub async fn run(
        &self,
        script: Script,
        grants: &Grants,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<CommandResult, ShellError> {
        self.shell.run(self.confine(script, grants).await, on_output, cancel).await
    }

    /// As `run`, but returns `None` once the script has gone to the `background`.
    pub(crate) async fn run_or_leave(
        &self,
        script: Script,
        grants: &Grants,
        background: Option<Background>,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<Option<CommandResult>, ShellError> {
        self.shell.run_or_leave(self.confine(script, grants).await, background, on_output, cancel).await
    }

    pub(crate) async fn confine(&self, script: Script, grants: &Grants) -> ShellCommand {
        let (mut env, mut sandbox) = self.prepare(grants);
        env.extend(script.env);
        if let Some(sandbox) = &mut sandbox {
            sandbox.readable.extend(script.readable);
            self.gpg_agent.get_or_init(|| sprag_shell::start_gpg_agent(&env)).await;
        }
        let Script { session, call, text, directory, timeout, artifact, journal, .. } = script;
        let mask = self.secrets.mask_after_shortage(&self.workspace).await.with(&self.more_secrets);
        ShellCommand {
            session,
            call,
            script: text,
            directory,
            env,
            mask,
            timeout,
            artifact,
            sandbox,
            journal,
            detaches: false,
        }
    }

    /// The words to put before a program that needs no supervisor, so that it runs in the sandbox. Blocks.
    pub(crate) fn confinement(&self, grants: &Grants) -> io::Result<Vec<OsString>> {
        self.prepare(grants).1.map_or(Ok(Vec::new()), |sandbox| self.shell.confinement(&sandbox))
    }

    fn prepare(&self, grants: &Grants) -> (Vec<(String, String)>, Option<Sandbox>) {
        let mut env = self.secrets.command_env(&grants.env);
        let Some(writable) = &grants.writable else { return (env, (!grants.network).then(Sandbox::offline)) };
        let mut sandbox = Sandbox { network: grants.network, ..Sandbox::around(&self.workspace, &env) };

        let mut writable: Vec<_> = writable.iter().map(PathBuf::from).chain(self.settings.writable.clone()).collect();
        if self.is_for_task() {
            sandbox.read_only = self.users_folders();
            let is_socket = |path: &Path| path.metadata().is_ok_and(|it| it.file_type().is_socket());
            writable.retain(|path| is_socket(path) || !self.is_users(&real(path), &sandbox.read_only));
        }
        writable.iter().for_each(|path| sandbox.allow_writing(path));
        if grants.read_only {
            sandbox.forbid_writing();
        }
        let is_own = |path: &&PathBuf| sandbox.readable.iter().any(|own| path.starts_with(own));
        if writable.iter().filter(is_own).any(|path| has_git_part(path)) {
            sandbox.git_guard = None;
        }

        // Sprag's own folders stay hidden unless a granted path lies inside them. A credential is also revealed by
        // granting a folder that holds it.
        let own = [self.env.data_dir(), self.env.state_dir()];
        sandbox.hidden.extend(own.iter().flatten().flat_map(|folder| folder.canonicalize()));
        let checkout = sprag_git::worktree_of(&self.workspace).unwrap_or(&self.workspace);
        if sandbox.hidden.iter().any(|folder| checkout != folder && checkout.starts_with(folder)) {
            // The workspace may be a folder within it.
            sandbox.readable.push(checkout.into());
            sandbox.allow_borrowed_objects(checkout);
            // A command can rewrite the list of those, and name another task's.
            if let Some(own) = checkout.parent().filter(|_| self.is_for_task()) {
                let is_hidden = |path: &Path| sandbox.hidden.iter().any(|folder| path.starts_with(folder));
                sandbox.readable.retain(|path| path.starts_with(own) || !is_hidden(path));
                sandbox
                    .readable
                    .extend(sandbox.hidden.iter().filter_map(|it| self.repository_within(it)).map(Into::into));
            }
        }
        let Credentials { paths, redacted } = self.find_credentials();
        let readable: Vec<_> =
            grants.readable.iter().map(PathBuf::from).chain(self.settings.readable.iter().map(|it| real(it))).collect();
        sandbox.hidden.extend(paths.into_iter().filter(|path| !readable.iter().any(|it| path.starts_with(it))));
        // Links are not resolved here, because a command may have made one that leads into a hidden place.
        let named = readable.iter().chain(&writable).map(|path| path.components().collect::<PathBuf>());
        let named: Vec<_> = named.filter(|path| sandbox.hides(path)).collect();
        sandbox.readable.extend(named);

        for file in redacted {
            if let Some(copy) = sandbox.hides(&file.original).then(|| self.keep_copy(&file)).flatten() {
                env.retain(|(name, _)| !name.eq_ignore_ascii_case(file.variable));
                env.push((file.variable.into(), copy.to_string_lossy().into_owned()));
                sandbox.readable.push(copy);
            }
        }
        (env, Some(sandbox))
    }

    /// Named by its contents, so that a running command's copy is never replaced.
    fn keep_copy(&self, file: &Redacted) -> Option<PathBuf> {
        let name = sprag_core::ContentId::of(file.text.as_bytes()).0;
        let path = self.env.state_dir().ok()?.join(REDACTED).join(name);
        path.canonicalize()
            .or_else(|_| sprag_config::write_privately(&path, file.text.as_bytes()).and_then(|()| path.canonicalize()))
            .ok()
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
