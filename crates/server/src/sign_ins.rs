//! One-time links, and the browsers that have signed in. Each is an empty file that is named by the hash of its secrets,
//! so it outlasts a restart, and its name gives nothing away.
//!
//! A browser sends a host's cookies to all of its ports, so any local server that the user visits learns the cookie. A
//! request therefore also needs a key, which the page keeps in the storage of its own origin.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};

use crate::page;

pub(crate) const KEY_HEADER: &str = "sprag-key";
const LINK_LIFETIME: Duration = Duration::from_mins(15);
const LIFETIME: Duration = Duration::from_hours(30 * 24);

#[derive(Clone)]
pub struct SignIns(PathBuf);

#[derive(Clone, Copy)]
pub enum LinkScope {
    Anywhere,
    /// For a link on a command line, which other users and sandboxed commands can read.
    OwnProcess,
}

/// What a browser that has signed in sends.
pub(crate) struct Secrets {
    pub(crate) cookie: String,
    pub(crate) key: String,
}

impl SignIns {
    pub fn of(data_dir: &Path) -> Self {
        Self(data_dir.join("sign-ins"))
    }

    /// An address that signs one browser in as the user.
    pub fn link(&self, origin: &str, scope: LinkScope) -> io::Result<String> {
        let secret = random()?;
        self.create(&self.link_file(&secret, scope))?;
        // A browser sends no fragment, so no log or preview can use the link up.
        Ok(format!("{origin}{}#link={secret}", page::HOME))
    }

    pub(crate) fn has_link(&self, secret: &str, scope: LinkScope) -> bool {
        is_younger(&self.link_file(secret, scope), LINK_LIFETIME)
    }

    /// Only one caller can remove the file.
    pub(crate) fn redeem(&self, secret: &str, scope: LinkScope) -> bool {
        self.has_link(secret, scope) && fs::remove_file(self.link_file(secret, scope)).is_ok()
    }

    /// The sign-in counts only together with `credential`, so it ends when that is changed or removed.
    pub(crate) fn begin(&self, credential: &blake3::Hash) -> io::Result<Secrets> {
        let secrets = Secrets { cookie: random()?, key: random()? };
        self.create(&self.file(&secrets, credential)).map(|()| secrets)
    }

    pub(crate) fn holds(&self, secrets: &Secrets, credential: &blake3::Hash) -> bool {
        is_younger(&self.file(secrets, credential), LIFETIME)
    }

    pub(crate) fn end(&self, secrets: &Secrets, credential: &blake3::Hash) -> io::Result<()> {
        fs::remove_file(self.file(secrets, credential))
    }

    fn link_file(&self, secret: &str, scope: LinkScope) -> PathBuf {
        self.named(&format!("link {} {secret}", scope as u8))
    }

    fn file(&self, Secrets { cookie, key }: &Secrets, credential: &blake3::Hash) -> PathBuf {
        self.named(&format!("browser {credential} {cookie} {key}"))
    }

    fn named(&self, secrets: &str) -> PathBuf {
        self.0.join(blake3::hash(secrets.as_bytes()).to_hex().as_str())
    }

    /// Also removes what has expired.
    fn create(&self, file: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        for old in fs::read_dir(&self.0)?.flatten().filter(|other| !is_younger(&other.path(), LIFETIME)) {
            let _ = fs::remove_file(old.path());
        }
        File::create(file).map(drop)
    }
}

impl Secrets {
    /// There can be several, since a page on another port can set a cookie of the same name.
    pub(crate) fn offered(headers: &HeaderMap) -> Vec<Self> {
        const MAX_COOKIES: usize = 8;
        let Some(key) = headers.get(KEY_HEADER).and_then(|key| key.to_str().ok()) else { return Vec::new() };
        let name = cookie_name(headers);
        let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.to_str()).flat_map(|it| it.split(';'));
        let cookies = pairs.filter_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='));
        cookies.take(MAX_COOKIES).map(|cookie| Self { cookie: cookie.into(), key: key.into() }).collect()
    }
}

/// The `Set-Cookie` that answers a request. Without a value, it removes the cookie.
pub(crate) fn set_cookie(request: &HeaderMap, value: Option<&str>) -> String {
    let is_https = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (seconds, secure) = (value.map_or(0, |_| LIFETIME.as_secs()), if is_https { "; Secure" } else { "" });
    let (name, value) = (cookie_name(request), value.unwrap_or_default());
    format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}

/// With the port, so that two servers of one host do not sign each other's browsers out.
fn cookie_name(request: &HeaderMap) -> String {
    let host = request.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    format!("sprag_{}", host.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok()).unwrap_or_default())
}

fn is_younger(file: &Path, lifetime: Duration) -> bool {
    // A time that lies ahead only means that the clock has been set back.
    file.metadata().and_then(|file| file.modified()).is_ok_and(|made| made.elapsed().unwrap_or_default() < lifetime)
}

fn random() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
