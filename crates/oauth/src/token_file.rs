//! Keeps one log-in's tokens in the data folder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sprag_config::{ConfigError, Environment, write_privately};

const LOCK_POLL: Duration = Duration::from_millis(25);
/// Longer than any refresh, so the holder must have been stopped.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(120);
const MAX_NAME_BYTES: usize = 60;

#[derive(Debug, thiserror::Error)]
pub enum TokenFileError {
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    /// The parser's message is left out, since it may quote a token.
    #[error("{0} is damaged; log in again")]
    Damaged(PathBuf),
    #[error("another process has held the lock on {0} for two minutes; if it is stopped, resume or end it")]
    Busy(PathBuf),
}

/// A JSON file that only its owner can read. Commands in the sandbox cannot, and the values of its fields with names
/// such as `access_token`, `refresh_token` and `client_secret` are masked, at any depth.
///
/// To refresh, take the [lock](Self::lock), read again, since another process may just have done it, and write before
/// the new token is used. Do that in a task of its own: a future that is dropped halfway loses a rotated token.
#[derive(Clone, Debug)]
pub struct TokenFile {
    path: PathBuf,
}

/// Held until it is dropped, or its process dies.
#[derive(Debug)]
pub struct TokenLock(File);

impl TokenFile {
    /// `name` is any text that tells this log-in from the others, such as a server's URL. Nothing is read or made yet.
    pub fn new(env: &Environment, name: &str) -> Result<Self, ConfigError> {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte == b'-';
        let stem = if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain) {
            name.to_owned()
        } else {
            blake3::hash(name.as_bytes()).to_hex()[..32].to_owned()
        };
        Ok(Self { path: env.tokens_dir()?.join(stem).with_extension("json") })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Needs no lock, since the file is replaced in one step.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, TokenFileError> {
        match fs::read(&self.path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| TokenFileError::Damaged(self.path.clone())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(error)),
        }
    }

    /// The tokens are on the disk when this returns.
    pub fn write(&self, tokens: &impl Serialize) -> Result<(), TokenFileError> {
        let write = || {
            write_privately(&self.path, &serde_json::to_vec(tokens)?)?;
            File::open(self.folder())?.sync_all()
        };
        write().map_err(|error| self.failed(error))
    }

    /// Returns whether there was a file.
    pub fn remove(&self) -> Result<bool, TokenFileError> {
        match fs::remove_file(&self.path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(self.failed(error)),
        }
    }

    /// Waits for any other holder, in this process or another. Dropping the future gives up the wait.
    pub async fn lock(&self) -> Result<TokenLock, TokenFileError> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
            File::options().append(true).create(true).mode(0o600).open(self.path.with_extension("lock"))
        };
        let file = open().map_err(|error| self.failed(error))?;
        let wait = async {
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(TokenLock(file)),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                    Err(TryLockError::Error(error)) => return Err(self.failed(error)),
                }
            }
        };
        tokio::time::timeout(MAX_LOCK_WAIT, wait).await.map_err(|_| TokenFileError::Busy(self.path.clone()))?
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn failed(&self, cause: io::Error) -> TokenFileError {
        TokenFileError::Io { path: self.path.clone(), cause }
    }
}

impl Drop for TokenLock {
    fn drop(&mut self) {
        // Closing is not enough: between fork and exec, a child shares the open file and its lock.
        let _ = self.0.unlock();
    }
}
