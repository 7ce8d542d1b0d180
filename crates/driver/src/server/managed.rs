//! A server that the driver starts, keeps between tasks, and replaces when it no longer answers.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use sprag_engine::Environment;
use sprag_process::{Guarded, StderrTail};
use tempfile::TempDir;
use tokio::net::unix::pipe::pipe;
use tokio::time::{sleep, timeout};
use url::Url;

use super::client::{Client, RequestError};
use crate::child;
use crate::retry::AttemptError;

const START_WAIT: Duration = Duration::from_secs(60);
const HEALTH_POLL: Duration = Duration::from_millis(25);
/// A request that OpenCode accepts while it starts may never be answered.
const EARLY_HEALTH_WAIT: Duration = Duration::from_secs(2);
const USER: &str = "opencode";

pub(crate) struct Managed {
    program: PathBuf,
    running: Option<Running>,
}

struct Running {
    process: Guarded,
    client: Client,
    output: StderrTail,
    /// Its working folder, so that it belongs to no project. Every request names its own.
    _folder: TempDir,
}

impl Managed {
    pub(crate) fn new(program: &Path) -> Self {
        let is_path = program.components().count() > 1;
        let absolute = std::path::absolute(program).ok().filter(|_| is_path);
        Self { program: absolute.unwrap_or_else(|| program.into()), running: None }
    }

    pub(super) async fn reach(&mut self, env: &Environment) -> Result<Client, AttemptError> {
        if let Some(running) = &mut self.running
            && matches!(running.process.child.try_wait(), Ok(None))
            && running.client.check_health().await.is_ok()
        {
            return Ok(running.client.clone());
        }
        self.stop().await;
        let running = self.running.insert(Running::start(&self.program, env)?);
        let ready = timeout(START_WAIT, running.until_healthy()).await;
        let Err(why) = ready.unwrap_or_else(|_| Err(format!("it did not answer in {} s", START_WAIT.as_secs()))) else {
            return Ok(running.client.clone());
        };
        let output = self.stop().await.unwrap_or_default();
        Err(AttemptError::refused(
            format!("`{} serve` did not start: {why}\n{output}", self.program.display()).trim_end(),
        ))
    }

    /// Returns the end of what it printed.
    pub(crate) async fn stop(&mut self) -> Option<String> {
        let running = self.running.take()?;
        running.process.end().await;
        Some(running.output.text().await)
    }
}

impl Running {
    fn start(program: &Path, env: &Environment) -> Result<Self, AttemptError> {
        let unprepared = |error: io::Error| AttemptError::refused(format!("cannot prepare a server: {error}"));
        let folder = tempfile::Builder::new().prefix("sprag-server-").tempdir().map_err(unprepared)?;
        let (log, output) = pipe().map_err(unprepared)?;
        let log = log.into_blocking_fd().map_err(unprepared)?;
        // OpenCode takes port 0 to mean its usual one.
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr()).map_err(unprepared)?;
        // Any user of this machine can reach the port, and the server runs commands.
        let password = new_password().map_err(unprepared)?;
        let mut command = child::command(program, folder.path(), env);
        command.envs(env.trust_variable().filter(|_| is_sprag(program)));
        command.args(["serve", "--hostname", "127.0.0.1", "--port", &address.port().to_string()]);
        for brand in ["OPENCODE", "SPRAG"] {
            command.env(format!("{brand}_SERVER_USERNAME"), USER).env(format!("{brand}_SERVER_PASSWORD"), &password);
        }
        // In OpenCode 2, this name outranks the other.
        command.env("OPENCODE_PASSWORD", &password);
        command.stdin(Stdio::null()).stdout(log.try_clone().map_err(unprepared)?).stderr(log);
        let url = Url::parse(&format!("http://{address}")).map_err(|error| AttemptError::refused(error.to_string()))?;
        let client = Client::new(env, &url, Some((USER.into(), password)))?;
        Ok(Self { process: child::spawn(&mut command)?, client, output: StderrTail::on(output), _folder: folder })
    }

    async fn until_healthy(&mut self) -> Result<(), String> {
        loop {
            if let Some(status) = self.process.child.try_wait().map_err(|error| error.to_string())? {
                return Err(format!("it ended with {status}"));
            }
            match timeout(EARLY_HEALTH_WAIT, self.client.check_health()).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error @ RequestError::Status(..500, _))) => return Err(error.to_string()),
                _ => sleep(HEALTH_POLL).await,
            }
        }
    }
}

/// Another program would pass `SPRAG_TRUST` on to the commands that it runs.
fn is_sprag(program: &Path) -> bool {
    program.ends_with("sprag") || program.canonicalize().ok() == std::env::current_exe().ok()
}

/// For a server that Sprag starts for itself.
pub fn new_password() -> io::Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
