//! The network, files and programs, as every source reaches them: within limits, and with failures classed in one way.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, ProvideCredential, StaticEnv};
use serde_json::Value;
use sprag_config::{Environment, Secret, http_client};
use sprag_core::{Mask, TooManyValues, decode_text, has_too_many_values, root_cause};
use sprag_process::descriptors::is_shortage;
use sprag_process::{Program, absolute_search_path};
use url::Url;

use crate::crypto::Ring;
use crate::rejection::{rejection, without_echoes};
use crate::{CredentialError, ErrorKind};

const REQUEST_WAIT: Duration = Duration::from_secs(30);
const CONNECT_WAIT: Duration = Duration::from_secs(15);
/// Outside a cloud nothing answers at a metadata server's address, and the user should soon be told.
const METADATA_CONNECT_WAIT: Duration = Duration::from_secs(2);
const PROGRAM_WAIT: Duration = Duration::from_secs(60);
/// For an answer, a file, and a program's output. ChatGPT's list of models is the largest.
const MAX_BYTES: usize = 8 << 20;
/// Every cloud's key file and identity token is longer.
const MAX_SHOWN_PATH_BYTES: usize = 200;
/// A program that fails with these words wants a person.
const LOGIN_WORDS: [&str; 5] = ["login", "log in", "expired", "authenticate", "mfa"];

/// One is made for each fetch.
#[derive(Clone)]
pub(crate) struct Host {
    pub env: Arc<Environment>,
    is_metadata: bool,
    /// `reqsign` rewords or swallows the failures that it is given, so the latest is kept here.
    failure: Arc<Mutex<Option<CredentialError>>>,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Host")
    }
}

impl Host {
    pub(crate) fn new(env: Arc<Environment>) -> Self {
        Self { env, is_metadata: false, failure: Arc::default() }
    }

    /// For a server that belongs to this machine. No proxy can reach it, and none may see its answers.
    pub(crate) fn metadata(&self) -> Self {
        Self { is_metadata: true, ..self.clone() }
    }

    pub(crate) fn context(&self) -> Context {
        let envs = self.env.iter().filter(|(_, value)| !value.is_empty());
        let envs = envs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let context = Context::new().with_env(StaticEnv { home_dir: self.env.home().map(Into::into), envs });
        context
            .with_crypto(Ring)
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
    }

    pub(crate) async fn ask<P: ProvideCredential>(&self, provider: P) -> Result<P::Credential, CredentialError> {
        let outcome = provider.provide_credential(&self.context()).await;
        let failure = self.failure.lock().take();
        match (outcome, failure) {
            (Ok(Some(credential)), _) => Ok(credential),
            (_, Some(failure)) => Err(failure),
            (Ok(None), None) => Err(CredentialError::refused("there is none")),
            (Err(error), None) if error.kind() == reqsign_core::ErrorKind::Unexpected => {
                Err(CredentialError::unclear(error))
            }
            (Err(error), None) => Err(CredentialError::refused(error)),
        }
    }

