//! A scratch folder with a shell in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use sprag_core::SessionId;
use sprag_shell::{CommandResult, Shell, ShellCommand, ShellError};
use tokio_util::sync::CancellationToken;

/// No test comes near this unless it hangs.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct World {
    pub(crate) root: PathBuf,
    pub(crate) shell: Shell,
    pub(crate) session: SessionId,
    pub(crate) cancel: CancellationToken,
}

impl World {
    pub(crate) fn play(test: impl AsyncFnOnce(&World)) {
        let root = tempfile::tempdir().unwrap();
        Self::play_in(root.path(), test);
    }

    pub(crate) fn play_in(root: &Path, test: impl AsyncFnOnce(&World)) {
        let world = Self::at(root);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            tokio::time::timeout(PATIENCE, test(&world)).await.unwrap();
            world.shell.end_processes(std::slice::from_ref(&world.session)).await;
        });
    }

    /// The same folder, as the next engine finds it.
    pub(crate) fn at(root: &Path) -> Self {
        let shell = Shell::new(root.join("spool"), Shell::this_program());
        Self { root: root.into(), shell, session: "ses_1".parse().unwrap(), cancel: CancellationToken::new() }
    }

    /// The same script is the same call.
    pub(crate) fn command(&self, script: &str) -> ShellCommand {
        let call =
            std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), script);
        ShellCommand {
            session: self.session.clone(),
            call: format!("call.{call}").parse().unwrap(),
            script: script.into(),
            directory: self.root.clone(),
            env: vec![("PATH".into(), std::env::var("PATH").unwrap())],
            mask: Default::default(),
            timeout: PATIENCE,
            artifact: self.root.join("artifacts/of/output"),
            sandbox: None,
            journal: None,
            detaches: false,
        }
    }

    pub(crate) async fn reserved(&self, command: ShellCommand) -> ShellCommand {
        self.shell.reserve(&command.session, &command.call).await.unwrap();
        command
    }

    pub(crate) async fn try_run(&self, command: ShellCommand) -> Result<CommandResult, ShellError> {
        self.shell.run(self.reserved(command).await, &mut |_| {}, &self.cancel).await
    }

    pub(crate) async fn run(&self, script: &str) -> CommandResult {
        self.try_run(self.command(script)).await.unwrap()
    }

    /// Starts a script and walks away once it has written a line to `file`.
    pub(crate) async fn leave_running(&self, command: ShellCommand, file: &str) {
        tokio::select! {
            report = self.try_run(command) => panic!("it ended first: {report:?}"),
            _ = self.line_in(file) => {}
        }
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.root.join(file)).unwrap_or_default()
    }

    pub(crate) fn touch(&self, file: &str) {
        fs::write(self.root.join(file), "").unwrap();
    }

    pub(crate) async fn line_in(&self, file: &str) -> String {
        until(|| self.read(file).ends_with('\n')).await;
        self.read(file)
    }

    /// Whether any process whose id is in `file` exists, even as a zombie.
    pub(crate) fn any_exists(&self, file: &str) -> bool {
        let pids = self.read(file);
        assert!(!pids.is_empty(), "{file} names no process");
        pids.split_whitespace().any(|pid| test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok())
    }

    pub(crate) fn spooled(&self) -> Vec<PathBuf> {
        fs::read_dir(self.root.join("spool")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
