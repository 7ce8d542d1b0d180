//! The layout of a pack: a header on one line, the logs as an export, a git pack, and a hash of all three.

use serde::{Deserialize, Serialize};
use sprag_core::{CommitRange, ContentId, EVENT_VERSION, TaskId};

use crate::import::ReadError;

pub const MAX_PACK_BYTES: usize = 512 << 20;
/// These stand for the folders of the machine that the logs were written on.
pub(super) const CHECKOUT: &str = "/sprag-pack/checkout";
pub(super) const ARTIFACTS: &str = "/sprag-pack/artifacts";

const START: &[u8] = br#"{"format":"sprag-task-pack","#;
/// Raise it when a reader of older packs would misread a new one.
const VERSION: u32 = 1;
const MAX_HEADER_BYTES: usize = 64 << 10;
const HASH_BYTES: usize = 64;

/// Each message is about the file.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("it is over {} MiB; have git ignore the task's large files", MAX_PACK_BYTES >> 20)]
    TooLarge,
    #[error("it is not a task's pack; make one with `sprag task pack`")]
    NotAPack,
    #[error("a newer Sprag wrote it; upgrade this one")]
    Newer,
    #[error("it is damaged, since {0}; copy it or pack the task again")]
    Damaged(&'static str),
    #[error("its header is damaged; copy it or pack the task again")]
    Header(#[from] serde_json::Error),
    #[error("its log is damaged; pack the task again")]
    Log(#[source] ReadError),
    #[error("its log holds too many JSON values; move the task's branch with git instead")]
    TooManyValues,
}

impl From<ReadError> for PackError {
    fn from(error: ReadError) -> Self {
        if matches!(error, ReadError::TooManyValues) { Self::TooManyValues } else { Self::Log(error) }
    }
}

pub struct Pack {
    pub manifest: Manifest,
    /// From [`packed_logs`](crate::packed_logs).
    pub logs: String,
    /// A git pack with all that the manifest's commits have beyond those that it needs.
    pub objects: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub id: TaskId,
    /// Where the task works, from the top of its checkout.
    pub folder: String,
    /// The task's finished commits.
    pub work: CommitRange,
    pub snapshot: Snapshot,
    /// The commits that the unpacking repository must have.
    pub needs: Vec<String>,
}

/// A checkout's state, as two commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// The last that the agent has made, or else the one that it started from.
    pub head: String,
    /// It has the uncommitted changes too.
    pub files: String,
}

#[derive(Deserialize)]
struct Versions {
    version: u32,
    event_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    event_version: u32,
    log_bytes: usize,
    manifest: Manifest,
}

impl Pack {
    pub fn into_bytes(self) -> Result<Vec<u8>, PackError> {
        let (format, log_bytes) = ("sprag-task-pack".into(), self.logs.len());
        let header =
            Header { format, version: VERSION, event_version: EVENT_VERSION, log_bytes, manifest: self.manifest };
        let mut bytes = [&serde_json::to_vec(&header)?, &b"\n"[..], self.logs.as_bytes(), &self.objects].concat();
        bytes.extend(ContentId::of(&bytes).0.bytes());
        if bytes.len() > MAX_PACK_BYTES { Err(PackError::TooLarge) } else { Ok(bytes) }
    }

    /// Whether the file starts as a pack does.
    pub fn is_at(file: &std::path::Path) -> bool {
        let mut start = [0; START.len()];
        std::fs::File::open(file).and_then(|mut it| std::io::Read::read_exact(&mut it, &mut start)).is_ok()
            && start == START
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, PackError> {
        if !bytes.starts_with(START) {
            return Err(PackError::NotAPack);
        }
        if bytes.len() > MAX_PACK_BYTES {
            return Err(PackError::TooLarge);
        }
        let cut_off = || PackError::Damaged("it is cut off");
        let end = bytes.iter().take(MAX_HEADER_BYTES).position(|byte| *byte == b'\n').ok_or_else(cut_off)?;
        let Versions { version, event_version } = serde_json::from_slice(&bytes[..end])?;
        if version > VERSION || event_version > EVENT_VERSION {
            return Err(PackError::Newer);
        }
        let (hashed, hash) = bytes.split_at(bytes.len().saturating_sub(HASH_BYTES));
        if ContentId::of(hashed).0.as_bytes() != hash {
            return Err(PackError::Damaged("it does not match its checksum"));
        }
        let Header { log_bytes, manifest, .. } = serde_json::from_slice(&bytes[..end])?;
        let parts = hashed.get(end + 1..).and_then(|rest| rest.split_at_checked(log_bytes));
        let (logs, objects) = parts.ok_or_else(cut_off)?;
        let logs = str::from_utf8(logs).map_err(|_| PackError::Damaged("its log is not text"))?;
        manifest.check()?;
        Ok(Self { manifest, logs: logs.into(), objects: objects.into() })
    }
}

impl Manifest {
    /// Those of its work and of its snapshot.
    pub fn commits(&self) -> [&String; 4] {
        [&self.work.base, &self.work.head, &self.snapshot.head, &self.snapshot.files]
    }

    /// Its commits become arguments of git, and its folder becomes a path.
    fn check(&self) -> Result<(), PackError> {
        let is_id = |it: &String| matches!(it.len(), 40 | 64) && it.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !self.commits().into_iter().chain(&self.needs).all(is_id) {
            return Err(PackError::Damaged("it names something that is no commit"));
        }
        let is_plain = |name: &str| !matches!(&*name.to_lowercase(), "" | "." | ".." | ".git") && !name.contains('\0');
        if !self.folder.is_empty() && !self.folder.split('/').all(is_plain) {
            return Err(PackError::Damaged("its folder is not inside the repository"));
        }
        Ok(())
    }
}

/// A path as it is spelled inside a JSON string.
pub(super) fn in_json(path: &std::path::Path) -> String {
    let quoted = serde_json::Value::from(path.to_string_lossy()).to_string();
    quoted[1..quoted.len() - 1].into()
}
