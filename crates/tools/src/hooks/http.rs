//! A hook that is an HTTP endpoint. Its input is posted, and the body of a successful response is its output.

use std::fs::File;
use std::io::{self, ErrorKind};

use reqwest::header::CONTENT_TYPE;
use sprag_config::Hook;
use sprag_core::{HookRun, describe};
use url::Url;

use super::HookRunner;
use super::output::{MAX_OUTPUT_BYTES, Ran};

impl HookRunner {
    pub(super) async fn post(
        &self,
        hook: &Hook,
        url: &Url,
        headers: &[(String, String)],
        variables: &[String],
        run: &HookRun,
    ) -> Ran {
        let is_projects = hook.project_dir.is_some();
        if is_projects && !self.runner.usual_grants().network {
            return Ran::Unknown("did not run, since the sandbox has no network".into());
        }
        let body = match self.claim(run) {
            Ok(body) => body,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ran::interrupted(),
            Err(error) => return Ran::Unknown(format!("gave no verdict, since its input cannot be used: {error}")),
        };
        let mut env = if is_projects { self.secrets.command_env(&[]) } else { self.secrets.user_env() };
        env.retain(|(name, _)| variables.contains(name));
        let client = match sprag_config::http_client(&self.env, url) {
            Ok(client) => client.timeout(hook.timeout).build(),
            Err(why) => return Ran::Failed(format!("failed: {why}")),
        };
        let send = async {
            let request = client?.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body);
            let request = headers.iter().fold(request, |it, (name, value)| it.header(name, filled(value, &env)));
            let (mut response, mut bytes) = (request.send().await?, Vec::new());
            if !response.status().is_success() {
                return Ok(Ran::Failed(format!("answered {}", response.status())));
            }
            while let Some(chunk) = response.chunk().await? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > MAX_OUTPUT_BYTES {
                    return Ok(Ran::too_long());
                }
            }
            let stdout = self.secrets.mask(&self.directory).masked(&String::from_utf8_lossy(&bytes));
            Ok(Ran::Exited { code: 0, stdout, stderr: String::new() })
        };
        send.await.unwrap_or_else(|error: reqwest::Error| match error.is_timeout() {
            true => Ran::timed_out(hook),
            false => Ran::Failed(format!("failed: {}", describe(&error.without_url()))),
        })
    }

    /// Returns the input, once. What became of a request cannot be looked up later, so it is never sent again.
    fn claim(&self, run: &HookRun) -> io::Result<Vec<u8>> {
        let input = std::fs::read(self.input_path(run))?;
        File::create_new(self.sent_path(run))?.sync_all()?;
        Ok(input)
    }
}

/// Replaces `$NAME` and `${NAME}`. A variable that is not in `env` comes out empty.
fn filled(value: &str, env: &[(String, String)]) -> String {
    let mut pieces = value.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let bare = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (name, rest) = piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(piece.split_at(bare));
        let found = env.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value);
        text.extend([if name.is_empty() { "$" } else { found }, rest]);
    }
    text
}
