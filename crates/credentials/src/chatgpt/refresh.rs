//! Renews the access token.
//!
//! A refresh token works once, and the answer that brings the next must not be lost. So the exchange runs in a process
//! of its own, which finishes it even if Sprag is killed meanwhile.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use oauth2::RefreshToken;
use sprag_config::Environment;

use super::API;
use super::stored::{self, Stored, Tokens};
use crate::cache::RENEWAL_MARGIN;
use crate::host::Host;
use crate::{Credential, CredentialError, ErrorKind};

const FLAG: &str = "--refresh-chatgpt";
/// With less time left, a token is not worth trying when its renewal has failed.
const MIN_TIME_LEFT: Duration = Duration::from_secs(20);

/// Whether this program calls [`refresh_if_asked`]. In one that does not, a task makes the exchange.
static CAN_RUN_ITSELF: AtomicBool = AtomicBool::new(false);

/// If this process was started to renew the token, does that and exits. Call it first in `main`.
pub fn refresh_if_asked() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|first| first != FLAG) {
        return CAN_RUN_ITSELF.store(true, Relaxed);
    }
    let (host, stale) = (Host::new(Environment::from_process().into()), args.next().unwrap_or_default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(outage);
    let outcome = runtime.and_then(|runtime| runtime.block_on(exchange(&host, &stale.to_string_lossy())));
    // Nobody may be left to read it.
    let _ =
        io::stdout().write_all(&serde_json::to_vec(&outcome).unwrap_or_default()).and_then(|()| io::stdout().flush());
    std::process::exit(0);
}

pub(crate) async fn fetch(host: &Host, rejected: Option<&Credential>) -> Result<Credential, CredentialError> {
    let tokens = read_tokens(&host.env)?;
    let current = tokens.credential();
    let is_rejected = rejected.is_some_and(|rejected| rejected.secrets() == current.secrets());
    if !is_rejected && current.outlasts(RENEWAL_MARGIN) {
        return Ok(current);
    }
    let (stale, in_task) = (fingerprint(&tokens), host.clone());
    let renewed = if CAN_RUN_ITSELF.load(Relaxed) {
        exchange_in_process(&host.env, &stale).await
    } else {
        tokio::spawn(async move { exchange(&in_task, &stale).await }).await.map_err(outage)?
    };
    match renewed {
        Ok(()) => Ok(read_tokens(&host.env)?.credential()),
        Err(error) if error.kind != ErrorKind::Refused && !is_rejected && current.outlasts(MIN_TIME_LEFT) => {
            Ok(current)
        }
        Err(error) => Err(error),
    }
}

fn read_tokens(env: &Environment) -> Result<Tokens, CredentialError> {
    stored::file(env)?.read::<Stored>()?.and_then(|stored| stored.tokens).ok_or_else(logged_out)
}

/// Names an access token on a command line, which other users can see.
fn fingerprint(tokens: &Tokens) -> String {
    blake3::hash(tokens.access_token.as_bytes()).to_hex().to_string()
}

async fn exchange_in_process(env: &Arc<Environment>, stale: &str) -> Result<(), CredentialError> {
    // On Linux this path holds even after an upgrade has replaced the file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().map_err(outage)? };
    let mut command = Command::new(program);
    command.args([FLAG, stale]).env_clear().envs(env.iter()).stdin(Stdio::null());
    sprag_process::detach(&mut command);
    let output = tokio::process::Command::from(command).output().await.map_err(outage)?;
    serde_json::from_slice(&output.stdout).map_err(|_| outage(format!("the renewal ended with {}", output.status)))?
}

/// Does nothing if another process has replaced the `stale` token meanwhile.
async fn exchange(host: &Host, stale: &str) -> Result<(), CredentialError> {
    let file = stored::file(&host.env)?;
    let _lock = file.lock().await?;
    let mut stored: Stored = file.read()?.ok_or_else(logged_out)?;
    let (Some(client_id), Some(tokens)) = (&stored.client_id, &stored.tokens) else { return Err(logged_out()) };
    if fingerprint(tokens) != stale {
        return Ok(());
    }
    // A full disk must show before the token is spent.
    file.write(&stored)?;
    let (client, token) = (stored.client(client_id)?, RefreshToken::new(tokens.refresh_token.clone()));
    let grant = client.exchange_refresh_token(&token).add_extra_param("resource", API).request_async(host).await?;
    stored.tokens = Tokens::new(&grant, Some(token.secret()));
    Ok(file.write(&stored)?)
}

fn logged_out() -> CredentialError {
    CredentialError::refused("nobody is logged in")
}

fn outage(cause: impl ToString) -> CredentialError {
    CredentialError::new(ErrorKind::Outage, cause)
}
