//! The demo's `sprag serve`, as a child process.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, ensure};
use serde_json::Value;
use sprag_engine::Environment;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const USER: &str = "demo";

pub(super) struct Server {
    child: Child,
    url: String,
    password: String,
    client: reqwest::Client,
}

impl Server {
    pub(super) async fn start(folder: &Path, env: &Environment) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--port", "0"]).current_dir(folder).env_clear().envs(env.iter());
        let password = sprag_driver::new_password()?;
        command.env("SPRAG_SERVER_USERNAME", USER).env("SPRAG_SERVER_PASSWORD", &password);
        sprag_process::descriptors::restore_limit(command.as_std_mut());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdout = child.stdout.take().context("the server has no stdout")?;
        let line = BufReader::new(stdout).lines().next_line().await?.context("the server did not start")?;
        let url = line.rsplit(' ').next().unwrap_or_default().to_owned();
        #[allow(deprecated, reason = "the client demands a provider, though this connection is plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Self { child, url, password, client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()? })
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let request = self.client.post(format!("{}{path}", self.url)).basic_auth(USER, Some(&self.password));
        let response = request.json(&body).send().await?;
        let (status, answer) = (response.status(), response.json::<Value>().await?);
        ensure!(status.is_success(), "POST {path}: {}", answer["message"]);
        Ok(answer)
    }

    /// Sends SIGKILL, and returns the id of the process.
    pub(super) async fn kill(mut self) -> anyhow::Result<u32> {
        let pid = self.child.id().context("the server had already exited")?;
        self.child.kill().await?;
        Ok(pid)
    }
}
