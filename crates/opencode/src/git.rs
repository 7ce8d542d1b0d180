//! Asks git about a repository, without changing it or running its helpers.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const KEPT_VARIABLES: [&str; 2] = ["HOME", "XDG_CONFIG_HOME"];

/// What git printed, up to a limit. `None` if that is nothing, as outside a repository.
pub(crate) async fn git(folder: &str, args: &[&str]) -> Option<String> {
    // A command in the sandbox can write to `.git/config`, and a filter named there would run outside it.
    let query = ["config", "--show-scope", "--name-only", "--null", "--get-regexp", r"^filter\."];
    let filters = run(folder, &[], &query).await.unwrap_or_default();
    let filters: Vec<_> = filters.split_terminator('\0').collect();
    let planted = filters.as_chunks().0.iter().filter(|[scope, _]| !["system", "global"].contains(scope));
    let blanked: Vec<_> = planted.map(|[_, key]| *key).collect();
    run(folder, &blanked, args).await
}

async fn run(folder: &str, blanked: &[&str], args: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| KEPT_VARIABLES.iter().any(|kept| name == kept)));
    command.envs(std::env::var("PATH").map(|path| ("PATH", sprag_core::absolute_search_path(&path))));
    // Fetching what a partial clone lacks would run the transport that the repository's settings name.
    command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
    command.env("GIT_CONFIG_COUNT", blanked.len().to_string());
    for (n, key) in blanked.iter().enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{n}"), key).env(format!("GIT_CONFIG_VALUE_{n}"), "");
    }
    command
        .args(["--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"])
        // `git diff` may write the index, which calls a hook, and it can be told to run git in each submodule.
        .args(["-c", "core.hooksPath=/dev/null", "-c", "diff.submodule=short"])
        .args(args)
        .current_dir(folder);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().ok()?;
    let mut output = Vec::new();
    tokio::time::timeout(TIMEOUT, child.stdout.take()?.take(MAX_OUTPUT_BYTES).read_to_end(&mut output))
        .await
        .ok()?
        .ok()?;
    (!output.is_empty()).then(|| String::from_utf8_lossy(&output).into_owned())
}

pub(crate) async fn git_line(folder: &str, args: &[&str]) -> Option<String> {
    git(folder, args).await?.lines().min().map(Into::into)
}
