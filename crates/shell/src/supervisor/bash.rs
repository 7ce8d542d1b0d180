//! Builds the command that runs a script with nobody at the keyboard.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, access};

use super::children::waiting_for_children;
use crate::processes::MARK;
use crate::protocol::Request;
use crate::spool::{CallFiles, create_private};

/// A longer script is passed in a file. Linux refuses an argument of 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// These override the command's environment, so that nothing waits for a person.
const UNATTENDED: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git goes on with the text that it has: a merge keeps its message, and a commit without one is refused.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    // `GIT_ASKPASS` is left alone, since that is how CI systems hand over a token.
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Whether the script is passed in a file in the spool.
pub(super) fn is_long(script: &str) -> bool {
    script.len() > MAX_ARGUMENT_BYTES
}

/// Whether the shell is to wait for what the script starts with `&`.
pub(super) fn follows_children(request: &Request) -> bool {
    request.background.is_some_and(|background| background.follows_children) && find_bash(request).is_some()
}

/// `program` makes the command that runs a shell, in a sandbox or not.
pub(super) fn command(
    request: &Request,
    call_files: &CallFiles,
    exit_pipe: Option<&OwnedFd>,
    program: impl FnOnce(&Path) -> io::Result<Command>,
) -> io::Result<Command> {
    if request.script.contains('\0') {
        return Err(io::Error::other(r"it holds a NUL byte, which no shell can read; use `printf '\0'` to make one"));
    }
    let bash = find_bash(request);
    let extended = follows_children(request).then(|| waiting_for_children(&request.script, exit_pipe));
    let script = extended.as_deref().unwrap_or(&request.script);
    if is_long(&request.script) {
        create_private(&call_files.script())?.write_all(script.as_bytes())?;
    }
    let mut command = program(bash.as_deref().unwrap_or(Path::new("/bin/sh")))?;
    if bash.is_some() {
        // Under sshd, bash reads `.bashrc` even though it is not interactive.
        command.arg("--norc");
    }
    if is_long(&request.script) {
        command.arg(std::path::absolute(call_files.script())?);
    } else {
        command.args(["-c", "--", script]);
    }
    command
        .current_dir(&request.directory)
        .stdin(Stdio::null())
        .env_clear()
        .envs(request.env.iter().map(|(name, value)| (name, value)))
        .envs(UNATTENDED.iter().copied())
        .env("PWD", &request.directory)
        .env(MARK, &call_files.0);
    Ok(command)
}

/// `PATH` without its relative entries: the workspace must not get to choose the programs that a supervisor runs.
pub(super) fn search_path(request: &Request) -> String {
    let path = request.env.iter().rfind(|(name, _)| name == "PATH").map_or("", |(_, value)| value);
    sprag_process::absolute_search_path(&format!("{path}:/bin"))
}

fn find_bash(request: &Request) -> Option<PathBuf> {
    search_path(request)
        .split(':')
        .map(|folder| Path::new(folder).join("bash"))
        .find(|bash| access(bash, Access::EXEC_OK).is_ok() && bash.is_file())
}
