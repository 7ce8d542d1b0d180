//! Where a command may write, and whether it has the network.

mod git;
#[cfg(target_os = "linux")]
mod linux;
mod marker;
mod places;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "only its arguments can be tested here"))]
mod seatbelt;

use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as system;
pub use self::marker::is_in_deeper_sandbox;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;

/// What programs print, in lower case, when the network is cut. Many report only the failed look-up of a name.
const NETWORK_REFUSALS: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "could not resolve",
    "couldn't resolve",
    "couldn't connect to server",
    "could not connect to server",
    "failure in name resolution",
    "nodename nor servname",
    "getaddrinfo",
    "unknownhostexception",
];

/// The bounds of a command and of everything that it starts. Reading is never confined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    /// Absolute paths of files, and of folders with all that is in them. One that is missing is made, as a folder.
    ///
    /// A path beneath another adds nothing, even if it is a link that leads elsewhere: a command may have made the link.
    #[serde(with = "any_bytes")]
    pub writable: Vec<PathBuf>,
    pub network: bool,
}

impl Sandbox {
    /// What ordinary work needs: the workspace, its git folder, temporary folders, devices, build caches and the network.
    ///
    /// `workspace` is a real path, and `env` is the job's. Nothing is made until a command runs.
    pub fn around(workspace: &Path, env: &[(String, String)]) -> Self {
        let mut writable = vec![workspace.to_owned()];
        writable.extend(git::folder_of(workspace));
        writable.extend(places::usual(env).into_iter().map(|place| place.path));
        Self { writable, network: true }
    }

    /// Every file is writable. The network is on until the caller turns it off.
    pub fn unconfined_files() -> Self {
        Self { writable: vec!["/".into()], network: true }
    }

    /// Why files cannot be confined on this machine. Commands then run all the same, and can write anywhere.
    pub fn problem() -> Option<String> {
        static PROBLEM: LazyLock<Option<String>> = LazyLock::new(system::problem);
        PROBLEM.clone()
    }

    /// A command that runs `shell` inside the sandbox. Only a process with one thread, such as a supervisor, may call this.
    pub(crate) fn command(
        &self,
        shell: &Path,
        script: &str,
        directory: &Path,
        env: &[(String, String)],
    ) -> io::Result<Command> {
        if Self::problem().is_some() {
            return system::command(shell, None, self.network);
        }
        let mut wanted: Vec<_> = self.writable.iter().map(PathBuf::as_path).collect();
        // A rule can only name what exists, and a home should get no folders of tools that are not in use.
        // Only one mention goes: a second is the caller's own.
        for idle in places::usual(env).iter().filter(|place| place.is_idle(script, directory)) {
            if let Some(index) = wanted.iter().position(|path| path.as_os_str() == idle.path) {
                wanted.swap_remove(index);
            }
        }
        let mut writable = outermost(wanted);
        // What cannot be made here could not be made by the command either, which will say so itself.
        writable.retain(|path| path.exists() || places::make(path).is_ok());
        system::command(shell, Some(&writable), self.network)
    }

    pub(crate) fn seems_to_have_blocked(&self, output: &str) -> bool {
        let output = output.to_ascii_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let confines_files = !self.writable.iter().any(|path| path == Path::new("/")) && Self::problem().is_none();
        // The words of ssh, when a server does not accept its key, are no refused write.
        let refused_write = |sign: &&str| output.split(sign).skip(1).any(|rest| !rest.starts_with(" (publickey"));
        (confines_files && system::WRITE_REFUSALS.iter().any(refused_write))
            || (!self.network && shows(NETWORK_REFUSALS))
    }
}

/// The absolute paths that are not beneath another of them.
fn outermost(mut paths: Vec<&Path>) -> Vec<&Path> {
    paths.retain(|path| path.is_absolute());
    // Sorted, a folder comes right before what is in it.
    paths.sort_unstable();
    let (climbing, mut plain): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| path.components().any(|part| part == Component::ParentDir));
    plain.dedup_by(|path, folder| path.starts_with(folder));
    plain.extend(climbing);
    plain
}

/// Serde refuses a path that is not UTF-8, but takes any `OsString`.
mod any_bytes {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(deserializer)?.into_iter().map(PathBuf::from).collect())
    }
}
