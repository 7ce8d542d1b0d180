//! Pull requests and CI, through the `api` commands of `gh` and `glab`.
//!
//! The programs bring the login. Their `api` commands take bodies on stdin and infer nothing from the checkout, and
//! their flags change less between versions than those of `pr` and `mr`.

mod api;
mod assess;
mod cli;
mod description;
mod github;
mod gitlab;
mod remote;
mod watch;

use std::path::Path;

use serde::{Deserialize, Serialize};
use sprag_engine::Environment;

use self::api::Api;
use self::cli::Cli;
use self::github::GitHub;
use self::gitlab::GitLab;
use self::remote::RemoteUrl;

pub(crate) enum Forge {
    GitHub(GitHub),
    GitLab(GitLab),
}

/// A pull request, or GitLab's merge request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
}

pub(crate) struct Description {
    pub title: String,
    /// The checked commit.
    pub head: String,
    /// Headings, each with untrusted plain text.
    pub sections: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct FailedCheck {
    pub name: String,
    pub url: String,
    /// The log's head and tail, without control codes.
    pub log: String,
}

#[derive(Debug)]
pub(crate) enum CiResult {
    Green,
    Merged,
    Closed,
    Conflict,
    Failed(Vec<FailedCheck>),
    /// Neither green nor red, for the given reason.
    Undecided(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ForgeError {
    /// The remote has no forge that the user has an account at. This alone may waive the pull request and CI.
    #[error("{0}")]
    Absent(String),
    #[error("`{program}` is not installed")]
    Missing { program: &'static str },
    #[error("cannot run `{command}`: {source}")]
    Run { command: String, source: std::io::Error },
    #[error("`{command}` failed: {message}")]
    Refused { command: String, http_status: Option<u16>, message: String },
    #[error("cannot read the answer to `{request}`: {cause}")]
    Unreadable { request: String, cause: Box<dyn std::error::Error + Send + Sync> },
}

/// An open pull request, as a listing shows it.
struct OpenPull {
    pull: PullRequest,
    base: String,
    body: String,
}

impl Forge {
    /// Finds the forge behind a remote's URL.
    pub(crate) async fn find(remote_url: &str, env: &Environment, cwd: &Path) -> Result<Self, ForgeError> {
        let RemoteUrl { host, path } = RemoteUrl::parse(remote_url).map_err(|why| ForgeError::Absent(why.into()))?;
        // A self-hosted forge is known by the program that is logged in to it. Only GitLab has subgroups.
        let programs: &[&str] = match host.as_str() {
            "github.com" => &["gh"],
            "gitlab.com" => &["glab"],
            _ if path.matches('/').count() > 1 => &["glab"],
            _ => &["gh", "glab"],
        };
        let mut reasons = Vec::new();
        for &name in programs {
            match Api::log_in(Cli::new(name, env, cwd), &host).await {
                Ok(Some(api)) if name == "gh" => return Ok(Self::GitHub(GitHub::new(api, &path))),
                Ok(Some(api)) => return Ok(Self::GitLab(GitLab::new(api, &path))),
                Ok(None) => {
                    reasons.push(format!("`{name}` is not logged in (see `{name} auth status --hostname {host}`)"));
                }
                Err(missing @ ForgeError::Missing { .. }) => reasons.push(missing.to_string()),
                Err(error) => return Err(error),
            }
        }
        Err(ForgeError::Absent(format!("no forge at {host}: {}", reasons.join(", and "))))
    }

    /// Opens the branch's pull request, or renews our part of the one that is open. Safe to repeat.
    pub(crate) async fn publish(
        &self,
        branch: &str,
        base: &str,
        description: &Description,
    ) -> Result<PullRequest, ForgeError> {
        let open = match self {
            Self::GitHub(github) => github.list(branch).await?,
            Self::GitLab(gitlab) => gitlab.list(branch).await?,
        };
        // One that a person has pointed at another base is still this branch's.
        let Some(listed) = open.into_iter().min_by_key(|listed| listed.base != base) else {
            let (title, body) = (description.title_or(branch), description.written_into(""));
            return match self {
                Self::GitHub(github) => github.create(branch, base, &title, &body).await,
                Self::GitLab(gitlab) => gitlab.create(branch, base, &title, &body).await,
            };
        };
        let body = description.written_into(&listed.body);
        if body != listed.body {
            match self {
                Self::GitHub(github) => github.update(listed.pull.number, &body).await?,
                Self::GitLab(gitlab) => gitlab.update(listed.pull.number, &body).await?,
            }
        }
        Ok(listed.pull)
    }
}
