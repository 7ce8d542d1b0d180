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

use self::api::{Api, encode};
use self::cli::Cli;
pub(crate) use self::description::filled_template;
use self::remote::RemoteUrl;

pub(crate) struct Forge {
    kind: Kind,
    api: Api,
    /// The repository's path in the API: `repos/OWNER/NAME`, or `projects/GROUP%2FNAME`.
    root: String,
}

enum Kind {
    GitHub,
    GitLab,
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
    /// The filled-in template, for a pull request that has no text yet. From then on it is the author's.
    pub opening: Option<String>,
    /// Headings, each with untrusted plain text.
    pub sections: Vec<(&'static str, String)>,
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
                Ok(Some(api)) if name == "gh" => {
                    return Ok(Self { kind: Kind::GitHub, api, root: format!("repos/{path}") });
                }
                Ok(Some(api)) => {
                    return Ok(Self { kind: Kind::GitLab, api, root: format!("projects/{}", encode(&path)) });
                }
                Ok(None) => {
                    reasons.push(format!("`{name}` is not logged in (see `{name} auth status --hostname {host}`)"));
                }
                Err(missing @ ForgeError::Missing { .. }) => reasons.push(missing.to_string()),
                Err(error) => return Err(error),
            }
        }
        Err(ForgeError::Absent(format!("no forge at {host}: {}", reasons.join(", and "))))
    }

    async fn open_pull(&self, branch: &str, base: &str) -> Result<Option<OpenPull>, ForgeError> {
        let open = match self.kind {
            Kind::GitHub => github::list(self, branch).await?,
            Kind::GitLab => gitlab::list(self, branch).await?,
        };
        // One that a person has pointed at another base is still this branch's.
        Ok(open.into_iter().min_by_key(|listed| listed.base != base))
    }

    /// Whether the branch has an open pull request with any text.
    pub(crate) async fn is_described(&self, branch: &str, base: &str) -> Result<bool, ForgeError> {
        Ok(self.open_pull(branch, base).await?.is_some_and(|listed| !listed.body.is_empty()))
    }

    /// Opens the branch's pull request, or renews our part of the one that is open. Safe to repeat.
    pub(crate) async fn publish(
        &self,
        branch: &str,
        base: &str,
        description: &Description,
    ) -> Result<PullRequest, ForgeError> {
        let Some(listed) = self.open_pull(branch, base).await? else {
            let (title, body) = (description.title_or(branch), description.written_into(""));
            return match self.kind {
                Kind::GitHub => github::create(self, branch, base, &title, &body).await,
                Kind::GitLab => gitlab::create(self, branch, base, &title, &body).await,
            };
        };
        let body = description.written_into(&listed.body);
        if body != listed.body {
            match self.kind {
                Kind::GitHub => github::update(self, listed.pull.number, &body).await?,
                Kind::GitLab => gitlab::update(self, listed.pull.number, &body).await?,
            }
        }
        Ok(listed.pull)
    }
}
