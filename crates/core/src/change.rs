//! What happened, or is about to happen, to a file.

use serde::{Deserialize, Serialize};

use crate::{CallId, SessionId};

/// The BLAKE3 hash of some bytes, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContentId(pub String);

impl ContentId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).to_hex().to_string())
    }
}

/// One state of a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Version {
    Absent,
    File {
        content: ContentId,
        /// Permission bits.
        mode: u32,
    },
    Symlink {
        target: String,
    },
    /// Something was there, but it was too large or unreadable to keep. Never the same as `Absent`.
    Unkept,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace, or absolute when outside it. No folder in it is a symlink.
    pub path: String,
    pub before: Version,
    pub after: Version,
}

impl Change {
    /// `created`, `deleted` or `changed`.
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (Version::Absent, _) => "created",
            (_, Version::Absent) => "deleted",
            _ => "changed",
        }
    }
}

/// Names the file that records what one call changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalId {
    pub session: SessionId,
    pub call: CallId,
}
