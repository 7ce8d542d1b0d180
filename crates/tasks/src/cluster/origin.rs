//! The remote by which a cluster knows a repository, and the tasks' branches there.

use std::path::Path;
use std::time::Duration;

use sprag_core::ProjectId;
use sprag_engine::Environment;
use sprag_git::{Commit, Git};
use url::Url;

use crate::Error;
use crate::error::refuse;
use crate::repository::git_in;

/// An address comes from whoever adds a task, so it must not be able to name a program to run.
const PROTOCOLS: &str = "https:http:ssh:git:file";
/// A worker waits this long for an origin that fails, before its task does.
const RETRY_WAITS: [u64; 7] = [1, 2, 4, 8, 15, 30, 60];

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    url: String,
    name: String,
}

impl Origin {
    /// Blocks.
    pub fn of_clone(work_tree: &Path, env: &Environment) -> Result<Self, Error> {
        let printed = git_in(work_tree, env).run_blocking(&["ls-remote", "--get-url", "origin"], b"")?;
        match String::from_utf8_lossy(&printed).trim_end() {
            "origin" => {
                refuse("a cluster's workers fetch from the remote `origin`, and this repository has none; add it")
            }
            url if url.contains(':') => Self::parse(url),
            folder => Self::parse(&work_tree.join(folder).canonicalize().unwrap_or(folder.into()).to_string_lossy()),
        }
    }

