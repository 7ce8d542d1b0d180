//! What a command may read, write and reach.

mod bounds;
mod credentials;
mod git;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
mod marker;
#[cfg(target_os = "linux")]
mod network;
mod places;
mod refusal;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "only its arguments can be tested here"))]
pub(crate) mod seatbelt;
mod sockets;

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use sprag_workspace::is_within;

pub(crate) use self::bounds::Bounds;
pub use self::credentials::{Credentials, Redacted};
#[cfg(target_os = "linux")]
pub(crate) use self::linux as system;
pub use self::marker::is_in_deeper_sandbox;
pub use self::refusal::Refusal;
pub(crate) use self::refusal::user_may_write;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::seatbelt as system;
pub(crate) use self::sockets::gpg_home;
pub use self::sockets::start_gpg_agent;

/// The bounds of a command and of everything that it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    /// Absolute paths of files, and of folders with all that is in them. One that is missing is made, as a folder.
    ///
    /// A path beneath another adds nothing, even if it is a link that leads elsewhere: a command may have made the link.
    #[serde(with = "any_bytes")]
    pub writable: Vec<PathBuf>,
    /// Real paths that can be neither read nor written.
    #[serde(with = "any_bytes")]
    pub hidden: Vec<PathBuf>,
    /// Exceptions from `hidden`, spelled like real paths. Where a path is beneath one of each, the nearer decides.
    #[serde(with = "any_bytes")]
    pub readable: Vec<PathBuf>,
    /// Real paths that cannot be written, even inside a writable place. Only a writable path beneath one is an exception.
    #[serde(with = "any_bytes", default, skip_serializing_if = "Vec::is_empty")]
    pub read_only: Vec<PathBuf>,
    /// With `None`, every process and socket is in reach.
    pub scope: Option<Scope>,
    /// The workspace whose git hooks and settings are put back after the command.
    pub git_guard: Option<PathBuf>,
    pub network: bool,
}

/// Keeps commands from signalling other processes, and from connecting to their Unix sockets. The commands of a
/// session that have equal scopes share one, so they can reach each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// The sockets outside that are in reach all the same, and folders of them.
    #[serde(with = "any_bytes")]
    pub(crate) sockets: Vec<PathBuf>,
}

impl Sandbox {
    /// What ordinary work needs: the workspace, its git folder, temporary folders, devices, build caches, the agents
    /// that sign, and the network. Nothing is hidden yet.
    ///
    /// `workspace` is a real path, and `env` is the command's. Nothing is made until a command runs.
    pub fn around(workspace: &Path, env: &[(String, String)]) -> Self {
        let own: Vec<_> = [workspace.to_owned()].into_iter().chain(git::folder_of(workspace)).collect();
        Self {
            writable: own.iter().cloned().chain(places::usual(env).into_iter().map(|place| place.path)).collect(),
            hidden: Vec::new(),
            scope: Some(Scope { sockets: sockets::usual(env).chain([workspace.into()]).collect() }),
            readable: own,
            read_only: Vec::new(),
            git_guard: Some(workspace.into()),
            network: true,
        }
    }

    /// Only the network is cut.
    pub fn offline() -> Self {
        let (hidden, readable, read_only) = Default::default();
        Self { writable: vec!["/".into()], hidden, readable, read_only, scope: None, git_guard: None, network: false }
    }

    /// Lets the command write to a path, or connect to it if it is a socket.
    pub fn allow_writing(&mut self, path: &Path) {
        // A rule's folder ends in a slash, which a file's path must not.
        let path: PathBuf = path.components().collect();
        if path.metadata().is_ok_and(|it| it.file_type().is_socket()) {
            self.scope.iter_mut().for_each(|scope| scope.sockets.push(path.clone()));
        } else {
            self.writable.push(path);
        }
    }

    /// Leaves writable only devices such as `/dev/null`.
    pub fn forbid_writing(&mut self) {
        self.writable.retain(|path| path.metadata().is_ok_and(|it| it.file_type().is_char_device()));
    }

    /// For a checkout that Sprag made. In any other, a command could choose the folder that this reveals.
    pub fn allow_borrowed_objects(&mut self, checkout: &Path) {
        let borrowed = git::borrowed_objects(checkout);
        self.read_only.extend(borrowed.iter().cloned());
        self.readable.extend(borrowed);
    }

    pub fn hides(&self, path: &Path) -> bool {
        nearest(path, &self.hidden) > nearest(path, &self.readable)
    }

    pub(crate) fn is_read_only(&self, path: &Path) -> bool {
        nearest(path, &self.read_only).is_some_and(|length| Some(length) >= nearest(path, &self.writable))
    }

    /// Why this machine has no sandbox. A command that is run all the same is confined only in its network.
    pub fn problem() -> Option<String> {
        static PROBLEM: LazyLock<Option<String>> = LazyLock::new(system::problem);
        PROBLEM.clone()
    }

    /// What commands can do here that a newer system would refuse, each with what it would take.
    pub fn gaps() -> Vec<&'static str> {
        system::gaps()
    }

    pub(crate) fn confines_files(&self) -> bool {
        let is_open = self.hidden.is_empty() && self.scope.is_none() && self.writable == [Path::new("/")];
        !is_open && Self::problem().is_none()
    }
}

/// The length of the longest of the places that holds the path.
fn nearest(path: &Path, places: &[PathBuf]) -> Option<usize> {
    places.iter().filter(|place| is_within(path, place)).map(|place| place.as_os_str().len()).max()
}

/// Serde refuses a path that is not UTF-8, but takes any `OsString`.
pub(crate) mod any_bytes {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Bytes take four times the room of text, so they are only for a path that needs them.
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Spelled {
        Text(String),
        Bytes(OsString),
    }

    pub(crate) fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        let spell =
            |path: &PathBuf| path.clone().into_os_string().into_string().map_or_else(Spelled::Bytes, Spelled::Text);
        serializer.collect_seq(paths.iter().map(spell))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
        let path = |spelled| match spelled {
            Spelled::Text(text) => PathBuf::from(text),
            Spelled::Bytes(bytes) => PathBuf::from(bytes),
        };
        Ok(Vec::deserialize(deserializer)?.into_iter().map(path).collect())
    }
}
