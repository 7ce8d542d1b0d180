//! REST requests to one host. `gh api` and `glab api` take the same arguments.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ForgeError;
use super::cli::Cli;

const ANSWER_BYTES: usize = 32 << 20;
pub(super) const LOG_BYTES: usize = 32 << 10;
/// All of a log is downloaded, though little of it is kept.
const LOG_TIMEOUT: Duration = Duration::from_secs(120);
const PAGE_ITEMS: usize = 100;
const MAX_PAGES: usize = 50;

pub(super) struct Api {
    cli: Cli,
    host: String,
}

impl Api {
    /// `None` if the program has no account at the host. Nothing may be asked of such a host, because `api` would send
    /// it any token in the environment.
    pub(super) async fn log_in(cli: Cli, host: &str) -> Result<Option<Self>, ForgeError> {
        Ok(cli.has_account(host).await?.then(|| Self { cli, host: host.into() }))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ForgeError> {
        parse(path, &self.request("GET", path, &[], None, ANSWER_BYTES).await?)
    }

    /// Every page of a listing. `pointer` says where in a page the items are.
    pub(super) async fn list<T: DeserializeOwned>(&self, path: &str, pointer: &str) -> Result<Vec<T>, ForgeError> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            let page: Value = self.get(&format!("{path}{separator}per_page={PAGE_ITEMS}&page={number}")).await?;
            let page = page.pointer(pointer).unwrap_or(&Value::Null);
            let page: Vec<T> = serde_json::from_value(page.clone()).map_err(|error| unreadable(path, error))?;
            let is_last = page.len() < PAGE_ITEMS;
            items.extend(page);
            if is_last {
                return Ok(items);
            }
        }
        Err(unreadable(path, format!("it has more than {MAX_PAGES} pages")))
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: Value,
    ) -> Result<T, ForgeError> {
        let flags = ["--header", "Content-Type: application/json", "--input", "-"];
        parse(path, &self.request(method, path, &flags, Some(&body.to_string()), ANSWER_BYTES).await?)
    }

    /// A POST with no body, whose answer does not matter.
    pub(super) async fn trigger(&self, path: &str) -> Result<(), ForgeError> {
        self.request("POST", path, &[], None, LOG_BYTES).await.map(drop)
    }

    pub(super) async fn log(&self, path: &str) -> Result<String, ForgeError> {
        let api = Self { cli: self.cli.clone().with_timeout(LOG_TIMEOUT), host: self.host.clone() };
        match api.request("GET", path, &[], None, LOG_BYTES).await {
            // Newer versions of `gh` withhold coloured text without this flag, and older ones reject the flag.
            Err(ForgeError::Refused { http_status: Some(200), .. }) => {
                api.request("GET", path, &["--allow-escape-sequences"], None, LOG_BYTES).await
            }
            log => log,
        }
    }

    async fn request(
        &self,
        method: &str,
        path: &str,
        flags: &[&str],
        body: Option<&str>,
        limit_bytes: usize,
    ) -> Result<String, ForgeError> {
        let args = [&["api", "--hostname", &self.host, "--method", method, path, "--include"], flags].concat();
        self.cli.run(&args, body, limit_bytes).await
    }
}

/// For a URL. It also escapes `{branch}` and `:branch`, which the programs would otherwise fill in.
pub(super) fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn parse<T: DeserializeOwned>(path: &str, answer: &str) -> Result<T, ForgeError> {
    if answer.len() > ANSWER_BYTES {
        return Err(unreadable(path, format!("it is over {} MiB", ANSWER_BYTES >> 20)));
    }
    // `glab` may print a notice before the JSON.
    let notice = answer.split_inclusive('\n').take_while(|line| !line.starts_with(['{', '['])).map(str::len);
    let json = sprag_core::with_surrogates_repaired(&answer[notice.sum::<usize>()..]);
    sprag_core::parse_json(json.as_bytes()).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &str, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ForgeError {
    ForgeError::Unreadable { request: path.into(), cause: cause.into() }
}
