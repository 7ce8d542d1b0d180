//! The Unix sockets outside the sandbox that ordinary work connects to.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use sprag_process::Program;

use super::places::expand;

/// Sockets, and folders of them, spelled for [`expand`]: the agents that sign, name look-ups and the system's log.
const USUAL: &[&str] = &[
    "$SSH_AUTH_SOCK",
    "~/.1password/agent.sock",
    GPG_HOME,
    "/run/nscd",
    "/run/nslcd",
    "/run/avahi-daemon",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/systemd/journal",
    "/var/lib/sss/pipes",
    "/dev/log",
];
const GPG_HOME: &str = "$GNUPGHOME|~/.gnupg";
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LAUNCH_OUTPUT_BYTES: u64 = 64 << 10;

/// Those that exist.
pub(super) fn usual(env: &[(String, String)]) -> impl Iterator<Item = PathBuf> {
    let places = USUAL.iter().filter_map(|place| expand(place, env));
    places.chain([gpg_runtime_folder()]).filter(|path| path.exists())
}

/// Its real path, if there are private keys in it.
pub(crate) fn gpg_home(env: &[(String, String)]) -> Option<PathBuf> {
    let home = expand(GPG_HOME, env)?;
    home.join("private-keys-v1.d").read_dir().ok()?.next()?.and_then(|_| home.canonicalize()).ok()
}

/// GPG keeps its sockets here if the system has made the user a runtime folder, and otherwise in its home.
fn gpg_runtime_folder() -> PathBuf {
    format!("/run/user/{}/gnupg", rustix::process::getuid().as_raw()).into()
}

/// Starts GPG's daemons, if the user has keys. GPG would start them on demand, but in the sandbox, with no key to read.
pub async fn start_gpg_agent(env: &[(String, String)]) {
    let Some(home) = gpg_home(env) else { return };
    let mut folders = vec![home.clone()];
    // Another home's sockets are in a subfolder whose name only GPG can work out.
    folders.extend(expand("$GNUPGHOME", env).is_none().then(gpg_runtime_folder));
    for daemon in ["gpg-agent"].into_iter().chain(home.join("public-keys.d").exists().then_some("keyboxd")) {
        if !folders.iter().any(|folder| UnixStream::connect(folder.join(format!("S.{daemon}"))).is_ok()) {
            let launch = Program::new("gpgconf", LAUNCH_TIMEOUT).args(["--launch", daemon]).envs(env.iter().cloned());
            // If it fails, the command that needs it will say so.
            let _ = launch.current_dir("/").output(MAX_LAUNCH_OUTPUT_BYTES).await;
        }
    }
}
