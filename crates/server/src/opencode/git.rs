//! Asks git about a repository, without changing it or running its helpers.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// What git printed, up to a limit. `None` if that is nothing, as outside a repository.
pub(super) async fn git(folder: &str, args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command
        .args(["--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"])
        .args(args)
        .current_dir(folder);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().ok()?;
    let mut output = Vec::new();
    tokio::time::timeout(PATIENCE, child.stdout.take()?.take(MAX_OUTPUT_BYTES).read_to_end(&mut output))
        .await
        .ok()?
        .ok()?;
    (!output.is_empty()).then(|| String::from_utf8_lossy(&output).into_owned())
}

pub(super) async fn git_line(folder: &str, args: &[&str]) -> Option<String> {
    git(folder, args).await?.lines().min().map(Into::into)
}
