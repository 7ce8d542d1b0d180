//! A scratch home, a git repository and a scripted model, and the binary run among them.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::client::Client;
use crate::model::{Model, Step};

pub(crate) const API_KEY: &str = "sk-test-90d1c4e7b2a8";
/// Only a broken product waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct World {
    pub(crate) model: Model,
    pub(crate) settings: Value,
    pub(crate) env: Vec<(&'static str, String)>,
    pub(crate) root: PathBuf,
    pub(crate) repo: PathBuf,
    _scratch: TempDir,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) async fn until<T>(what: &str, mut find: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = find().await {
            return found;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub(crate) async fn finish(child: Child) -> Ran {
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
}

impl World {
    pub(crate) async fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (home, repo) = (root.join("home"), root.join("repo"));
        std::fs::create_dir(&home).unwrap();
        let model = Model::start().await;
        let options = json!({"baseURL": model.url, "apiKey": "{env:LOCAL_KEY}"});
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}});
        let env = vec![
            ("HOME", home.display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("LOCAL_KEY", API_KEY.into()),
        ];
        let settings = json!({"model": "local/m", "provider": {"local": provider}});
        let world = Self { model, settings, env, root, repo, _scratch: scratch };
        world.put("README.md", "hello\n");
        world.git(&["init", "-q", "-b", "main"]);
        world.commit();
        world
    }

    pub(crate) fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn file(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.repo.join(path)).ok()
    }

    pub(crate) async fn wait_for_file(&self, path: &str) -> String {
        until(path, async || self.file(path).filter(|text| !text.is_empty())).await
    }

    /// Waits until the process whose id is in this file has ended.
    pub(crate) async fn wait_for_death(&self, pid_file: &str) {
        let pid = self.wait_for_file(pid_file).await;
        let state =
            || std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        until("the process ends", async || matches!(state().trim_ascii().first(), None | Some(b'Z')).then_some(()))
            .await;
    }

    pub(crate) fn git(&self, args: &[&str]) -> String {
        let mut git = std::process::Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args);
        let output = git.current_dir(&self.repo).env_clear().envs(self.env.clone()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "add files"]);
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        self.command_after("", args)
    }

    /// Runs `prelude`, if there is one, in a shell that then becomes the binary.
    pub(crate) fn command_after(&self, prelude: &str, args: &[&str]) -> Command {
        let mut command = Command::new(if prelude.is_empty() { env!("CARGO_BIN_EXE_sprag") } else { "sh" });
        if !prelude.is_empty() {
            command.args(["-c", &format!(r#"{prelude} && exec "$0" "$@""#), env!("CARGO_BIN_EXE_sprag")]);
        }
        command.args(args).current_dir(&self.repo).env_clear().envs(self.env.clone());
        command.env("OPENCODE_CONFIG_CONTENT", self.settings.to_string());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub(crate) async fn sprag(&self, args: &[&str]) -> Ran {
        finish(self.command(args).spawn().unwrap()).await
    }

    pub(crate) async fn trust(&self) {
        let ran = self.sprag(&["trust", "--yes"]).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    }

    /// Plays the steps with `sprag run`, and returns the results that the model saw.
    pub(crate) async fn play(&self, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        let ran = self.sprag(&["run", &self.model.script(steps)]).await;
        assert_eq!((ran.code, &*ran.stdout), (0, "end\n"), "{ran:?}");
        self.model.results()
    }

    pub(crate) async fn serve(&self) -> Client {
        self.serve_after("").await
    }

    pub(crate) async fn serve_after(&self, prelude: &str) -> Client {
        self.connect(self.command_after(prelude, &["serve", "--port", "0"]).stderr(Stdio::inherit())).await
    }

    /// Starts a server, and waits for its address.
    pub(crate) async fn connect(&self, serve: &mut Command) -> Client {
        let mut child = serve.spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        Client::new(child, line.rsplit(' ').next().unwrap(), &self.repo)
    }

    /// SIGKILL, and a new server.
    pub(crate) async fn restart(&self, mut client: Client) -> Client {
        client.server.kill().await.unwrap();
        self.serve().await
    }
}