    /// Drops any credentials.
    pub fn parse(address: &str) -> Result<Self, Error> {
        let unusable =
            || Error::Invalid("origin's address is not one that workers can fetch; use https, ssh or git".into());
        let (url, host, path) = match address.split_once(':').filter(|_| !address.starts_with('/')) {
            Some((scheme, rest)) if rest.starts_with("//") && PROTOCOLS.split(':').any(|known| known == scheme) => {
                let mut url = Url::parse(address).map_err(|_| unusable())?;
                let _ = url.set_password(None);
                url.set_query(None);
                url.set_fragment(None);
                // Over HTTP, a token often stands in the place of the name. A forge's port for SSH tells nothing apart.
                let port = url.port().filter(|_| scheme != "ssh").map(|port| format!(":{port}")).unwrap_or_default();
                if scheme != "ssh" {
                    let _ = url.set_username("");
                }
                // Git reads a folder on its own disk, whatever host the address names.
                let host = if scheme == "file" { "" } else { url.host_str().ok_or_else(unusable)? };
                if !is_plain_user(url.username()) {
                    return Err(unusable());
                }
                (url.to_string(), format!("{host}{port}"), url.path().to_owned())
            }
            Some((host, path))
                if !host.is_empty() && !host.contains('/') && !path.starts_with(':') && !path.starts_with("//") =>
            {
                let (user, host) = host.rsplit_once('@').unwrap_or(("", host));
                // As in `me:secret@host:app` or `https:/me:secret@host/app`, whose password would be kept as a path.
                let has_login =
                    path.trim_start_matches(['/', '\\']).split('/').next().is_some_and(|it| it.contains('@'));
                if !is_plain_user(user) || host.is_empty() || has_login {
                    return Err(unusable());
                }
                (address.to_owned(), host.to_owned(), path.to_owned())
            }
            None if address.starts_with('/') => (address.to_owned(), String::new(), address.to_owned()),
            _ => return Err(unusable()),
        };
        // With dots in it, a path would pass for one that a pattern allows.
        let decoded = path.to_lowercase().replace("%2e", ".").replace("%2f", "/");
        if url.starts_with('-') || url.contains(char::is_control) || decoded.split('/').any(|part| part == "..") {
            return Err(unusable());
        }
        let path = path.trim_matches('/');
        Ok(Self { url, name: format!("{}/{}", host.to_lowercase(), path.strip_suffix(".git").unwrap_or(path)) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// `HOST/PATH`, which is the same by SSH and by HTTPS. For a folder, its path.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_folder(&self) -> bool {
        self.name.starts_with('/')
    }

    /// `pattern` is an address or a name, in which `*` stands for any text. Only a path matches a folder.
    pub fn matches(&self, pattern: &str) -> bool {
        let name = Self::parse(pattern).ok().filter(|_| pattern.contains("://") || pattern.contains('@'));
        let pattern = name.as_ref().map_or(pattern.trim_end_matches('/').trim_end_matches(".git"), Self::name);
        self.is_folder() == pattern.starts_with('/') && sprag_core::matches_pattern(pattern, &self.name)
    }

    pub fn project(&self) -> ProjectId {
        ProjectId::of(&self.name)
    }
}

/// Git would take part of any other for the host. A name may be an e-mail address.
fn is_plain_user(name: &str) -> bool {
    !name.replace("%40", "@").contains(['%', '[', ']'])
}

/// It has the credentials of this process, and leaves no maintenance running behind it.
pub fn git_for_origin(folder: &Path, env: &Environment) -> Git {
    with_origin(git_in(folder, env))
}

pub(crate) fn with_origin(git: Git) -> Git {
    let git = git.with_network().with_env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
    git.with_config("gc.autoDetach", "false").with_config("maintenance.autoDetach", "false")
}

/// Origin, as one clone reaches it. Nothing here writes a ref of the clone, so any number of tasks can share that.
pub(crate) struct Remote {
    pub(crate) git: Git,
    pub(crate) url: String,
    /// Nobody waits for the answer, so a failure is tried again.
    pub(crate) is_patient: bool,
}

impl Remote {
    /// Where a branch is now. The clone then has that commit.
    pub(crate) async fn tip_of(&self, branch: &str) -> Result<Option<Commit>, Error> {
        let name = format!("refs/heads/{branch}");
        let listing = self.run(&["ls-remote", "--", &self.url, &name]).await?;
        let tip = listing.lines().find_map(|line| line.split_once('\t').filter(|(_, found)| *found == name));
        let Some((tip, _)) = tip else { return Ok(None) };
        self.fetch(tip).await.map(|()| Some(tip.into()))
    }

    /// Does nothing if the clone has it.
    pub(crate) async fn fetch(&self, commit: &str) -> Result<(), Error> {
        if self.git.commit_of(commit).await?.is_none() {
            let quietly = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
            self.run(&[&["fetch"], &quietly[..], &["--", &self.url, commit]].concat()).await?;
        }
        Ok(())
    }

    /// Moves a branch from where it is known to be. With `None` for a commit, the branch is made or deleted. Git takes a
    /// push whose commit is there already for done, so one whose reply was lost can be repeated.
    pub(crate) async fn push(&self, branch: &str, from: Option<&str>, to: Option<&str>) -> Result<(), Error> {
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", from.unwrap_or_default());
        let change = format!("{}:refs/heads/{branch}", to.unwrap_or_default());
        let only_that = ["--quiet", "--no-follow-tags", "--no-recurse-submodules", "--no-signed"];
        self.run(&[&["push", &lease], &only_that[..], &["--", &self.url, &change]].concat()).await.map(drop)
    }

    async fn run(&self, args: &[&str]) -> Result<String, Error> {
        let mut waits = RETRY_WAITS.into_iter().filter(|_| self.is_patient);
        loop {
            let error = match self.git.run(args).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            // Origin has answered, and would say the same again.
            let is_refusal = ["rejected]", "not our ref"].iter().any(|words| error.to_string().contains(words));
            match waits.next().filter(|_| !is_refusal) {
                Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
                None => return Err(error.into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Origin;

    #[test]
    fn a_repository_has_one_name_and_no_credentials() {
        for (address, url) in [
            ("https://me:secret@Forge.example/team/app.git", "https://forge.example/team/app.git"),
            ("https://token@forge.example/team/app/?private_token=1", "https://forge.example/team/app/"),
            ("git@forge.example:team/app.git", "git@forge.example:team/app.git"),
            ("ssh://git:secret@forge.example:2222/team/app", "ssh://git@forge.example:2222/team/app"),
        ] {
            let origin = Origin::parse(address).expect(address);
            assert_eq!((origin.url(), origin.name()), (url, "forge.example/team/app"));
            assert!(
                ["forge.example/team/*", "git@forge.example:team/app.git", "*"].iter().all(|it| origin.matches(it))
            );
            assert!(!origin.matches("forge.example/team") && !origin.matches("other.example/*"));
        }
    }

    #[test]
    fn an_address_cannot_name_a_program_or_leave_a_pattern() {
        for address in [
            "ext::sh -c id",
            "https:/me:secret@forge.example/team/app",
            "me:secret@forge.example:team/app",
            "-oProxyCommand=id:x",
            "ftp://host/x",
            "app",
            "/srv/git/../secret",
            "host:a/../b",
            "ssh://host/a/..%2Fb",
            "[other]@host:a",
            "ssh://other%2f@host/a",
        ] {
            assert!(Origin::parse(address).is_err(), "{address}");
        }
        for address in ["/srv/git/app.git", "file:///srv/git/app", "file://forge.example/srv/git/app"] {
            let origin = Origin::parse(address).expect(address);
            assert!(origin.is_folder() && origin.matches("/srv/git/*") && !origin.matches("*"), "{address}");
        }
    }
}
