//! Runs `gh` or `glab` once, within limits of time and output.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use sprag_engine::Environment;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::ForgeError;

const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const STDERR_BYTES: usize = 2048;

pub(super) struct Program {
    name: &'static str,
    env: Environment,
    cwd: PathBuf,
}

impl Program {
    pub(super) fn new(name: &'static str, env: &Environment, cwd: &Path) -> Self {
        Self { name, env: env.clone(), cwd: cwd.into() }
    }

    /// Returns what the program printed, as plain text. Beyond `limit_bytes`, the middle is left out.
    pub(super) async fn run(
        &self,
        args: &[&str],
        input: Option<&str>,
        limit_bytes: usize,
    ) -> Result<String, ForgeError> {
        let command = || format!("{} {}", self.name, args.join(" "));
        let mut child = Command::new(self.name)
            .args(args)
            .env_clear()
            .envs(self.env.iter())
            .envs(self.env.get("PATH").map(|path| ("PATH", sprag_core::absolute_search_path(path))))
            .current_dir(&self.cwd)
            .stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|source| match source.kind() {
                io::ErrorKind::NotFound if self.cwd.is_dir() => ForgeError::Missing { program: self.name },
                _ => ForgeError::Run { command: command(), source },
            })?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // If the program stops reading, its exit status says why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            Ok(())
        };
        let finish =
            async { tokio::try_join!(feed, read(stdout, limit_bytes), read(stderr, STDERR_BYTES), child.wait()) };
        let ((), printed, said, status) = tokio::time::timeout(CALL_TIMEOUT, finish)
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|source| ForgeError::Run { command: command(), source })?;
        if status.success() {
            return Ok(printed);
        }
        // The body of a refusal, which holds the forge's reasons, goes to stdout.
        let both = format!("{said} {}", &printed[..printed.floor_char_boundary(STDERR_BYTES)]);
        let said = both.split_whitespace().collect::<Vec<_>>().join(" ");
        Err(ForgeError::Refused { command: command(), said: if said.is_empty() { status.to_string() } else { said } })
    }
}

/// Reads to the end. Keeps a quarter of the limit from the start, and the rest from the end, where a failure shows.
async fn read(pipe: Option<impl AsyncRead + Unpin>, limit_bytes: usize) -> io::Result<String> {
    let Some(mut pipe) = pipe else { return Ok(String::new()) };
    let mut kept = Vec::new();
    (&mut pipe).take(limit_bytes as u64 / 4).read_to_end(&mut kept).await?;
    let (mut tail, mut chunk, mut left_out) = (VecDeque::<u8>::new(), Vec::with_capacity(64 * 1024), 0);
    while pipe.read_buf(&mut chunk).await? > 0 {
        tail.extend(chunk.drain(..));
        let excess = (kept.len() + tail.len()).saturating_sub(limit_bytes);
        tail.drain(..excess);
        left_out += excess;
    }
    if left_out > 0 {
        kept.extend(format!("\n[{left_out} bytes left out]\n").bytes());
    }
    kept.extend(tail);
    Ok(plain(&String::from_utf8_lossy(&kept)))
}

/// Removes escape sequences and control characters, except for newlines and tabs.
pub(super) fn plain(text: &str) -> String {
    // Line by line, so that an unfinished sequence cannot swallow the rest.
    let lines = text.split('\n').map(|line| {
        let line = anstream::adapter::strip_str(line).to_string();
        line.trim_end_matches('\r').replace('\r', "\n").replace(|c: char| c.is_control() && !"\n\t".contains(c), "")
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn long_output_keeps_its_head_and_tail() {
        let log = format!("start{}the last words.", "x".repeat(200_000));
        let kept = read(Some(log.as_bytes()), 20).await.unwrap();
        assert_eq!(kept, "start\n[200000 bytes left out]\nthe last words.");
        assert_eq!(read(Some("déjà vu".as_bytes()), 9).await.unwrap(), "déjà vu");
    }

    #[test]
    fn control_codes_are_removed() {
        assert_eq!(plain("\x1b[31mred\x1b[0m\r\n1%\r2%\0\x1b]0;unfinished\n\tnext"), "red\n1%\n2%\n\tnext");
    }
}
