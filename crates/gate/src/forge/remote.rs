//! Reads a host and a repository out of a remote's URL. Messages never quote the URL, which may hold a password.

use url::Url;

const LOCAL: &str = "origin is a local path, not a forge";
const UNREADABLE: &str = "origin's URL does not name a repository on a forge";

#[derive(Debug, PartialEq)]
pub(super) struct RemoteUrl {
    pub host: String,
    /// `owner/name`, or `group/subgroup/name`.
    pub path: String,
}

impl RemoteUrl {
    pub(super) fn parse(url: &str) -> Result<Self, &'static str> {
        let url = match url.split_once(':') {
            Some(("file", rest)) if rest.starts_with("//") => return Err(LOCAL),
            Some((_, rest)) if rest.starts_with("//") => Url::parse(url),
            // As in git, a colon before any slash makes it scp-like.
            Some((host, path)) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")),
            _ => return Err(LOCAL),
        };
        let url = url.map_err(|_| UNREADABLE)?;
        let host = url.host_str().ok_or(UNREADABLE)?.to_ascii_lowercase();
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        if !is_name(&host) || host.starts_with('-') || !path.contains('/') || !path.split('/').all(is_name) {
            return Err(UNREADABLE);
        }
        let host = match host.as_str() {
            "ssh.github.com" | "www.github.com" => "github.com".into(),
            "altssh.gitlab.com" | "www.gitlab.com" => "gitlab.com".into(),
            _ => host,
        };
        Ok(Self { host, path: path.into() })
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_names_its_repository() {
        for (url, host, path) in [
            ("https://github.com/o/r", "github.com", "o/r"),
            ("https://me:secret@GitHub.com/o/r.git/", "github.com", "o/r"),
            ("git@github.com:o/r.js.git", "github.com", "o/r.js"),
            ("ssh://git@ssh.github.com:443/o/r.git", "github.com", "o/r"),
            ("code.example:/o/r", "code.example", "o/r"),
            ("ssh://git@code.example:2222/group/sub/r.git", "code.example", "group/sub/r"),
        ] {
            assert_eq!(RemoteUrl::parse(url), Ok(RemoteUrl { host: host.into(), path: path.into() }), "{url}");
        }
    }

    #[test]
    fn anything_else_is_no_forge() {
        for url in ["/srv/o/r.git", "../r", "./a:b/c", "file:///srv/o/r", ""] {
            assert_eq!(RemoteUrl::parse(url), Err(LOCAL), "{url}");
        }
        for url in ["https://github.com/o", "me:secret@host:o/r", "https://sec/ret@host/o/r", "-x:o/r", "ext::a b/c"] {
            assert_eq!(RemoteUrl::parse(url), Err(UNREADABLE), "{url}");
        }
    }
}