    /// Any status but a success is an error.
    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, CredentialError> {
        let url = Url::parse(&request.uri().to_string()).map_err(CredentialError::refused)?;
        let (origin, (head, sent)) = (url.origin().ascii_serialization(), request.into_parts());
        let broken = |error: reqwest::Error| {
            let (is_connect, cause) = (error.is_connect(), root_cause(&error.without_url()));
            let kind = match is_connect {
                _ if self.is_metadata => ErrorKind::Unclear,
                true if cause.contains("invalid peer certificate") => ErrorKind::Refused,
                true => ErrorKind::Unreachable,
                false => ErrorKind::Outage,
            };
            CredentialError::new(kind, format!("{origin} did not answer: {cause}"))
        };
        let request = self.client(&url).await?.request(head.method, url.clone()).headers(head.headers.clone());
        let mut response = request.body(sent.clone()).send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                return Err(CredentialError::unclear(format!("{origin} sent more than {} MiB", MAX_BYTES >> 20)));
            }
        }
        if has_too_many_values(&body) {
            return Err(CredentialError::unclear(format!("{origin} sent {TooManyValues}")));
        }
        let mut answer = Response::new(Bytes::from(body));
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        if answer.status().is_success() {
            return Ok(answer);
        }
        let mut error = rejection(&origin, &answer);
        error.message = without_echoes(error.message, &head.headers, &sent);
        Err(error)
    }

    pub(crate) async fn get_json(&self, url: &str, header: Option<(&str, &str)>) -> Result<Value, CredentialError> {
        let request = header.into_iter().fold(Request::get(url), |request, (name, value)| request.header(name, value));
        let answer = self.send(request.body(Bytes::new()).map_err(CredentialError::refused)?).await?;
        serde_json::from_slice(answer.body()).map_err(|_| CredentialError::unclear("the answer is not JSON"))
    }

    async fn client(&self, url: &Url) -> Result<reqwest::Client, CredentialError> {
        let (env, url, is_metadata) = (self.env.clone(), url.clone(), self.is_metadata);
        let build = move || {
            let builder = http_client(&env, &url)?.timeout(REQUEST_WAIT).connect_timeout(CONNECT_WAIT);
            let builder = if is_metadata { builder.no_proxy().connect_timeout(METADATA_CONNECT_WAIT) } else { builder };
            builder.user_agent(concat!("sprag/", env!("CARGO_PKG_VERSION"))).build().map_err(|error| root_cause(&error))
        };
        // Loading the roots reads files for many milliseconds.
        tokio::task::spawn_blocking(build).await.map_err(CredentialError::unclear)?.map_err(CredentialError::unclear)
    }

    /// Returns what it printed.
    pub(crate) async fn run(&self, program: &str, args: &[&str]) -> Result<Vec<u8>, CredentialError> {
        // Not in the workspace, whose files a Python program would import.
        let command = Program::new(program, PROGRAM_WAIT).args(args).envs(self.env.iter()).current_dir("/");
        let output = command.output(MAX_BYTES as u64).await.map_err(|error| {
            let may_pass = error.kind() == io::ErrorKind::TimedOut || is_shortage(&error);
            let kind = if may_pass { ErrorKind::Unclear } else { ErrorKind::Refused };
            CredentialError::new(kind, format!("cannot run `{program}`: {error}"))
        })?;
        if has_too_many_values(&output.stdout) {
            return Err(CredentialError::unclear(format!("`{program}` printed {TooManyValues}")));
        }
        if output.status.success() {
            return Ok(output.stdout);
        }
        // An address such as `login.microsoftonline.com` is named when the network is down.
        let words = output.stderr.to_lowercase().replace("login.microsoft", "");
        let wants_person = LOGIN_WORDS.iter().any(|word| words.contains(word));
        let kind = if wants_person { ErrorKind::Refused } else { ErrorKind::Unclear };
        // It may quote a credential that it has got, which no mask knows yet.
        let quoted = output.stderr.lines().chain([&*output.stderr]).flat_map(|text| Secret::all_in("", text.trim()));
        let said = Mask::new(quoted.map(|secret| secret.expose().into())).masked(output.stderr.trim());
        Err(CredentialError::new(kind, format!("`{program}` failed: {said}")))
    }

    fn note(&self, error: CredentialError) -> reqsign_core::Error {
        let passed_on = reqsign_core::Error::unexpected(error.message.clone());
        *self.failure.lock() = Some(error);
        passed_on
    }
}

pub(crate) fn read_file(path: &Path) -> io::Result<String> {
    // Opening a FIFO would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(decode_text(&bytes).into_owned())
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> CredentialError {
    let kind = if is_shortage(error) { ErrorKind::Outage } else { ErrorKind::Refused };
    CredentialError::new(kind, format!("cannot read {}: {error}", file_name(path)))
}

/// For a message. People put a key or a token itself into the variable that should name its file.
pub(crate) fn file_name(path: &Path) -> String {
    let name = path.to_string_lossy();
    let may_be_content = name.len() > MAX_SHOWN_PATH_BYTES || name.contains(['{', '\n']);
    if may_be_content && !path.exists() { "a value that is no file's path".into() } else { name.into() }
}

pub(crate) fn is_installed(program: &str, env: &Environment) -> bool {
    let folders = absolute_search_path(env.get("PATH").unwrap_or_default());
    folders.split(':').any(|folder| PathBuf::from(folder).join(program).is_file())
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        read_file(path.as_ref()).map(String::into_bytes).map_err(|error| match unreadable(path.as_ref(), &error) {
            // `reqsign` takes a file that it cannot read for an empty one.
            failure if failure.is_transient() => self.note(failure),
            failure => reqsign_core::Error::config_invalid(failure.message),
        })
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        // A federation's first request may be for a metadata server, and its second for the issuer.
        let is_metadata =
            request.uri().host().is_some_and(|host| host.starts_with("169.254.") || host == "metadata.google.internal");
        let host = if is_metadata { self.metadata() } else { self.clone() };
        host.send(request).await.map_err(|error| self.note(error))
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let stdout = self.run(program, args).await.map_err(|error| self.note(error))?;
        Ok(CommandOutput { status: 0, stdout, stderr: Vec::new() })
    }
}

impl<'c> oauth2::AsyncHttpClient<'c> for Host {
    type Error = CredentialError;
    type Future = BoxFuture<'c, Result<oauth2::HttpResponse, CredentialError>>;

    fn call(&'c self, request: oauth2::HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.send(request.map(Bytes::from)).await?;
            Ok(answer.map(|body| sprag_oauth::with_numeric_lifetime(body.into())))
        })
    }
}
