//! Confines a command on macOS, with `sandbox-exec`. Where that program is missing, nothing is confined.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// What programs print, in lower case, when the sandbox refuses.
pub(super) const WRITE_REFUSALS: &[&str] = &["operation not permitted", "eperm"];

/// Of the rules that match, the last one holds.
const FILES: &str = r#"(deny file-write*)
(allow file-write* (subpath "/dev/fd") (literal "/dev/dtracehelper") (regex #"^/dev/ttys[0-9]+$"))"#;
const NO_NETWORK: &str = "(deny network*) (allow network* (local unix-socket) (remote unix-socket))";

pub(super) fn problem() -> Option<String> {
    (!Path::new(PROGRAM).is_file()).then(|| format!("this system has neither Landlock nor {PROGRAM}"))
}

/// `writable` is `None` if there is a [`problem`].
pub(super) fn command(shell: &Path, writable: Option<&[&Path]>, network: bool) -> io::Result<Command> {
    let Some(writable) = writable else {
        let refusal =
            format!("cannot cut it off from the network without {PROGRAM}; allow `sandbox.network` to run it");
        return if network { Ok(Command::new(shell)) } else { Err(io::Error::other(refusal)) };
    };
    let mut command = Command::new(PROGRAM);
    let mut profile = format!("(version 1) (allow default) {FILES}");
    // Rules are matched against real paths, and `/tmp` is a link.
    for (index, path) in writable.iter().filter_map(|path| path.canonicalize().ok()).enumerate() {
        profile += &format!(r#"(allow file-write* (subpath (param "W{index}")))"#);
        let mut parameter = OsString::from(format!("W{index}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
    }
    if !network {
        profile += NO_NETWORK;
    }
    command.args(["-p", &profile, "--"]).arg(shell);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_parameter_and_never_part_of_the_profile() -> io::Result<()> {
        let folder = tempfile::Builder::new().prefix(r#"odd")) (allow default"#).tempdir()?;
        let command = command(Path::new("/bin/sh"), Some(&[folder.path()]), false)?;
        let args: Vec<_> = command.get_args().map(|arg| arg.to_string_lossy()).collect();
        assert_eq!(args[1], format!("W0={}", folder.path().canonicalize()?.display()));
        assert!(args[3].contains(r#"(param "W0")"#) && args[3].ends_with(NO_NETWORK) && !args[3].contains("odd"));
        Ok(())
    }
}
